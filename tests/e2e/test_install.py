"""The wheel, the extras, and the commands that describe an installation."""

import re
import shlex
import shutil
import subprocess
import sys
import tomllib
import types
import zipfile

import pytest
from packaging.requirements import Requirement

from st.engine.loading.export_cache import ensure_exported
from st.languages import WHISPER_LANGUAGES
from st.models.checkpoint import find_checkpoint
from st.models.registry import open_model
from st.mt.defaults import select_default_translator
from st.utils.extras import EXTRAS, format_install_command
from tests.support.commands import assert_cli_error, call_st, run_st
from tests.support.corpora import write_files
from tests.support.mock_hub import run_mock_hub
from tests.support.paths import ROOT
from tests.support.servers import http, run_serve_command

PACKAGES = ("st", "streaming", "data_prep")
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def test_wheel_is_complete_and_serves_outside_the_checkout(base, tmp_path, monkeypatch):
    source, installed = tmp_path / "source", tmp_path / "installed"
    for package in PACKAGES:
        shutil.copytree(ROOT / package, source / package, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    files = {file.relative_to(source).as_posix() for file in source.rglob("*") if file.is_file()}
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation"], cwd=source, check=True)
    with zipfile.ZipFile(*source.glob("dist/*.whl")) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == files
        wheel.extractall(installed)

    monkeypatch.setenv("PYTHONPATH", str(installed))
    (installed / "streaming/page/icon.svg").write_text("From the wheel")
    with run_serve_command("--model", "base", cwd=tmp_path) as server:
        icon = re.search(r'href="([^"]*icon\.svg)"', http.get(server.site).text)[1]
        assert http.get(f"{server.site}/{icon.lstrip('/')}").text == "From the wheel"


def test_each_extra_has_an_install_command_that_needs_no_checkout(monkeypatch):
    monkeypatch.setattr("st.utils.extras.version", lambda package: "2.14.1")
    declared = PROJECT["optional-dependencies"]
    assert set(EXTRAS) == set(declared) - {"dev", "benchmark"}
    assert format_install_command("mecab") == "pip install 'sacrebleu[ja,ko]'"
    for name in EXTRAS:
        packages = shlex.split(format_install_command(name))[2:]
        assert list(map(Requirement, packages)) == list(map(Requirement, declared[name]))
        assert f"| `{name}` |" in (ROOT / "docs/install.md").read_text()
    monkeypatch.setattr("st.utils.extras.version", lambda package: "2.14.1+cpu")
    assert format_install_command("train").endswith(" --extra-index-url https://download.pytorch.org/whl/cpu")


def test_version_flag_prints_the_project_version():
    assert run_st("--version").stdout == f"st {PROJECT['version']}\n"


def read_table(*arguments):
    return [re.split("  +", line) for line in call_st(*arguments).stdout.splitlines()]


def test_languages_lists_support_and_default_routes():
    rows = {code: rest for code, *rest in read_table("languages", "--source", "German")}
    assert rows["fr"] == ["French", "yes", "yes", "fr_FR-siwis-medium", select_default_translator("de", "fr")]
    assert rows["zu"] == ["Zulu", "-", "yes", "-", f"Whisper, then {select_default_translator('en', 'zu')}"]
    assert (rows["en"][-1], rows["haw"][-1]) == ("Whisper", "-")
    assert {*open_model(find_checkpoint("base")).languages, "yue"} == WHISPER_LANGUAGES
    assert_cli_error(call_st("languages", "--source", "zu"), "Whisper does not recognize Zulu")


def test_models_lists_sizes_and_cleans_only_supported_families(monkeypatch, tmp_path):
    ensure_exported(find_checkpoint("base"))
    (row,) = (row for row in read_table("models") if "openai/whisper-base" in row)
    assert row[0] == "--model"
    assert [float(size.removesuffix(" MB")) for size in row[2:4]] == pytest.approx([294, 143], rel=0.1)

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setenv("ST_CACHE", str(tmp_path / "st"))
    for family in ("whisper", "llama"):
        files = {"blobs/0.1.incomplete": "", "refs/main": "a" * 40}
        files[f"snapshots/{'a' * 40}/config.json"] = f'{{"model_type": "{family}"}}'
        write_files(tmp_path / f"models--a--{family}", files)
    assert ["--model", "openai/whisper-large-v3", "not fetched", "-", "CUDA"] in read_table(
        "models", "--clean"
    )
    assert [file.parts[-3] for file in tmp_path.rglob("*.incomplete")] == ["models--a--llama"]


def test_microphones_lists_only_input_devices(monkeypatch):
    devices = [
        {"index": 0, "name": "Loudspeaker", "max_input_channels": 0},
        {"index": 1, "name": "Headset", "max_input_channels": 1},
    ]
    monkeypatch.setitem(sys.modules, "sounddevice", types.SimpleNamespace(query_devices=lambda: devices))
    assert call_st("microphones").stdout == "  1  Headset\n"


def test_doctor_reports_each_problem(tmp_path, monkeypatch):
    def list_findings(severity):
        result = call_st("doctor")
        lines = result.stdout.splitlines()
        assert result.returncode == any(line.startswith("FAULT") for line in lines)
        return [line.split(maxsplit=2)[2] for line in lines if line.startswith(severity)]

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setenv("ST_CACHE", str(tmp_path / "st"))
    assert list_findings("FAULT") == []

    model = tmp_path / "hub/models--a--model"
    snapshot = shutil.copytree(ROOT / "tests/data/trained-v1/part-translator", model / "snapshots/main")
    (snapshot / "model.safetensors").symlink_to((snapshot / "model.safetensors").rename(model / ("0" * 64)))
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.setenv("ST_CACHE", str(snapshot / "config.json/st"))
    package, cache, damage = list_findings("FAULT")
    assert package.startswith("onnx does not load")
    assert "(Not a directory): set ST_CACHE" in cache
    assert damage.startswith("a/model has a damaged model.safetensors")

    (snapshot / "config.json").unlink()
    (snapshot / "config.json").symlink_to(model / ("1" * 40))
    (snapshot / "config.json").write_text("[]")
    assert list_findings("FAULT")[-1].startswith("a/model has a damaged config.json")

    monkeypatch.setitem(sys.modules, "piper_tts", None)
    assert f"Speech output needs `{format_install_command('speech')}`." in list_findings("note")


@pytest.mark.parametrize(
    ("files", "expected"), [({"config.json": b"{}"}, "answers"), ({}, "does not answer")]
)
def test_doctor_reports_whether_the_hub_is_reachable(files, expected, tmp_path):
    with run_mock_hub(files) as hub:
        program = "from st.installation.diagnostics import check_hub; print(*next(check_hub()))"
        environment = {"HF_ENDPOINT": hub.url, "HF_HOME": tmp_path, "PYTHONPATH": ROOT}
        printed = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert f"{hub.url} {expected}" in printed


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("st tran", "translate"),
        ("st serve --max-s", "--max-streams"),
        ("st translate ta", "talk.mp4"),
        ("st translate talk.mp4 --target d", "da de"),
        ("st translate talk.mp4 --format s", "srt"),
        ("st live --policy w", "wait-k"),
    ],
)
def test_bash_completes_commands_options_and_values(typed, expected, tmp_path):
    (tmp_path / "talk.mp4").touch()
    completion_request = f"""
        COMP_WORDS=({typed}) COMP_CWORD={typed.count(" ")}
        $(complete -p st | grep -o '_shtab\\w*')
        echo "${{COMPREPLY[@]}}"
    """
    script = call_st("completion", "bash").stdout + completion_request
    assert subprocess.check_output(["bash"], input=script, text=True, cwd=tmp_path).strip() == expected
