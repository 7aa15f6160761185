"""Downloads, exports and kernels, when a process is killed, a disk is full or a file is damaged."""

import json
import os
import resource
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numba
import numpy as np
import psutil
import pytest

import st
from st.engine.backends.onnx.kernel_cache import enable_disk_cache
from st.engine.loading.export_cache import (
    ensure_exported,
    get_export_directory,
    remove_outdated_exports,
)
from st.models.checkpoint import Checkpoint
from st.models.hub import get_hub_cache_directory
from st.utils.cache_directory import get_cache_directory
from tests.support.mock_hub import run_mock_hub
from tests.support.paths import TEST_DATA
from tests.support.recordings import ENGLISH, ENGLISH_TEXT
from tests.support.servers import wait_until

MODEL = TEST_DATA / "trained-v1/part-translator"
FILES = {file.name: file.read_bytes() for file in MODEL.iterdir()}
VOICES = {
    f"en/en_US/{name}/low/en_US-{name}-low.onnx{suffix}": f"{name}{suffix}".encode() * 5000
    for name in ("one", "two")
    for suffix in ("", ".json")
}
PROGRAM = """
import sys
from st.engine.loading.export_cache import ensure_exported
from st.errors import StError
from st.models.checkpoint import find_checkpoint
from st.tts.voices import _fetch_voice
try:
    print({})
except StError as error:
    sys.exit(str(error))
"""
FETCH_MODEL, FETCH_VOICE = "find_checkpoint('a/model').directory", "_fetch_voice('en_US-one-low', True)"
for_model_and_voice = pytest.mark.parametrize("fetch", [FETCH_MODEL, FETCH_VOICE], ids=["model", "voice"])


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with run_mock_hub(FILES | VOICES) as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path))
        monkeypatch.setenv("ST_CACHE", str(tmp_path / "st"))
        monkeypatch.setenv("HF_HUB_DISABLE_PROGRESS_BARS", "1")
        for variable in ("HF_HUB_CACHE", "HF_HUB_OFFLINE"):
            monkeypatch.delenv(variable, raising=False)
        yield hub


def start_process(expression, max_file_bytes=None):
    """Start a process that prints `expression`, and cannot write a file larger than `max_file_bytes`."""
    limit = max_file_bytes and partial(
        resource.setrlimit, resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes)
    )
    command = [sys.executable, "-B", "-c", PROGRAM.format(expression)]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, preexec_fn=limit
    )


def wait_for_path(process):
    """Assert that `process` succeeds, and return the path that it printed."""
    out, errors = process.communicate(timeout=300)
    assert process.returncode == 0, errors
    return Path(out.strip())


def wait_for_error(process):
    """Assert that `process` fails with a one-line message, and return that message."""
    errors = process.communicate(timeout=300)[1]
    assert (process.returncode, errors.count("\n")) == (1, 1), errors
    return errors


def get_weights_file(download_path):
    return download_path / "model.safetensors" if download_path.is_dir() else download_path


def assert_complete_download(download_path, home):
    assert get_weights_file(download_path).read_bytes() in (FILES["model.safetensors"], b"one" * 5000)
    assert list(home.rglob("*.incomplete")) == []


def corrupt_file(file):
    """Flip one bit of `file`, so that its size and its format stay valid."""
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)


@for_model_and_voice
def test_killed_download_is_cleaned_up_and_concurrent_downloads_fetch_one_copy(fetch, hub, tmp_path):
    hub.resume_download.clear()
    with start_process(fetch) as killed:
        assert hub.reached_halfway.wait(120)
        killed.kill()
    assert len(list(tmp_path.rglob("*.incomplete"))) == 1

    hub.reached_halfway.clear()
    hub.downloads.clear()
    first = start_process(fetch)
    assert hub.reached_halfway.wait(120)
    weights, (running,) = hub.downloads[0], tmp_path.rglob("*.incomplete")
    hub.requests.clear()
    second = start_process(fetch)
    wait_until(lambda: any(path.endswith(weights) for path in hub.requests))
    assert running.exists()
    hub.resume_download.set()
    assert_complete_download(wait_for_path(first), tmp_path)
    assert_complete_download(wait_for_path(second), tmp_path)
    assert hub.downloads.count(weights) == 1


