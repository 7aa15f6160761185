"""The default recognizer on real weights: Parakeet, with Whisper for what it cannot do."""

import re
import subprocess
from itertools import pairwise

import numpy as np
import pytest

import st
from st.asr import defaults
from st.asr.drift import DriftDetector
from st.asr.hints import RecognitionHints
from st.asr.transducer_recognition import TransducerRecognition
from st.audio.samples import Clip
from st.pipeline import hybrids
from st.text.glossary.entries import ANY_LANGUAGE, Glossary
from st.text.words import split_words
from tests.support.commands import assert_cli_error, call_st
from tests.support.evaluation import call_st_on_threads, write_talk
from tests.support.fastconformers import save_canary, save_transducer
from tests.support.meetings import Meeting
from tests.support.recordings import (
    ENGLISH,
    ENGLISH_TEXT,
    GERMAN,
    RATE,
    REAL_DATA_DIRECTORY,
    collect_timed_events,
    compute_wer,
    filter_segments,
    join_committed_text,
    load_sentences,
    make_silence,
    needs_real_speech,
    normalize_words,
    read_audio,
    split_chunks,
)
from tests.support.servers import run_test_server


@pytest.fixture(scope="module")
def system():
    return st.load(mt="en-fr=google-t5/t5-small", device="cpu")


def get_route_models(system, source, target, /, **options):
    route = system.submit(system.create_router(**options).resolve_route(source, target)).result()
    return [checkpoint.name for checkpoint in route.speech_checkpoints]


def strip_to_letters(text):
    """Parakeet may spell "today" as "to day", as old audiobooks do."""
    return normalize_words(text).replace(" ", "")


def compute_start_offsets_s(words, expected_words):
    """Return how much later each word starts than the expected one, if both lists have it once."""
    starts_s = [
        {word.text: word.start_s for word in each if sum(word.text == other.text for other in each) == 1}
        for each in (words, expected_words)
    ]
    return np.array(
        [start_s - starts_s[1][text] for text, start_s in starts_s[0].items() if text in starts_s[1]]
    )


def synthesize(text, voice, tmp_path):
    subprocess.run(["espeak-ng", "-v", voice, "-s", "140", "-w", tmp_path / "speech.wav", text], check=True)
    return read_audio(tmp_path / "speech.wav")


def test_only_the_models_of_a_pair_are_loaded(german):
    system = st.load(device="cpu")
    assert "good morning" in system.translate(GERMAN, "en", "de").text.lower()
    assert "Morgen" in join_committed_text(system.stream(german[: 2 * RATE], ["de", "en"], "de"), "de")
    members = system.recognizer.members
    assert [bool(member.loaded) for member in vars(members).values()] == [True, False, False, False]
    assert members.generalist.loaded.capabilities.text_pairs == members.generalist.pairs


def test_each_pair_gets_its_model(system):
    pairs = ("en", "en"), ("uk", "uk"), ("en", "fr"), ("ja", "ja"), ("de", "en")
    assert [get_route_models(system, *pair) for pair in pairs] == [["parakeet"]] * 3 + [["small"]] * 2
    assert (
        system.recognizer.members.specialist.loaded.capabilities.text_pairs
        == defaults.EUROPEAN_TRANSCRIPT_PAIRS
    )


def test_file_has_timed_words_that_agree_with_whisper(system, base):
    ours, theirs = (
        [word for each in model.segments(ENGLISH, "en", "en") for word in each.words]
        for model in (system, base)
    )
    assert strip_to_letters("".join(word.text for word in ours)) == strip_to_letters(ENGLISH_TEXT)
    assert all(word.start_s < word.end_s <= following.start_s for word, following in pairwise(ours))
    assert np.abs(compute_start_offsets_s(ours, theirs)).mean() < 0.2
    assert 0.9 < np.mean([word.confidence for word in ours]) < 1


def test_live_cascade_commits_within_a_second_or_so(system, english):
    timed_events = collect_timed_events(system, english, ["en", "fr"], "en")
    events = [event for _, event in timed_events]
    assert compute_wer(ENGLISH_TEXT, join_committed_text(events, "en")) == 0
    assert "bibliothèque" in join_committed_text(events, "fr")
    commit_times_s = [
        time_s
        for time_s, event in timed_events
        if isinstance(event, st.Text) and event.lang == "en"
        for _ in event.committed.split(" ")[1:]
    ]
    starts_s = [word.start_s for segment in filter_segments(events, "en") for word in segment.words]
    assert np.mean(np.subtract(commit_times_s, starts_s)) < 1.2


