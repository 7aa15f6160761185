"""`st evaluate` and `st compare` with real models and audio, in this process."""

import json
import shutil

import pytest

from st.audio.samples import Clip
from st.errors import ConfigError
from st.evaluation.runners.provenance import count_parameters
from st.evaluation.runners.simulation import SimulatedStream, simulate_streams
from st.evaluation.scoring.asr_transcriber import AsrTranscriber
from st.models.checkpoint import find_checkpoint
from tests.support.commands import call_st
from tests.support.evaluation import (
    SENTENCES,
    call_st_on_threads,
    parse_systems,
    write_json_lines,
    write_talk,
)
from tests.support.recordings import (
    GERMAN,
    RATE,
    join_committed_text,
    make_silence,
    read_audio,
    split_chunks,
    write_audio,
)

ROW = {"id": "a", "source": "de", "audio": {"path": "missing.wav"}, "translations": {"en": "Yes."}}


@pytest.fixture(scope="module")
def talk(tmp_path_factory):
    return write_talk(tmp_path_factory.mktemp("talks"))


def test_speech_output_is_scored_through_its_transcript(talk, tmp_path):
    (tmp_path / "wrong.txt").write_text("Good morning and welcome.\n\nThe cat is asleep.\nIt rains.\n")
    text_options = ["--hypotheses", talk / "text.en", "--hypotheses", tmp_path / "wrong.txt", "--speak"]
    options = [talk, "--judge", "base", "--format", "json"]
    systems = parse_systems(call_st("compare", *options, *text_options, "--output", tmp_path).stdout)
    assert systems["text"]["asr_bleu"] > 60 > 20 > systems["wrong"]["asr_bleu"]
    speech_options = ["--hypotheses", tmp_path / "runs/text/speech", "--output", tmp_path / "rescored"]
    scores = parse_systems(call_st("evaluate", *options, *speech_options).stdout)["speech"]
    assert (scores["asr_bleu"], "bleu" in scores) == (systems["text"]["asr_bleu"], False)


def test_rows_without_audio_evaluate_only_the_translator(cascade, tmp_path):
    rows = [
        {"id": de, "source": "en", "transcript": en, "translations": {"de": de}} for _, _, de, en in SENTENCES
    ]
    manifest = write_json_lines(tmp_path / "test.jsonl", rows)
    options = ["--mt", "google-t5/t5-small", "--output", tmp_path, "--format", "json"]
    system = parse_systems(call_st_on_threads("evaluate", manifest, *options).stdout)["cascade"]
    hypotheses = (tmp_path / "runs/cascade/hypotheses.txt").read_text().splitlines()
    assert hypotheses == cascade.translate_text([row["transcript"] for row in rows], "de", "en")
    assert [model["name"] for model in system["models"]] == ["google-t5/t5-small"]


PLUGIN_MODULE = """
from st.mt.text_translator import TextTranslator


class Uppercase(TextTranslator):
    def translate(self, text, source_lang, target_lang):
        return text.upper()
"""


