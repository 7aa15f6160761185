"""The `st prepare` command, with real worker processes."""

import os
import subprocess
import sys
import time

from tests.support.commands import ST, assert_cli_error, run_st
from tests.support.corpora import (
    format_tsv,
    generate_tone,
    read_file_tree,
    run_preparation,
    use_thread_workers,
    write_files,
)


def test_killed_run_resumes_to_the_same_bytes_and_recomputes_only_changes(tmp_path):
    names = [f"{index:03}.wav" for index in range(200)]
    files = {name: generate_tone(0.5, 200 + index) for index, name in enumerate(names)}
    rows = [
        (name, f"Das ist der Satz {index}", f"This is sentence {index}") for index, name in enumerate(names)
    ]
    corpus = write_files(tmp_path / "corpus", files | {"a.tsv": format_tsv(("audio", "de", "en"), *rows)})
    last, output = corpus / names[-1], tmp_path / "out"
    options = (corpus, "--source", "de", "--features", "--hold-out", "valid=10%", "--vocabulary", "unigram")

    last.unlink()
    os.mkfifo(last)  # the run blocks on it until it is killed
    with subprocess.Popen([ST, "prepare", *options, "--output", output, "--workers", "1"]) as process:
        while process.poll() is None and not (records := list(output.glob(".prepare/" + "?" * 24))):
            time.sleep(0.02)
        process.kill()
    assert not list(output.glob("*.jsonl"))
    last.unlink()
    write_files(corpus, {last.name: files[last.name]})

    record_mtime_ns = records[0].stat().st_mtime_ns
    for directory, workers in ((output, 1), (tmp_path / "uninterrupted", 2)):
        assert run_st("prepare", *options, "--output", directory, "--workers", workers).returncode == 0
    assert read_file_tree(output) == read_file_tree(tmp_path / "uninterrupted")

    write_files(corpus, {last.name: generate_tone(0.7)})
    with use_thread_workers():
        splits = run_preparation(corpus, output, source="de", features=True)
    assert ([*splits], splits["train"][-1].features.frames) == (["train"], 70)
    assert not (output / "vocabulary.model").exists()
    assert records[0].stat().st_mtime_ns == record_mtime_ns


def test_unknown_layout_gives_a_one_line_error(tmp_path):
    assert_cli_error(run_st("prepare", tmp_path, "--output", tmp_path / "out"), "has no known layout")


def test_preparation_does_not_import_torch():
    script = "import sys, data_prep.pipeline.preparation; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
