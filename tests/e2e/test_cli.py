import json
import shutil
import subprocess
import sys

import pysubs2
import pytest

from st.models.checkpoint import find_checkpoint
from tests.support.commands import ST, assert_cli_error, call_st, run_st
from tests.support.corpora import write_files
from tests.support.recordings import ENGLISH, ENGLISH_TEXT, GERMAN, compute_wer, normalize_words, write_audio

BASE_OPTIONS = ("--model", "base", "--device", "cpu")

pytestmark = pytest.mark.usefixtures("cascade")  # so that no run has models to prepare


def test_text_goes_to_standard_output():
    result = run_st("translate", GERMAN, "--target", "English", *BASE_OPTIONS)
    assert (result.returncode, result.stderr) == (0, "")
    assert normalize_words(result.stdout).startswith("good morning")


def test_format_follows_the_output_extension(english, tmp_path):
    video = write_audio(tmp_path / "talk.mp4", [english, english], "aac", 44100, video=True)
    assert (
        run_st("translate", video, "--target", "en", "--output", tmp_path / "new/a.SRT", *BASE_OPTIONS).stdout
        == ""
    )
    cues = pysubs2.load(tmp_path / "new/a.SRT")
    assert compute_wer(ENGLISH_TEXT, " ".join(cue.plaintext for cue in cues)) == 0
    assert len(cues) == 3


def test_many_files_and_languages_go_to_a_directory_under_distinct_names(tmp_path):
    for name in ("monday/talk.opus", "tuesday/talk.opus", "other.opus"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(ENGLISH, tmp_path / name)
    files = sorted(file.relative_to(tmp_path) for file in tmp_path.rglob("*.opus"))
    options = ("--target", "en,de", "--mt", "google-t5/t5-small", "--format", "vtt", "--output", "out")
    assert run_st("translate", *files, *options, *BASE_OPTIONS, cwd=tmp_path).returncode == 0
    written = {str(file.relative_to(tmp_path / "out")) for file in tmp_path.rglob("*.vtt")}
    names = ("monday/talk.opus", "tuesday/talk.opus", "other")
    assert written == {f"{name}.{lang}.vtt" for name in names for lang in ("en", "de")}
    assert "Bibliothek" in (tmp_path / "out/other.de.vtt").read_text()


def test_bad_file_does_not_stop_others_and_truncated_file_keeps_its_text(english, tmp_path):
    (tmp_path / "empty.wav").touch()
    truncated = write_audio(tmp_path / "cut.wav", english)
    truncated.write_bytes(truncated.read_bytes()[:100_000])
    result = run_st(
        "translate",
        "empty.wav",
        truncated,
        ENGLISH,
        "--target",
        "en",
        "--format",
        "json",
        *BASE_OPTIONS,
        cwd=tmp_path,
    )
    partial, complete = map(json.loads, result.stdout.splitlines())
    assert normalize_words(partial["text"]).startswith("good morning and welcome to the meeting")
    assert (complete["file"], compute_wer(ENGLISH_TEXT, complete["text"])) == (str(ENGLISH), 0)
    assert result.returncode == 1
    assert result.stderr.splitlines() == [
        "st: empty.wav is empty: record or copy it again.",
        f"st: {truncated} is cut short at 3.1 s: copy it again to get the rest.",
    ]


def test_incomplete_result_does_not_replace_an_existing_output(english, tmp_path):
    truncated = write_audio(tmp_path / "cut.wav", english)
    truncated.write_bytes(truncated.read_bytes()[:100_000])
    (tmp_path / "a.txt").write_text("All of it.")
    assert (
        run_st(
            "translate", truncated, "--target", "en", "--output", tmp_path / "a.txt", *BASE_OPTIONS
        ).returncode
        == 1
    )
    assert (tmp_path / "a.txt").read_text() == "All of it."
    assert (tmp_path / "a.partial.txt").read_text().startswith("Good morning")


def test_pipe_is_read_and_standard_output_is_appended_to(tmp_path):
    (tmp_path / "all.txt").write_text("Earlier.\n")
    with (tmp_path / "all.txt").open("a") as output:
        command = [ST, "translate", "/dev/stdin", "--target", "en", "--output", "/dev/stdout", *BASE_OPTIONS]
        subprocess.run(command, input=ENGLISH.read_bytes(), stdout=output, check=True)
    assert compute_wer(f"Earlier. {ENGLISH_TEXT}", (tmp_path / "all.txt").read_text()) == 0


def test_unwritable_name_does_not_stop_others_and_file_mode_is_preserved(tmp_path):
    write_files(tmp_path, {f"in/{name}.opus": ENGLISH.read_bytes() for name in ("a" * 250, "b")})
    result = write_files(tmp_path, {"out/b.en.txt": ""}) / "out/b.en.txt"
    result.chmod(0o600)
    run = call_st("translate", tmp_path / "in", "--target", "en", "--output", tmp_path / "out", *BASE_OPTIONS)
    assert_cli_error(run, "File name too long")
    assert (compute_wer(ENGLISH_TEXT, result.read_text()), result.stat().st_mode & 0o777) == (0, 0o600)


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        (["--target", "Elvish"], "Unknown language 'Elvish': give its name or a code (af, am"),
        (["--target", "en", "--system", "fast"], "give --system direct, cascade"),
        (["--target", "en", "--beam", "0"], "'beam' cannot be 0"),
        (["--target", "en", "--output", "link.txt"], "would overwrite the input talk.opus"),
        (["--target", "en", "--output", "other.WAV"], "is a recording's name"),
        (["--target", "en", "--output", GERMAN / "a.srt"], "give --output another path"),
        (["--target", "en", "--output", "a" * 300], "File name too long"),
        (["--target", "en", "--output", "a.ass"], "There is no ass format"),
        (["--target", "en,de", "--format", "srt"], "add --output DIR"),
        (["--target", "en,de", "--output", "a.srt"], "give --output a directory"),
    ],
)
def test_invalid_options_give_a_one_line_error(options, advice, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "link.txt").symlink_to(shutil.copy(GERMAN, "talk.opus"))
    result = call_st("translate", "talk.opus", *options, *BASE_OPTIONS)
    assert_cli_error(result, advice)
    assert result.stdout == ""