def test_plugin_translator_runs_in_every_mode_and_is_recorded(tmp_path, monkeypatch):
    (tmp_path / "lab_translators.py").write_text(PLUGIN_MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    start_s, duration_s, transcript, _ = SENTENCES[0]
    audio = {"path": str(GERMAN), "start_s": start_s, "duration_s": duration_s}
    row = ROW | {"audio": audio, "transcript": transcript, "translations": {"en": transcript.upper()}}
    translator = "lab_translators:Uppercase"
    options = ["--system", "cascade", "--model", "tiny", "--mt", translator, "--live", "--format", "json"]
    result = call_st_on_threads("compare", write_json_lines(tmp_path / "test.jsonl", [row]), *options)
    assert result.returncode == 0, result.stderr
    systems = parse_systems(result.stdout)
    assert list(systems) == ["cascade", "cascade, true transcript", "cascade, confirmed medium"]
    for system in systems.values():
        assert system["chrf"] > 70
        assert system["config"]["mt"] == system["models"][-1]["name"] == translator


def test_transcriber_does_not_import_a_model_name_that_was_not_allowed():
    transcriber = AsrTranscriber("lab_recognizers:Recognizer", "de")
    with pytest.raises(ConfigError, match="would import code"):
        transcriber.check_model()
    with pytest.raises(ConfigError, match="would import code"):
        transcriber.transcribe_files([GERMAN], whole_talks=False)


def test_batched_simulation_matches_single_streams_and_accumulates_a_backlog(base, german, monkeypatch):
    monkeypatch.setattr("st.evaluation.runners.simulation._MIN_TIMED_UPDATES", 3)
    clips = [german, german[3 * RATE :], make_silence(1)]
    streams = [
        SimulatedStream(base.submit(base.open_session("en", "de")).result(), Clip(clip)) for clip in clips
    ]
    time_model = simulate_streams(base, streams, lambda _: None)
    expected = [
        join_committed_text(base.stream(split_chunks(clip), "en", "de"), "en").strip() for clip in clips[:2]
    ]
    assert [stream.build_output(time_model).text for stream in streams] == [*expected, ""]
    assert any(update.workload.measured_s is None for update in streams[1].updates)

    monkeypatch.setattr(time_model, "estimate_duration_s", lambda _: 2.0)  # four times the update interval
    output = streams[0].build_output(time_model)
    audio_ms = [round(1000 * update.processed_audio_s) for update in streams[0].updates]
    assert output.elapsed_ms[-1] == audio_ms[0] + 2000 * (audio_ms.index(output.delays_ms[-1]) + 1)


def test_parameter_count_equals_that_of_transformers():
    checkpoint = find_checkpoint("google-t5/t5-small")
    assert count_parameters(checkpoint) == pytest.approx(60_506_624, rel=1e-4)


@pytest.mark.parametrize(
    ("rows", "options", "expected_message"),
    [
        ([ROW], [], "Row a: Cannot read"),
        ([ROW, ROW | {"source": "fr"}], [], "give --source one of de, fr"),
        ([ROW | {"translations": {"en": "Yes.", "fr": "Oui."}}], [], "give --target one of en, fr"),
        ([ROW], ["--target", "fr"], "no text in that language"),
        ([ROW | {"split": "dev"}, ROW | {"split": "train"}], [], "give --split one of dev, train"),
        ([ROW, ROW | {"audio": None}], [], "Only some rows"),
        ([ROW], ["--policy", "alignatt,wait"], "choose from confirmed"),
        ([ROW], ["--system", "direct,casade"], "There is no casade"),
        ([ROW], ["--subtitles", "a.srt"], "add --whole-talks"),
        ([ROW], ["--seed=-1"], "--seed cannot be negative"),
        ([], [], "has no rows"),
    ],
)
def test_invalid_test_set_or_option_is_reported(rows, options, expected_message, tmp_path):
    result = call_st("evaluate", write_json_lines(tmp_path / "test.jsonl", rows), *options)
    assert (result.returncode, expected_message in result.stderr) == (1, True), result.stderr


def test_low_reference_coverage_is_noted(tmp_path):
    span = {"path": str(GERMAN), "start_s": 0, "duration_s": 3}
    manifest = write_json_lines(tmp_path / "test.jsonl", [ROW | {"audio": span}])
    (tmp_path / "talk.txt").write_text("Yes. And more.")
    options = ["--whole-talks", "--hypotheses", tmp_path / "talk.txt", "--threads", 1]
    result = call_st("evaluate", manifest, *options)
    assert f"cover only {3 * RATE / len(read_audio(GERMAN)):.0%} of the talks" in result.stdout
    assert result.stderr == ""


def test_sentence_past_the_end_of_its_recording_is_rejected(tmp_path):
    span = {"path": str(GERMAN), "start_s": 20, "duration_s": 3}
    manifest = write_json_lines(tmp_path / "test.jsonl", [ROW | {"audio": span}])
    assert call_st("evaluate", manifest).stderr.startswith(f"st: Row a: {GERMAN} ends at")


def test_data_digest_depends_on_content_and_not_on_paths(talk, tmp_path):
    def get_digest(directory):
        result = call_st("evaluate", directory, "--hypotheses", talk / "text.en", "--format", "json")
        return json.loads(result.stdout)["data"]["sha256"]

    copy, original_digest = shutil.copytree(talk, tmp_path / "de-2"), get_digest(talk)
    assert get_digest(copy) == original_digest
    write_audio(copy / "de-1.opus", make_silence(12), "libopus")
    assert get_digest(copy) != original_digest
