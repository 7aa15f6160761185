"""What a repeated `st prepare` reuses, recomputes and removes."""

import hashlib
import json
from importlib.metadata import version

import numpy as np
import pytest

from data_prep.utils.task_runner import TaskRunner
from st.audio.features import LOG_MEL_KIND
from st.manifest import Features
from tests.support.corpora import (
    format_tsv,
    generate_tone,
    read_file_tree,
    run_preparation,
    use_thread_workers,
    write_files,
)

SETTINGS = {"source": "de", "features": True, "vocabulary": "char", "exports": ["kaldi"]}


@pytest.fixture
def corpus(tmp_path):
    table = format_tsv(("audio", "de", "en"), ("a.flac", "Guten Tag", "Good day"))
    return write_files(tmp_path / "corpus", {"a.tsv": table, "a.flac": generate_tone(1)})


@pytest.fixture
def prepare(corpus, tmp_path, monkeypatch):
    """A function that prepares `corpus` into out/, and returns the titles of the stages that had work."""
    titles, run_tasks = [], TaskRunner.run_tasks

    def record_tasks(runner, title, function, task_arguments):
        if task_arguments:
            titles.append(title)
        return run_tasks(runner, title, function, task_arguments)

    def prepare_corpus(**settings):
        titles.clear()
        with use_thread_workers():
            run_preparation(corpus, tmp_path / "out", **settings)
        return titles

    monkeypatch.setattr(TaskRunner, "run_tasks", record_tasks)
    return prepare_corpus


@pytest.mark.parametrize(
    ("truncated_pattern", "expected"),
    [
        ("nothing", []),
        ("features/*", ["Checking audio"]),
        (".prepare/*.model", ["Training the vocabulary"]),
        (".prepare/" + "?" * 24, ["Checking audio"]),
        (".prepare/" + "?" * 64, ["Summing features", "Training the vocabulary"]),
    ],
    ids=["nothing", "shard", "vocabulary", "audio-record", "other-records"],
)
def test_only_stages_with_damaged_files_are_recomputed(truncated_pattern, expected, prepare, tmp_path):
    assert len(prepare(**SETTINGS)) == 4
    before = read_file_tree(tmp_path / "out")
    for path in (tmp_path / "out").glob(truncated_pattern):
        path.write_bytes(b"")
    assert prepare(**SETTINGS) == expected
    assert read_file_tree(tmp_path / "out") == before


def test_cache_entries_that_are_no_longer_requested_are_removed(prepare, corpus, tmp_path):
    prepare(**SETTINGS)
    prepare(source="de", skip_audio_checks=True)
    run_preparation(corpus, tmp_path / "fresh", source="de", skip_audio_checks=True)
    assert read_file_tree(tmp_path / "out") == read_file_tree(tmp_path / "fresh")


def test_stored_format_of_an_existing_output_directory_is_reused(prepare, corpus, tmp_path):
    """The key and the record are spelled out, because existing manifests depend on both."""
    clip, output = corpus / "a.flac", tmp_path / "out"
    status = clip.stat()
    span = f"Span(path={str(clip)!a}, start_s=0, duration_s=None, channel=None, packed=None)"
    inputs = f"[({(status.st_size, status.st_mtime_ns, status.st_mode)}, [({span}, True)])]"
    key = hashlib.sha256(f"({version('st-toolkit')!r}, ({inputs},))".encode()).hexdigest()[:24]
    shard = write_files(output, {f"features/{key}.bin": b""}) / f"features/{key}.bin"
    with shard.open("wb") as file:
        offset, size_bytes = Features.append_to_file(np.ones((100, 80), np.float16), file, "").packed
    record = {"sounds": [["", 1.0, 7, [offset, size_bytes, 100]]], "bytes": size_bytes}
    owned = {f".prepare/{key}": json.dumps(record), "train.jsonl": ""}
    listing = "\n".join([*owned, f"features/{key}.bin"])
    write_files(output, owned | {".prepare/written.txt": listing, "notes.txt": "A user's file."})

    assert prepare(source="de", features=True) == ["Summing features"]
    assert f"features/{key}.bin" in (output / "train.jsonl").read_text()
    statistics = json.loads((output / "feature_statistics.json").read_text())
    assert statistics == {"kind": LOG_MEL_KIND, "frames": 100, "mean": [1] * 80, "variance": [0] * 80}
    assert (output / "notes.txt").read_text() == "A user's file."