def test_languages_are_detected_and_others_go_to_whisper(system, english, german, tmp_path):
    turkish = synthesize(
        "Günaydın, toplantıya hoş geldiniz. Bugün yeni kütüphane hakkında konuşacağız.", "tr", tmp_path
    )
    samples = np.concatenate([english[: 3 * RATE], make_silence(2), german[: 3 * RATE]])
    first, second = system.segments(Clip(samples), "original")
    assert [(each.source, each.text[:12]) for each in (first, second)] == [
        ("en", "Good morning"),
        ("de", "Guten Morgen"),
    ]
    # No model identifies the synthetic voice's language without this hint.
    segments = list(system.segments(Clip(turkish), "original", hints=RecognitionHints(("tr",))))
    assert {segment.source for segment in segments} == {"tr"}
    assert "yeni" in "".join(segment.text for segment in segments)


@pytest.mark.parametrize("is_live", [False, True])
def test_text_in_another_language_is_redone(system, german, is_live, monkeypatch):
    """The detector takes all of Parakeet's text for another language, so any text is Whisper's."""
    monkeypatch.setattr(DriftDetector, "has_drifted", lambda _, words, *__: bool(words))
    samples = german[: 4 * RATE]
    segments = (
        filter_segments(system.stream(split_chunks(samples), "de", "de"), "de")
        if is_live
        else system.segments(Clip(samples), "de", "de")
    )
    assert normalize_words(" ".join(segment.text for segment in segments)).startswith("guten morgen")


def test_single_words_are_kept_and_in_their_language(system, tmp_path):
    for lang, word in (("de", "Ja"), ("en", "Yes"), ("fr", "Merci")):
        samples = np.concatenate([make_silence(0.5), synthesize(word, lang, tmp_path), make_silence(1)])
        assert normalize_words(system.translate(Clip(samples), lang, lang).text) == word.lower()


@pytest.mark.parametrize(
    ("is_live", "lost_frames"), [(False, range(30, 62)), (True, range(30, 62)), (False, range(400))]
)
def test_skipped_speech_is_recovered_in_order(system, english, is_live, lost_frames, monkeypatch):
    """Every search of the first segment loses the words that start in `lost_frames`."""
    search = TransducerRecognition._search

    def search_with_deletion(self, context, prefix, beam_size):
        results = yield from search(self, context, prefix, beam_size)
        if self._speech.start_s > 1 or context is not getattr(self, "_search_context", None):
            return results
        (path,) = results
        words = split_words(context.model.vocabulary, [each.token for each in path])
        kept = (path[word.start : word.end] for word in words if path[word.start].frame not in lost_frames)
        return [sum(kept, ())]

    monkeypatch.setattr(TransducerRecognition, "_search", search_with_deletion)
    events = (
        system.stream(split_chunks(english), "en", "en") if is_live else system.segments(ENGLISH, "en", "en")
    )
    text = "".join(segment.text for segment in filter_segments(events, "en"))
    assert strip_to_letters(text).startswith(strip_to_letters(ENGLISH_TEXT))


@needs_real_speech
def test_glossary_corrects_names_and_nothing_else(system):
    clip, names = Clip(load_sentences("de-1")[11].samples), ["John Myung", "Jordan Rudess", "Mike Portnoy"]
    glossary = Glossary({ANY_LANGUAGE: name} for name in [*names, "Musil", "Dorthe", "Jon Petrus"])
    plain, boosted = (
        system.translate(clip, "de", "de", **options).text for options in ({}, {"glossary": glossary})
    )
    assert not all(name in plain for name in names)
    assert all(name in boosted for name in [*names, "Musik", "Petrucci", "dort"])


@needs_real_speech
@pytest.mark.parametrize("name", ["music", "noises"])
def test_sounds_give_no_text(system, name):
    samples = read_audio(REAL_DATA_DIRECTORY / "nonspeech" / f"{name}.opus")
    for source in ("en", "de", None):
        assert not system.translate(Clip(samples), "original", source).text
    assert not join_committed_text(system.stream(split_chunks(samples, 0.5), "en", "en"), "en")


