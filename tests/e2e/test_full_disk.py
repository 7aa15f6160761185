"""A full disk gives a one-line error and loses nothing, and a later run resumes.

A limit on the file size simulates it.
"""

import re
import resource
import subprocess
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from st.training.checkpoints import CheckpointManager
from tests.support.archives import TINY_OPTIONS, read_outputs, write_talks
from tests.support.commands import ST, assert_cli_error, call_st
from tests.support.corpora import (
    format_tsv,
    generate_tone,
    read_file_tree,
    simulate_full_disk,
    use_thread_workers,
    write_files,
)
from tests.support.phrases import (
    build_train_command,
    call_st_checked,
    get_speech_corpus,
    read_training_record,
    train_small_model,
)

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")


def assert_fails_on_full_disk(arguments, max_file_bytes):
    with simulate_full_disk(max_file_bytes), use_thread_workers():
        result = call_st(*arguments)
    result.stderr = re.sub(r"(?m)^(Training|Epoch|Resuming|Splitting|vocabulary).*\n", "", result.stderr)
    assert_cli_error(result, "(File too large): give")


def read_results(directory):
    """Return the files in `directory`, without caches, checkpoints and TensorBoard logs."""
    excluded = (".prepare", "checkpoints", "tensorboard")
    return {
        name: content for name, content in read_file_tree(directory).items() if not name.startswith(excluded)
    }


@pytest.mark.parametrize(
    ("max_file_bytes", "extra_options"),
    [(0, []), (200, []), (2000, ["--skip-audio-checks"]), (10_000, ["--features"])],
)
def test_prepare_keeps_every_earlier_manifest(max_file_bytes, extra_options, tmp_path):
    """At 2,000 bytes, only the test split is too large, and it is the last to be closed."""

    def write_corpus_and_build_command(word):
        splits = ["test"] * 20 + ["valid", "train"]
        lines = [
            (split, "a.wav", index / 10, index / 10 + 1, f"{word} {index}")
            for index, split in enumerate(splits)
        ]
        files = {
            "a.tsv": format_tsv(("split", "audio", "start", "end", "de"), *lines),
            "a.wav": generate_tone(4),
        }
        return [
            "prepare",
            write_files(tmp_path, files) / "a.tsv",
            "--source=de",
            "--output",
            tmp_path / "out",
        ]

    with use_thread_workers():
        call_st_checked(*write_corpus_and_build_command("Ja"))
        before = read_results(tmp_path / "out")
        assert_fails_on_full_disk([*write_corpus_and_build_command("Nein"), *extra_options], max_file_bytes)
        assert read_results(tmp_path / "out") == before
        call_st_checked(*write_corpus_and_build_command("Nein"), *extra_options)
    assert b"Nein 0" in read_results(tmp_path / "out")["test.jsonl"]


def test_shell_command_on_a_full_disk_is_not_reported_as_bad_audio(tmp_path):
    files = {"wav.scp": f"a cat '{tmp_path}/a.wav' |\n", "text": "a Ja\n", "a.wav": generate_tone(1)}
    options = ["--source=de", "--run-commands", "--output", tmp_path / "out"]
    assert_fails_on_full_disk(["prepare", write_files(tmp_path, files), *options], 20_000)


@pytest.mark.parametrize(
    "max_file_bytes", [0, 1000, 300_000], ids=["immediately", "vocabulary", "checkpoint"]
)
def test_train_keeps_the_earlier_model(max_file_bytes, text, tmp_path):
    before = read_results(train_small_model(tmp_path / "model", [text], task="mt", epochs=1))
    assert_fails_on_full_disk(
        build_train_command(tmp_path / "model", [text], task="mt", epochs=1, seed=2), max_file_bytes
    )
    assert read_results(tmp_path / "model") == before


@pytest.mark.parametrize("max_file_bytes", [100, 300_000], ids=["tensorboard", "checkpoint"])
def test_train_keeps_its_checkpoint(max_file_bytes, text, tmp_path, monkeypatch):
    settings, save_epoch = {"task": "mt", "epochs": 2}, CheckpointManager.save_epoch
    expected = load_file(
        train_small_model(tmp_path / "uninterrupted", [text], **settings) / "model.safetensors"
    )
    size_limit = simulate_full_disk(max_file_bytes)

    def save_and_fill_disk(*arguments, **options):
        save_epoch(*arguments, **options)
        size_limit.__enter__()

    with monkeypatch.context() as patch:
        patch.setattr(CheckpointManager, "save_epoch", save_and_fill_disk)
        assert_fails_on_full_disk(build_train_command(tmp_path / "model", [text], **settings), 10**9)
    size_limit.__exit__(None, None, None)
    assert not list(tmp_path.glob("model/checkpoints/*/partial"))
    assert (
        "Resuming in epoch 2"
        in call_st_checked(*build_train_command(tmp_path / "model", [text], **settings)).stderr
    )
    torch.testing.assert_close(load_file(tmp_path / "model/model.safetensors"), expected, rtol=0, atol=0)
    assert (
        read_training_record(tmp_path / "model")["result"]
        == read_training_record(tmp_path / "uninterrupted")["result"]
    )


def test_features_that_did_not_fit_are_removed(tmp_path):
    files = {name: (get_speech_corpus() / name).read_bytes() for name in ("valid.jsonl", "valid.flacs")}
    manifest = write_files(tmp_path, files) / "valid.jsonl"
    assert_fails_on_full_disk(build_train_command(tmp_path / "model", [manifest]), 50_000)
    assert {path.name for path in tmp_path.glob(".train/*/*")} <= {".lock"}


def run_on_full_disk(*arguments, stdout=subprocess.PIPE):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    command = [ST, *arguments]
    return subprocess.run(
        command, stdout=stdout, stderr=subprocess.PIPE, text=True, preexec_fn=limit_file_size
    )


@pytest.mark.parametrize("command", ["translate", "evaluate"])
def test_translate_and_evaluate_keep_earlier_results(command, english, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_talks(english)
    Path("lines.txt").write_text("Good morning, and welcome to all of you.\n" * 3)
    arguments = (command, "talks", "--format", "json", *TINY_OPTIONS)
    if command == "evaluate":
        arguments = (command, "--hypotheses", "lines.txt", "--references", "lines.txt", "--target", "en")
    assert call_st(*arguments, "--output", "out").returncode == 0
    before = read_outputs("out")
    assert_cli_error(run_on_full_disk(*arguments, "--output", "out", "--beam", "2"), "Cannot write out/")
    assert read_outputs("out") == before
    with Path("printed").open("w") as stdout:
        assert_cli_error(run_on_full_disk(*arguments, stdout=stdout), "Cannot write standard output")