@for_model_and_voice
def test_download_to_a_full_disk_reports_the_cause(fetch, hub, tmp_path):
    assert "(File too large): set HF_HUB_CACHE to a directory" in wait_for_error(
        start_process(fetch, max_file_bytes=12_000)
    )
    assert list(tmp_path.rglob("*.incomplete")) == []
    assert_complete_download(wait_for_path(start_process(fetch)), tmp_path)


@for_model_and_voice
def test_only_the_corrupt_file_is_downloaded_again(fetch, hub, tmp_path):
    corrupt_file(weights := get_weights_file(wait_for_path(start_process(fetch))))
    hub.downloads.clear()
    assert_complete_download(wait_for_path(start_process(fetch)), tmp_path)
    assert [Path(name).name for name in hub.downloads] == [weights.name]


def test_repair_requests_the_cached_revision(hub):
    corrupt_file(get_weights_file(wait_for_path(start_process(FETCH_MODEL))))
    hub.requests.clear()
    wait_for_path(start_process(FETCH_MODEL))
    assert {hub.commit in path for path in hub.requests if "a/model" in path} == {True}


def test_corrupt_file_is_reported_in_offline_mode(hub, monkeypatch):
    (wait_for_path(start_process(FETCH_MODEL)) / "config.json").write_bytes(b"")
    with monkeypatch.context() as offline:
        offline.setenv("HF_HUB_OFFLINE", "1")
        assert "a/model has a damaged file and could not be fetched" in wait_for_error(
            start_process(FETCH_MODEL)
        )
    assert (wait_for_path(start_process(FETCH_MODEL)) / "config.json").read_bytes() == FILES["config.json"]


def test_a_voice_stays_cached_when_a_newer_one_is_fetched(hub):
    first = wait_for_path(start_process(FETCH_VOICE))
    hub.commit = "b" * 40
    wait_for_path(start_process("_fetch_voice('en_US-two-low', True)"))
    hub.requests.clear()
    assert (wait_for_path(start_process(FETCH_VOICE)), hub.requests) == (first, [])


@pytest.fixture
def checkpoint(tmp_path, monkeypatch):
    monkeypatch.setenv("ST_CACHE", str(tmp_path / "st"))
    return Checkpoint("model", shutil.copytree(MODEL, tmp_path / "model").resolve())


def start_export(checkpoint, **limits):
    return start_process(f"ensure_exported(find_checkpoint({str(checkpoint.directory)!r}))", **limits)


def test_export_recovers_from_a_full_disk_a_kill_a_race_and_corruption(checkpoint):
    directory = get_export_directory(checkpoint)
    cache = directory.parent
    assert "(File too large): set ST_CACHE to a directory" in wait_for_error(
        start_export(checkpoint, max_file_bytes=12_000)
    )
    assert list(cache.iterdir()) == []

    with start_export(checkpoint) as killed:
        (exporter,) = wait_until(psutil.Process(killed.pid).children)
        remove_outdated_exports()
        (partial_export,) = cache.glob("*.partial-*")  # kept, because its lock is held
        killed.kill()
    wait_until(lambda: not exporter.is_running() or exporter.status() == psutil.STATUS_ZOMBIE)
    assert list(partial_export.glob("*/model.onnx")) == []

    assert {wait_for_path(process) for process in [start_export(checkpoint), start_export(checkpoint)]} == {
        directory
    }
    assert list(cache.iterdir()) == [directory]

    weights = (directory / "weights.bin").read_bytes()
    corrupt_file(directory / "weights.bin")
    assert (ensure_exported(checkpoint) / "weights.bin").read_bytes() == weights