def test_overlong_input_name_is_reported_with_its_cause():
    assert_cli_error(call_st("translate", "a" * 300, "--target", "en"), "File name too long")


def test_symlink_loop_gives_a_one_line_error(tmp_path):
    (tmp_path / "a.wav").symlink_to("a.wav")
    assert_cli_error(call_st("translate", tmp_path / "a.wav", "--target", "en"), "a.wav")


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        (["--target", "fr", "--source", "de", "--system", "direct"], "use --system cascade"),
        (["--target", "fr", "--source", "de"], "spa-itc is not a directory and could not be fetched"),
        (["--target", "fr"], "give --mt another model"),
    ],
)
def test_pair_without_a_model_gives_a_one_line_error(options, advice, tmp_path):
    hub = tmp_path / "hub"  # holds Whisper, and cannot fetch anything else
    hub.mkdir()
    whisper = find_checkpoint("base").directory.parents[1]
    (hub / whisper.name).symlink_to(whisper)
    result = run_st("translate", GERMAN, *options, *BASE_OPTIONS, HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(hub))
    assert_cli_error(result, advice)
    assert result.stdout == ""


@pytest.mark.parametrize(
    ("arguments", "heavy_module"),
    [(["--help"], "numpy"), (["translate", str(ENGLISH), "--target", "en", *BASE_OPTIONS], "torch")],
)
def test_startup_imports_only_what_it_needs(arguments, heavy_module):
    command = [sys.executable, "-X", "importtime", "-c", f"from st.cli.main import main; main({arguments})"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "st.cli.options" in imported
    assert heavy_module not in imported