def test_rescoring_chooses_among_different_transcripts(system, english, monkeypatch):
    select, groups = hybrids.SELECTORS["rescoring"], []
    monkeypatch.setitem(hybrids.SELECTORS, "rescoring", lambda each: groups.extend(each) or select(each))
    assert (
        "bonjour" in system.translate(Clip(english[: 3 * RATE]), "fr", "en", system="rescoring").text.lower()
    )
    assert len({candidate.caption.committed for candidate in groups[0]}) > 1


def test_room_serves_the_transcript_and_a_translation(system, english):
    with run_test_server(system) as site:
        meeting = Meeting(site, "en,fr")
        meeting.send_speech(english[: 3 * RATE])
        with meeting.connect_viewer("fr") as viewer:
            viewer.read_until(
                lambda viewer: viewer.lines and all(line["text"] for line in viewer.lines.values())
            )
        assert "bonjour" in viewer.get_text().lower()
        assert "welcome to the meeting" in meeting.get_transcript("en")


def test_evaluation_records_the_model_of_its_pair(tmp_path):
    arguments = (
        write_talk(tmp_path),
        "--source",
        "de",
        "--target",
        "de",
        "--live",
        "--output",
        tmp_path / "out",
    )
    result = call_st_on_threads("evaluate", *arguments)
    assert result.returncode == 0, result.stderr
    results = (tmp_path / "out" / "results.json").read_text()
    assert re.findall(r'"name": "(parakeet|small|base)"', results) == ["parakeet"]


@pytest.mark.usefixtures("quick_exports")
def test_direct_system_from_english_uses_canary_only_if_asked(tmp_path, monkeypatch):
    save_canary(tmp_path)
    monkeypatch.setattr(defaults, "DIRECT_FROM_ENGLISH", str(tmp_path))
    system = st.load(device="cpu")
    assert get_route_models(system, "en", "fr", system="direct") == [str(tmp_path)]
    assert not system.create_router().translates_speech("en", "fr")
    with pytest.raises(st.StError, match="from English into 24 European languages"):
        system.translate(GERMAN, "fr", "de", system="direct")


@pytest.mark.usefixtures("quick_exports")
@pytest.mark.parametrize("family", ["rnnt", "nemotron with prompts"])
def test_other_transducers_run_from_a_directory(family, english, tmp_path):
    save_transducer(family, tmp_path)
    system, samples = st.load(model=str(tmp_path), device="cpu", beam=2), english[: 4 * RATE]
    events = list(system.stream(split_chunks(samples), "en"))
    segments = filter_segments(events, "en")
    assert " ".join(segment.text for segment in segments) == join_committed_text(events, "en").strip() != ""
    assert segments[0].source == "en"
    with pytest.raises(st.StError, match="only transcribes"):
        system.translate(Clip(samples), "fr", "en", system="direct")


def test_transducer_cannot_be_fine_tuned(text, tmp_path):
    save_transducer("tdt", tmp_path / "tdt")
    arguments = (
        text / "train.jsonl",
        "--task",
        "asr",
        "--start-from",
        tmp_path / "tdt",
        "--output",
        tmp_path / "out",
    )
    assert_cli_error(call_st("train", *arguments), "cannot fine-tune")


@pytest.mark.skipif("not config.getoption('--canary')", reason="downloads 4 GB: give --canary")
def test_canary_translates_from_english_with_timed_words(system, english):
    segments = list(system.segments(ENGLISH, "fr", "en", system="direct"))
    assert "bibliothèque" in " ".join(segment.text for segment in segments)
    timed_events = collect_timed_events(system, english, ["fr", "en"], "en", system="direct")
    assert (
        next(
            time_s
            for time_s, event in timed_events
            if isinstance(event, st.Text) and event.lang == "fr" and event.committed
        )
        < 5
    )
    words = [
        word
        for segment in filter_segments([event for _, event in timed_events], "en")
        for word in segment.words
    ]
    expected = [word for segment in system.segments(ENGLISH, "en", "en") for word in segment.words]
    assert abs(compute_start_offsets_s(words, expected).mean()) < 0.2