def test_only_outdated_exports_are_removed(checkpoint, tmp_path):
    def create_fake_export(name):
        source = shutil.copytree(checkpoint.directory, tmp_path / name)
        (directory := get_export_directory(Checkpoint(name, source))).mkdir(parents=True)
        (directory / "record.json").write_text(json.dumps({"source": str(source), "checksums": {}}))
        return directory

    kept, cache = create_fake_export("kept"), tmp_path / "st"
    create_fake_export("gone"), shutil.rmtree(tmp_path / "gone")
    create_fake_export("changed"), os.utime(tmp_path / "changed/model.safetensors", (1, 1))
    recent, old, unrelated = (
        cache / n for n in (f"int8-v1-{'0' * 16}", f"int8-v1-{'1' * 16}", "int8-voices")
    )
    for directory in (recent, old, unrelated, cache / f"{kept.name}.partial-x"):
        directory.mkdir()
    for directory in (old, unrelated):
        os.utime(directory, (1, 1))
    remove_outdated_exports()
    assert set(cache.iterdir()) == {kept, recent, unrelated}


def _double(x):
    return x + x


def test_kernel_recompiles_if_its_cache_is_corrupt_or_unwritable(tmp_path, monkeypatch):
    def count_compilations(values=(2, 0.25)):
        """Return how many signatures a new process would compile for `values`."""
        kernel = numba.njit(_double)
        enable_disk_cache(kernel)
        assert [kernel(value) for value in values] == list(2 * np.array(values))
        return kernel.stats.cache_misses.total()

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert (count_compilations([2]), count_compilations([0.25]), count_compilations()) == (1, 1, 0)
    first, second = tmp_path.rglob("*.kernel")
    corrupt_file(first)
    second.write_bytes(b"")
    assert (count_compilations(), count_compilations()) == (2, 0)
    first.unlink()
    first.mkdir()
    assert (count_compilations(), count_compilations()) == (1, 1)


OFFLINE_PROGRAM = """
import os, sys

def forbid_network(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo") and "127.0.0.1" not in repr(arguments):
        print("Network:", event, arguments, file=sys.stderr, flush=True)
        os._exit(3)

sys.addaudithook(forbid_network)
from st.cli.main import main
for command in {}:
    assert main(command) == 0
"""


def test_cached_models_need_no_network(cascade, tmp_path):
    """HF_ENDPOINT points to a mock hub, which must receive no request."""
    st.Voices().get("en")
    system = ["--model=base", "--mt=google-t5/t5-small", "--device=cpu", "--source=en"]
    commands = [
        ["translate", str(ENGLISH), "--target=de", *system],
        ["translate", str(ENGLISH), "--target=en", "--speak=dub.wav", *system],
        ["evaluate", "--hypotheses=a.txt", "--references=a.txt", "--target=en"],
    ]
    (tmp_path / "a.txt").write_text(ENGLISH_TEXT)
    with run_mock_hub({}) as hub:
        cache_variables = {
            "HF_HUB_CACHE": get_hub_cache_directory(),
            "ST_CACHE": get_cache_directory(),
            "XDG_CACHE_HOME": tmp_path / "xdg",
        }
        environment = {**os.environ, **cache_variables, "HF_ENDPOINT": hub.url, "HOME": tmp_path / "xdg"}
        environment.pop("ORT_DISABLE_TELEMETRY", None)
        result = subprocess.run(
            [sys.executable, "-c", OFFLINE_PROGRAM.format(commands)],
            capture_output=True,
            text=True,
            cwd=tmp_path,
            env=environment,
        )
    assert (result.returncode, hub.requests) == (0, []), result.stderr
    assert "Bibliothek" in result.stdout
    assert list(tmp_path.rglob("Microsoft")) == []  # where ONNX Runtime queues its reports
