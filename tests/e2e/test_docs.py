"""The manual's examples run as they are written."""

import asyncio
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from st.audio.samples import encode_pcm
from st.cli.main import create_parser
from st.languages import parse_source_language, parse_target_language
from st.pipeline.config import SystemConfig, read_config
from st.recipes.reader import read_recipe
from st.utils.extras import EXTRAS
from streaming.client import DEFAULT_URL
from streaming.serve import serve_on_loopback
from streaming.server.auth import AccessPolicy
from tests.support.cli_reference import PAGE, format_reference
from tests.support.commands import call_st
from tests.support.paths import ROOT
from tests.support.recordings import GERMAN, write_audio
from tests.support.servers import build_websocket_url, run_test_server

DOCS = ROOT / "docs"
PAGES = [
    ROOT / "README.md",
    ROOT / "CONTRIBUTING.md",
    *sorted(DOCS.glob("*.md")),
    *sorted(ROOT.glob("egs/*/*.md")),
]


def read_examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


@pytest.mark.parametrize(
    "code",
    read_examples("python.md", "python"),
    ids=["file", "segments", "speech", "text", "stream", "client"],
)
def test_python_examples(code, base, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(GERMAN, "talk.opus")

    async def run():
        async with serve_on_loopback(base) as url:
            await asyncio.to_thread(exec, code.replace(DEFAULT_URL, url), {})

    asyncio.run(run())
    assert "good morning" in capsys.readouterr().out.lower()


def test_openai_example_translates(base, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(GERMAN, "talk.opus")
    with run_test_server(base) as site:
        exec(read_examples("api.md", "python")[0].replace("http://127.0.0.1:8000", site), {})
    assert "good morning" in capsys.readouterr().out.lower()


@pytest.mark.parametrize("file", ["client.py", "client.mjs"])
def test_example_client_prints_the_translation(file, base, german, tmp_path):
    script = DOCS / "examples" / file
    if script.suffix == ".py":
        command = [sys.executable, script, write_audio(tmp_path / "a.wav", german)]
    elif shutil.which("node"):
        command = ["node", script]
    else:
        pytest.skip("needs Node.js")
    with run_test_server(base, access=AccessPolicy("secret")) as site:
        command, environment = (
            [*command, build_websocket_url(site, "/v1/stream")],
            os.environ | {"ST_TOKEN": "secret"},
        )
        result = subprocess.run(
            command, input=encode_pcm(german), capture_output=True, env=environment, timeout=120
        )
    assert (result.returncode, b"good morning" in result.stdout.lower()) == (0, True), result.stderr
    assert len(script.read_text().splitlines()) <= 30


def test_recipe_example_expands_to_commands(tmp_path):
    (tmp_path / "recipe.yaml").write_text(*read_examples("recipes.md", "yaml"))
    commands = create_parser().commands
    prepare, compare = read_recipe(
        tmp_path / "recipe.yaml", ["corpus=talks"], Path("out"), create_parser().specs
    )
    assert prepare == ["prepare", "--target=en", "--output=out/data", "talks"]
    assert commands["compare"].parse_args(compare[1:]).system == ["direct", "cascade", "mbr"]


def test_system_file_example_is_valid(tmp_path):
    (tmp_path / "system.yaml").write_text(*read_examples("systems.md", "yaml"))
    config = read_config(tmp_path)
    assert (config.system, config.model, config.latency) == ("cascade", "large-v3-turbo", 1.5)


def test_command_reference_is_up_to_date():
    assert PAGE.read_text("utf-8") == format_reference(), "Run `make docs`."


def read_command_lines(page):
    """Return the arguments of each `st` in the page's shell examples."""
    text = "".join(re.findall(r"```(?:sh|bash|console)\n(.*?)```", page.read_text(), re.DOTALL))
    starts = r"(?:^|&& |\| |-m )(?:\w+=\S+ )*st "
    lines = re.findall(rf"{starts}(.+?)(?= &| \| | > |$)", text.replace("\\\n", " "), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def assert_valid(arguments, commands):
    """Check the command line `arguments`, and any stages of its recipe, without files or models."""
    name, *rest = arguments
    options = commands[name].parse_args(rest)
    given = vars(options)
    getattr(options, "check", bool)(options)
    parse_source_language(given.get("source"))
    for language in [*(given.get("targets") or []), *given.get("languages", [])]:
        parse_target_language(language)
    for setting in ("policy", "latency", "precision") if "system" in given else ():
        values = given.get(setting)
        for value in values if isinstance(values, list) else [values]:
            SystemConfig().with_settings(**{setting: value})
    if name == "run":
        for stage in read_recipe(
            ROOT / options.recipe, options.overrides, Path("out"), create_parser().specs
        ):
            assert_valid(stage, commands)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_command_line_is_valid(page):
    commands, text = create_parser().commands, page.read_text()
    for arguments in read_command_lines(page):
        assert_valid(arguments, commands)
    for name, rest in re.findall(r"`st ([a-z][\w-]*)([^`]*)`", text):  # in prose, where it may be a part
        assert set(re.findall(r"--[\w-]+", rest)) <= {
            "--help",
            *(flag for option in commands[name].spec.options for flag in option.flags),
        }, (name, rest)
    for extras in re.findall(r"pip install (?!'piper-tts)\S*\[([a-z,]+)\]", text):
        assert set(extras.split(",")) <= set(EXTRAS)


@pytest.mark.parametrize("page", ["files.md", "glossary.md", "speech.md"])
def test_translate_examples_run(page, cascade, english, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("st.batch.executors.local.System", lambda config: cascade)
    write_audio(tmp_path / "talk.mp4", english[:50_000], "aac")
    write_audio(tmp_path / "*.mp3", english[:50_000], "libmp3lame")
    Path("terms.csv").write_text("en,de\nmeeting,Treffen\n")
    lines = [line for line in read_command_lines(DOCS / page) if line[0] == "translate"]
    assert lines
    for arguments in lines:
        before = set(tmp_path.iterdir())
        result = call_st(*arguments)
        assert result.returncode == 0, result.stderr
        assert result.stdout or set(tmp_path.iterdir()) > before


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_target_exists():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            assert not anchor or anchor in list_anchors(target), (page.name, path, anchor)


def test_each_field_report_is_listed_with_its_test():
    tests = re.findall(r"def test_(\w+)", (ROOT / "tests/integration/test_field_reports.py").read_text())
    table = (DOCS / "robustness.md").read_text().split("## ")[1]
    listed = re.findall(r"`(\w+)`(?=[^|\n]*\|$)", table, re.MULTILINE)
    assert [test[: len(name)] for test, name in zip(tests, listed, strict=True)] == listed
