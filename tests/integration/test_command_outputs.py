"""No command overwrites one of its inputs, a foreign recording or an edited result."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.commands import assert_cli_error, call_st
from tests.support.corpora import format_tsv, generate_tone, read_file_tree, use_thread_workers, write_files
from tests.support.phrases import build_train_command, call_st_checked, train_small_model
from tests.support.recordings import ENGLISH

TINY_OPTIONS = ("--source", "en", "--target", "en", "--model", "tiny", "--device", "cpu", "--threads", 1)
SCORING_OPTIONS = ("--hypotheses", "theirs.txt", "--references", "references.txt", "--target", "en")
VOICE_CONFIG = json.dumps({"language": {"code": "en_US"}})


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ENGLISH, "talk.opus")
    write_files(tmp_path, {"theirs.txt": "Good morning.\n", "references.txt": "Good morning to you.\n"})


def assert_refused(arguments, advice):
    before = read_file_tree(Path())
    with use_thread_workers():
        assert_cli_error(call_st(*arguments), advice)
    assert read_file_tree(Path()) == before


@pytest.mark.parametrize(
    "options",
    [
        "--glossary terms.csv --output terms.csv",
        "--glossary terms.csv --output symlink.txt",
        "--glossary terms.csv --output hardlink.txt",
        "--glossary out/talk.en.txt --output out",
        "--system system.yaml --output system.yaml",
        "--system . --output system.yaml",
        "--system system.yaml --output terms.csv",
        "--model model --output model/config.json",
        "--mt en-de=model --output model/config.json",
        "--voice voices --speak dub.wav --output voices/own.onnx.json",
    ],
)
def test_translate_refuses_to_overwrite_an_input(options):
    files = {"terms.csv": "Morning\n", "out/talk.en.txt": "Morning\n", "system.yaml": "glossary: terms.csv\n"}
    write_files(
        "", files | {"model/config.json": "{}", "voices/own.onnx": "", "voices/own.onnx.json": VOICE_CONFIG}
    )
    Path("symlink.txt").symlink_to("terms.csv")
    Path("hardlink.txt").hardlink_to("terms.csv")
    assert_refused(
        ["translate", "talk.opus", "--target", "en", *options.split()], "would overwrite the input"
    )


@pytest.mark.parametrize("command", [("translate", "talk.opus"), ("live", "--file", "talk.opus")])
@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("interview.wav", "not an unmodified output"),
        ("link.wav", "not an unmodified output"),
        ("loop.wav", "symbolic links"),
    ],
)
def test_speak_is_refused_before_any_model_loads(command, name, advice):
    write_files("", {"interview.wav": generate_tone(1)})
    Path("link.wav").symlink_to("interview.wav")
    Path("loop.wav").symlink_to("loop.wav")
    assert_refused([*command, "--target", "en", "--model", "missing/model", "--speak", name], advice)


def test_translate_rerun_replaces_its_dub_and_keeps_corrected_subtitles():
    command = ("translate", "talk.opus", *TINY_OPTIONS, "--output", "talk.srt", "--speak", "dub.wav")
    call_st_checked(*command)
    result = Path("talk.srt").read_text()
    Path("talk.srt").write_text("corrected")
    assert "it is kept as talk.srt.bak" in call_st_checked(*command).stderr
    assert Path("talk.srt").read_text() == result
    assert {file.name: file.read_text() for file in Path().glob("*.bak")} == {"talk.srt.bak": "corrected"}


def test_resume_keeps_corrected_complete_and_partial_results():
    write_files("", {"talks/a.opus": ENGLISH.read_bytes()})
    call_st_checked("translate", "talks", *TINY_OPTIONS, "--output", "out")
    write_files("out", {"a.en.txt": "corrected", "a.en.partial.txt": "corrected part"})
    call_st_checked("translate", "talks", *TINY_OPTIONS, "--output", "out")
    backups = {file.name: file.read_text() for file in Path("out").glob("*.bak")}
    assert backups == {"a.en.txt.bak": "corrected", "a.en.partial.txt.bak": "corrected part"}


def test_directory_result_is_not_written_through_a_symlink_to_a_recording():
    write_files("", {"talks/a.opus": ENGLISH.read_bytes(), "out/.keep": ""})
    Path("out/a.en.txt").symlink_to("../talks/a.opus")
    assert_refused(["translate", "talks", *TINY_OPTIONS, "--output", "out"], "is a symlink to the input")


@pytest.mark.parametrize("command", ["evaluate", "compare"])
@pytest.mark.parametrize(
    ("hypotheses", "references"),
    [
        ("theirs.txt", "out/runs/theirs/references.txt"),
        ("out/runs/hypotheses/hypotheses.txt", "references.txt"),
        ("theirs.txt", "out/results.md"),
    ],
)
def test_evaluate_refuses_to_overwrite_an_input(command, hypotheses, references):
    write_files("", {hypotheses: "Good morning.\n", references: "Good  morning to you.\n"})
    options = ("--hypotheses", hypotheses, "--references", references, "--target", "en", "--output", "out")
    assert_refused([command, *options], "would overwrite the input")


def test_evaluate_does_not_overwrite_hypotheses_with_a_system_run():
    row = {"id": "a", "source": "en", "audio": {"path": "talk.opus"}, "transcript": "Good morning."}
    write_files("", {"test.jsonl": json.dumps(row), "out/runs/direct/hypotheses.txt": "Good evening.\n"})
    options = ("--system", "direct", "--hypotheses", "out/runs/direct/hypotheses.txt", "--output", "out")
    assert_refused(["evaluate", "test.jsonl", *TINY_OPTIONS, *options], "would overwrite the input")


def test_evaluate_rerun_backs_up_only_the_edited_table():
    call_st_checked("evaluate", *SCORING_OPTIONS, "--output", ".")
    write_files("", {"results.tex": "edited", "theirs.txt": "Good evening.\n"})
    call_st_checked("evaluate", *SCORING_OPTIONS, "--output", ".")
    assert {file.name: file.read_text() for file in Path().rglob("*.bak")} == {"results.tex.bak": "edited"}


def test_prepare_keeps_edited_manifests_that_it_replaces_or_drops():
    def prepare_rows(*rows):
        write_files("", {"corpus.tsv": format_tsv(("split", "de", "en"), *rows)})
        with use_thread_workers():
            call_st_checked("prepare", "corpus.tsv", "--source", "de", "--output", "out")

    prepare_rows(("train", "Ja", "Yes"), ("valid", "Nein", "No"), ("test", "Gut", "Good"))
    write_files("out", {"train.jsonl": "edited train", "valid.jsonl": "edited valid"})
    prepare_rows(("train", "Hallo", "Hello"), ("train", "Danke", "Thanks"))
    backups = {file.name: file.read_text() for file in Path("out").rglob("*.bak")}
    assert backups == {"train.jsonl.bak": "edited train", "valid.jsonl.bak": "edited valid"}
    assert [file.name for file in Path("out").glob("*.jsonl")] == ["train.jsonl"]


def test_synthesise_keeps_an_edited_manifest_and_the_audio_that_its_input_names():
    write_files("", {"text/train.jsonl": json.dumps({"id": "a", "source": "de", "transcript": "Ja"})})
    call_st_checked("synthesise", "text", "--output", "out")
    Path("out/train.jsonl").write_text("edited")
    call_st_checked("synthesise", "text", "--output", "out", "--seed", 2)
    assert {file.name: file.read_text() for file in Path("out").glob("*.bak")} == {
        "train.jsonl.bak": "edited"
    }
    call_st_checked("synthesise", "out", "--output", "copy")
    assert_refused(["synthesise", "copy", "--output", "out"], "would overwrite the input")
    assert_refused(["synthesise", "out", "--output", "out"], "would overwrite the input")


def test_vocode_refuses_to_overwrite_the_audio_of_its_manifest():
    row = {"id": "a", "source": "en", "audio": {"path": "out/0_pred.wav"}}
    write_files("", {"test.jsonl": json.dumps(row), "out/0_pred.wav": generate_tone(1)})
    assert_refused(
        ["vocode", "test.jsonl", "--vocoder", "missing", "--output", "out"], "would overwrite the input"
    )


def test_train_keeps_an_edited_system_file_and_its_vocabulary_input(text):
    model = train_small_model(Path("model"), [text], task="mt", epochs=1)
    (model / "system.yaml").write_text("mt: .\nbeam: 8\n")
    train_small_model(model, [text], task="mt", epochs=1, seed=2)
    assert {file.name: file.read_text() for file in model.rglob("*.bak")} == {
        "system.yaml.bak": "mt: .\nbeam: 8\n"
    }
    arguments = build_train_command(model, [text], task="mt", vocabulary=model / "vocabulary.model")
    assert_refused(arguments, "would overwrite the input")
