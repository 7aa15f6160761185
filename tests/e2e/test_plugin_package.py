"""The package of docs/extending.md, installed on its own, extends the commands with no change to st."""

import os
import re
import subprocess
import sys

import pytest

from st.audio.samples import encode_pcm
from tests.support.commands import run_st
from tests.support.evaluation import parse_systems, write_json_lines
from tests.support.paths import ROOT
from tests.support.recordings import ENGLISH, RATE
from tests.support.servers import run_serve_command
from tests.support.streams import get_committed_text, stream_frames

PAGE = (ROOT / "docs/extending.md").read_text()
GREETING_S = 3


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """The variables that put the installed package on the path of a command."""
    source, site = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    (source / "my_plugins").mkdir()
    (source / "my_plugins/__init__.py").touch()
    (source / "pyproject.toml").write_text(*re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL))
    for path, code in re.findall(r"```python\n# (\S+)\n(.*?)```", PAGE, re.DOTALL):
        (source / path).write_text(code)
    options = ["--quiet", "--no-index", "--no-build-isolation", "--target", site]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, source], check=True)
    return {"PYTHONPATH": os.pathsep.join(map(str, [site, ROOT]))}


def test_compare_runs_a_plugin_policy_translator_and_metric(environment, tmp_path):
    audio = {"path": str(ENGLISH), "start_s": 0, "duration_s": GREETING_S}
    row = {"id": "a", "source": "en", "audio": audio, "translations": {"de": "Guten Morgen."}}
    manifest = write_json_lines(tmp_path / "test.jsonl", [row])
    options = ["--model", "tiny", "--system", "cascade", "--mt", "my_plugins.translator:Shout"]
    options += ["--policy", "hold-n", "--metric", "exact-match", "--output", tmp_path / "out"]
    result = run_st("compare", manifest, *options, "--format", "json", **environment)
    assert result.returncode == 0, result.stderr

    offline, live = parse_systems(result.stdout).values()
    assert live["config"]["policy"] == "hold-n"
    assert offline["exact-match"] == live["exact-match"] == 0
    hypotheses = [path.read_text() for path in tmp_path.glob("out/runs/*/hypotheses.txt")]
    assert [text.startswith("GOOD MORNING") for text in hypotheses] == [True, True]


def test_serve_runs_a_plugin_policy_and_translator(environment, english):
    frames = [encode_pcm(english[: GREETING_S * RATE])]
    with run_serve_command("--model", "tiny", "--mt", "shout", env=os.environ | environment) as server:
        messages = stream_frames(server.site, frames, targets=["en", "de"], policy="hold-n")
    assert get_committed_text(messages, "de").split() == get_committed_text(messages, "en").upper().split()
    assert "GOOD MORNING" in get_committed_text(messages, "de")


def test_translate_runs_a_plugin_recognizer(environment):
    options = ["--model", "stopwatch", "--source", "en", "--target", "en"]
    result = run_st("translate", ENGLISH, *options, **environment)
    assert result.stdout.strip() == "Speech of 11 seconds.", result.stderr
