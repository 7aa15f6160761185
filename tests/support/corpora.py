"""Writes small corpora, prepares them in this process, and reads the output."""

import csv
import operator
import resource
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
import soundfile

from data_prep.pipeline.config import PreparationConfig
from data_prep.pipeline.preparation import prepare_corpora
from st.manifest import read_manifest

RATE = 16_000


def generate_tone(duration_s, frequency_hz=440):
    return (0.3 * np.sin(2 * np.pi * frequency_hz * np.arange(round(duration_s * RATE)) / RATE)).astype(
        np.float32
    )


def measure_pitch_hz(samples):
    """Return the strongest frequency in `samples`, rounded to 10 Hz."""
    return round(np.abs(np.fft.rfft(samples)).argmax() * RATE / len(samples), -1)


def write_files(directory, files):
    """Write `files`, which maps relative paths to text, bytes or 16 kHz samples, and return `directory`."""
    for name, content in files.items():
        path = Path(directory, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, np.ndarray):
            soundfile.write(path, content, RATE)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(directory)


def format_tsv(*rows):
    return "".join("\t".join(map(str, row)) + "\n" for row in rows)


@contextmanager
def use_thread_workers():
    """Replace worker processes, which take seconds to start, with threads."""
    with (
        patch("data_prep.utils.task_runner.open_process_pool", ThreadPoolExecutor),
        patch("st.evaluation.runners.runner.open_process_pool", ThreadPoolExecutor),
        patch("st.utils.workers.run_in_subprocess", operator.call),
    ):
        yield


@contextmanager
def simulate_full_disk(max_file_bytes):
    """Limit every file to `max_file_bytes`, in this process and in those that start within the block."""
    previous_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, previous_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, previous_limits)


def run_preparation(corpus, output, **settings):
    """Prepare `corpus` into the directory `output`, and return the rows of each split."""
    prepare_corpora(PreparationConfig(corpora=[corpus], output=output, **{"workers": 1} | settings))
    return {file.stem: list(read_manifest(file)) for file in output.glob("*.jsonl")}


def read_dropped_rows(output):
    with (output / "dropped.tsv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, dialect="excel-tab"))


def read_drop_reasons(output):
    """Return the reason for each dropped row id."""
    return {row["id"]: row["reason"] for row in read_dropped_rows(output)}


def read_file_tree(directory):
    """Return the content of each file under `directory`, by relative path."""
    files = (file for file in directory.rglob("*") if file.is_file())
    return {str(file.relative_to(directory)): file.read_bytes() for file in files}
