"""Fixtures and settings that all tests share."""

import os
import signal
from unittest.mock import patch

import pytest

import st
from st.engine.hardware import has_nvidia_driver
from st.manifest import write_manifest
from st.models.hub import limit_timeouts
from st.models.registry import open_model
from tests.support.phrases import generate_rows
from tests.support.recordings import ENGLISH, GERMAN, read_audio

limit_timeouts()  # for the tests that download through transformers
# A shell starts background jobs with SIGINT ignored, which the commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)
if not has_nvidia_driver():
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads it on import, and then runs kernels with NumPy

# These run first, so that no worker is still busy with one when the others have finished.
SLOWEST_MODULES = """egs speech_to_speech default_recognizer field_reports evaluation parity sessions
trained_systems cluster server""".split()


def pytest_collection_modifyitems(items):
    ranks = {f"test_{name}": rank for rank, name in enumerate(SLOWEST_MODULES)}
    items.sort(key=lambda item: ranks.get(item.path.stem, len(ranks)))


def pytest_addoption(parser):
    parser.addoption("--whisper", default="base", help="the model size for test_field_reports.py")
    parser.addoption("--canary", action="store_true", help="also test Canary on its real weights")


@pytest.fixture(scope="session")
def english():
    return read_audio(ENGLISH)


@pytest.fixture(scope="session")
def german():
    return read_audio(GERMAN)


@pytest.fixture(scope="session")
def base():
    return st.load(model="base", device="cpu")


@pytest.fixture(scope="session")
def whisper(request):
    """A system with default settings, except for the model size in `--whisper`."""
    size = request.config.getoption("--whisper")
    return request.getfixturevalue("base") if size == "base" else st.load(model=size, device="cpu")


@pytest.fixture(scope="session")
def cascade():
    return st.load(model="base", mt="google-t5/t5-small", device="cpu")


@pytest.fixture(scope="module")
def quick_exports():
    """Convert small models to int8 in this process. A child would take longer just to import torch."""
    from st.engine.loading.conversion import export_model

    with patch(
        "st.engine.loading.export_cache._run_conversion_process",
        lambda checkpoint, directory: export_model(open_model(checkpoint), directory),
    ):
        yield


@pytest.fixture
def text(tmp_path):
    """A directory of manifests with no audio, to train a translator on."""
    (tmp_path / "text").mkdir()
    for split in ("train", "valid"):
        write_manifest(tmp_path / "text" / f"{split}.jsonl", generate_rows(split))
    return tmp_path / "text"
