"""Systems on real weights, through the Python API."""

from dataclasses import replace
from itertools import count, pairwise

import numpy as np
import pytest
import sacrebleu

import st
from st.asr.encoder_decoder import EncoderDecoderRecognizer
from st.audio.samples import Clip
from st.decoding.hypothesis import SearchContext
from st.decoding.incremental import IncrementalDecoder
from st.decoding.policies import POLICIES
from st.errors import PairError, Setting
from st.gaps import IncompleteError
from st.pipeline.session import Session
from tests.support import random_models
from tests.support.recordings import (
    ENGLISH,
    ENGLISH_TEXT,
    GERMAN,
    RATE,
    REAL_DATA_DIRECTORY,
    collect_timed_events,
    compute_mean_commit_time_s,
    compute_wer,
    filter_segments,
    join_committed_text,
    make_silence,
    needs_real_speech,
    normalize_words,
    read_reference,
    split_chunks,
    write_audio,
)

pytestmark = pytest.mark.usefixtures("quick_exports")


def test_file_is_transcribed_with_word_times(base, english, tmp_path):
    file = write_audio(
        tmp_path / "a.wav", np.concatenate([make_silence(5), english, make_silence(20), english])
    )
    result = base.translate(file, "English")
    assert compute_wer(f"{ENGLISH_TEXT} {ENGLISH_TEXT}", result.text) == 0
    words = [word for segment in result.segments for word in segment.words]
    assert all(a.start_s <= a.end_s <= b.start_s for a, b in pairwise(words))
    assert np.median([word.confidence for word in words]) > 0.8

    # Each sentence starts where the digital silence before it ends.
    sound_s = np.flatnonzero(np.abs(english) > 0.02) / RATE
    onsets_s = 5 + sound_s[np.diff(sound_s, prepend=-1) > 0.45]
    starts_s = [word.start_s for word in words if word.text.rstrip(",") in (" Good", " Today", " The")]
    assert starts_s == pytest.approx([*onsets_s, *onsets_s + len(english) / RATE + 20], abs=0.2)


@pytest.mark.parametrize("policy", POLICIES)
def test_every_policy_commits_text_before_the_segment_closes(policy, base, english):
    timed_events = collect_timed_events(base, english, "en", "en", policy=policy, latency=1)
    events = [event for _, event in timed_events]
    assert compute_wer(ENGLISH_TEXT, join_committed_text(events, "en")) < 10
    assert compute_mean_commit_time_s(timed_events, "en") < 7.5  # of 10.5 s, all in one segment
    assert any(event.pending for event in events if isinstance(event, st.Text))
    assert join_committed_text(events, "en").strip() == " ".join(
        segment.text for segment in filter_segments(events, "en")
    )
    assert [event for event in events if isinstance(event, st.Text)][-1].pending == ""


def test_higher_latency_commits_later(base, english):
    low, medium, high = (
        compute_mean_commit_time_s(collect_timed_events(base, english, "en", "en", latency=name), "en")
        for name in ("low", "medium", "high")
    )
    assert low < medium < high


def test_unclear_speech_uses_the_conservative_policy(base, german, monkeypatch):
    noisy = german + np.random.default_rng(0).normal(0, german.std(), len(german)).astype(np.float32)

    update, is_conservative = IncrementalDecoder.update, []

    def record_policy(self, context, source, policy, *arguments):
        is_conservative.append(vars(policy) == vars(base.create_router().conservative_policy))
        return update(self, context, source, policy, *arguments)

    def measure_conservative_fraction(audio):
        is_conservative.clear()
        collect_timed_events(base, audio, "de", "de")
        return np.mean(is_conservative)

    monkeypatch.setattr(IncrementalDecoder, "update", record_policy)
    assert measure_conservative_fraction(german) == 0
    assert measure_conservative_fraction(noisy) > 0.3


def test_stream_has_transcript_and_direct_translation(base, german):
    events = list(base.stream(split_chunks(german), ["de", "en"]))
    assert "guten morgen" in normalize_words(join_committed_text(events, "de"))
    assert "good morning" in normalize_words(join_committed_text(events, "en"))
    assert {segment.source for segment in filter_segments(events, "en")} == {"de"}


def test_one_recognition_serves_every_target_before_the_sentence_ends(cascade, english, monkeypatch):
    searched_pairs, build_context = [], EncoderDecoderRecognizer.build_search_context
    monkeypatch.setattr(
        EncoderDecoderRecognizer,
        "build_search_context",
        lambda *arguments: searched_pairs.append(arguments[3:]) or build_context(*arguments),
    )
    timed_events = collect_timed_events(cascade, english, ["en", "de", "fr"], "en")
    search_count = len(searched_pairs)
    events = [event for _, event in timed_events]
    assert compute_wer(ENGLISH_TEXT, join_committed_text(events, "en")) < 5
    assert "neue Bibliothek" in join_committed_text(events, "de")
    assert "nouvelle bibliothèque" in join_committed_text(events, "fr")

    sentence_end_s = next(w.end_s for s in filter_segments(events, "en") for w in s.words if "city" in w.text)
    assert "werden wir" in join_committed_text(
        [event for time_s, event in timed_events if time_s < sentence_end_s], "de"
    )
    collect_timed_events(cascade, english, "en", "en")
    assert len(searched_pairs) == 2 * search_count


def test_translation_is_timed_like_its_source(cascade):
    source, target = (cascade.translate(ENGLISH, lang, "en").segments[0] for lang in ("en", "de"))
    assert (target.start_s, target.end_s) == pytest.approx((source.start_s, source.end_s))
    today, heute = (
        next(w for w in s.words if w.text == t) for s, t in ((source, " Today"), (target, " Heute"))
    )
    assert heute.start_s == pytest.approx(today.start_s)


@pytest.mark.parametrize(
    "create_model", [random_models.save_marian, random_models.save_m2m100, random_models.save_nllb]
)
def test_every_text_model_family_runs_in_a_live_cascade(create_model, english, tmp_path):
    system = st.load(model="tiny", mt=create_model(tmp_path), device="cpu")
    events = list(system.stream(split_chunks(english[: 4 * RATE]), "es", "en"))
    (segment,) = filter_segments(events, "es")
    assert join_committed_text(events, "es").strip() == segment.text != ""


def test_beam_search_works_for_files_and_live_cascades(english):
    system = st.load(model="base", mt="google-t5/t5-small", beam=4, device="cpu")
    assert compute_wer(ENGLISH_TEXT, system.translate(ENGLISH, "en").text) == 0
    assert "neue Bibliothek" in join_committed_text(list(system.stream(split_chunks(english), "de")), "de")


def test_unsupported_language_skips_only_its_own_segment(cascade, english, german, tmp_path):
    audio = np.concatenate([english, make_silence(2), german, make_silence(2), english])
    events = list(cascade.stream(split_chunks(audio, 1), ["de", "fr"]))
    assert join_committed_text(events, "fr").count("bibliothèque") == 2
    assert "Guten Morgen" in join_committed_text(events, "de")
    skipped = [event for event in events if isinstance(event, st.Skipped)]
    assert {(event.lang, event.code) for event in skipped} == {("fr", "unsupported_pair")}
    assert skipped[0].start_s == pytest.approx(13, abs=0.5)

    segments = []
    with pytest.raises(st.StError, match=r"No fr text for the speech at 1[23] s.*cannot translate de→fr"):
        segments.extend(cascade.segments(write_audio(tmp_path / "a.wav", audio), "fr"))
    assert "".join(segment.text for segment in segments).count("bibliothèque") == 2
    with pytest.raises(st.StError, match="cannot translate de→fr"):
        list(cascade.stream(german, "fr"))


def test_speech_after_an_early_end_is_recovered(base, english, monkeypatch):
    """A token limit ends the text after one sentence, in the first segment only."""
    build_context = EncoderDecoderRecognizer.build_search_context

    def end_early(self, speech, *arguments):
        context = build_context(self, speech, *arguments)
        return replace(context, max_tokens=9) if speech.start_s < 1 else context

    monkeypatch.setattr(EncoderDecoderRecognizer, "build_search_context", end_early)
    assert compute_wer(ENGLISH_TEXT, base.translate(ENGLISH, "en", "en").text) == 0
    assert (
        compute_wer(
            ENGLISH_TEXT, join_committed_text(list(base.stream(split_chunks(english), "en", "en")), "en")
        )
        < 5
    )


def test_skipped_first_phrase_is_recovered(base, monkeypatch):
    """The prompt makes the model start after the first sentence, in the long segment only."""
    build_context = EncoderDecoderRecognizer.build_search_context
    first_sentence = [2205, 2446, 293, 2928, 281, 264, 3440, 13]

    def skip_first_sentence(self, speech, *arguments):
        context = build_context(self, speech, *arguments)
        return (
            replace(context, prompt=[*context.prompt, *first_sentence]) if speech.duration_s > 9 else context
        )

    monkeypatch.setattr(EncoderDecoderRecognizer, "build_search_context", skip_first_sentence)
    first, remainder = base.translate(ENGLISH, "en", "en").segments
    assert compute_wer(ENGLISH_TEXT, f"{first.text} {remainder.text}") == 0
    assert first.end_s < 3 < remainder.start_s < 3.5


def test_early_end_is_recovered_only_for_the_affected_target(base, monkeypatch):
    build_context = EncoderDecoderRecognizer.build_search_context

    def end_translation_early(self, speech, encoding, source_lang, output_lang):
        context = build_context(self, speech, encoding, source_lang, output_lang)
        return (
            replace(context, max_tokens=5) if output_lang != source_lang and speech.start_s < 1 else context
        )

    monkeypatch.setattr(EncoderDecoderRecognizer, "build_search_context", end_translation_early)
    segments = list(base.segments(GERMAN, ["de", "en"], "de"))
    assert [segment.lang for segment in segments].count("de") == 1
    first, *recovered = (segment for segment in segments if segment.lang == "en")
    assert first.end_s < recovered[0].start_s < 4
    assert recovered[-1].end_s > segments[0].end_s - 3


@needs_real_speech
def test_whole_talks_reach_the_expected_quality(base):
    english = base.translate(REAL_DATA_DIRECTORY / "talks/en-1/en-1.opus", "en", "en").text
    assert compute_wer(read_reference("en-1", "en"), english) < 6
    translated = base.translate(REAL_DATA_DIRECTORY / "talks/de-1/de-1.opus", "en").text
    assert sacrebleu.sentence_chrf(translated, [read_reference("de-1", "en")]).score > 48


def test_texts_are_translated_in_order_and_sentence_by_sentence(cascade):
    texts = ["It is late.  Thank you.", "", " \n", *["The house is red."] * 300]
    translations = cascade.translate_text(iter(texts), "German", "en")
    assert translations == ["Es ist spät. Vielen Dank.", "", "", *["Das Haus ist rot."] * 300]
    assert cascade.translate_text(["As it is"], "en", "English") == ["As it is"]
    with pytest.raises(st.StError, match="takes a list"):
        cascade.translate_text("Good morning.", "de", "en")


def test_beams_far_behind_the_best_are_pruned(monkeypatch):
    build_request, branch_counts = SearchContext.build_decode_request, []

    def record_branch_count(self, branches, *arguments):
        branch_counts.append(len(branches))
        return build_request(self, branches, *arguments)

    monkeypatch.setattr(SearchContext, "build_decode_request", record_branch_count)
    system = st.load(model="tiny", beam=5, device="cpu")
    assert compute_wer(ENGLISH_TEXT, system.translate(ENGLISH, "en", "en").text) < 10
    assert min(branch_counts) <= 2 < max(branch_counts)  # without pruning, every step would have five


def test_unsupported_pair_error_names_the_setting_to_change(base, cascade):
    english_only = st.load(model="tiny.en", device="cpu")
    cases = [
        (base, "direct", "de", "fr", "translates only into English", Setting("system", "cascade")),
        (english_only, "auto", "de", "en", "does not recognize German", Setting("model")),
        (cascade, "auto", "de", "fr", "cannot translate de→fr, only en→de, en→fr, en→ro", Setting("mt")),
        (base, "auto", "en", "tlh", "No default model translates en→tlh", Setting("mt")),
        (base, "auto", "zu", "en", "does not recognize Zulu", Setting("model")),
    ]
    for system, kind, source, target, expected_message, expected_setting in cases:
        with pytest.raises(PairError, match=expected_message) as raised:
            system.translate(GERMAN, target, source, system=kind)
        assert expected_setting in raised.value.settings


def test_late_untranslatable_first_segment_does_not_end_the_file(cascade, english, german):
    pause = make_silence(125)
    clip, segments = Clip(np.concatenate([pause, german[: 3 * RATE], pause, english[: 3 * RATE]])), []
    with pytest.raises(IncompleteError) as raised:
        segments.extend(cascade.segments(clip, "fr"))
    assert [round(gap.start_s) for gap in raised.value.gaps] == [125]
    assert "bienvenue" in segments[0].text


def test_failure_late_in_a_file_keeps_the_text_before_it(base, english, monkeypatch):
    encode_segments, block_indices, segments = Session.encode_segments, count(), []

    def fail_after_first_block(*arguments, **options):
        if next(block_indices):
            raise MemoryError
        return (yield from encode_segments(*arguments, **options))

    monkeypatch.setattr(Session, "encode_segments", fail_after_first_block)
    with pytest.raises(MemoryError):
        segments.extend(base.segments(Clip(np.concatenate([english, make_silence(130)])), "en", "en"))
    assert compute_wer(ENGLISH_TEXT, " ".join(segment.text for segment in segments)) < 5


@pytest.mark.parametrize("targets", [["en"], ["de", "en"]], ids=["alone", "beside-transcript"])
def test_speech_that_a_live_translation_skips_is_recovered(targets, base, german, monkeypatch):
    """The middle two sentences are muted for the translation, in a segment that also contains the last."""
    skipped_start_s, skipped_end_s = 3.0, 9.2
    prepare_search = EncoderDecoderRecognizer.prepare_search

    def prepare_search_with_gap(self, speech, encoding, source_lang, output_lang):
        if output_lang != source_lang and speech.start_s < 1 and speech.duration_s > skipped_end_s + 1:
            samples = speech.samples.copy()
            samples[round(skipped_start_s * RATE) : round(skipped_end_s * RATE)] = 0
            encoding = yield from self.create_encoder().encode(samples, is_final=True)
        return (yield from prepare_search(self, speech, encoding, source_lang, output_lang))

    monkeypatch.setattr(EncoderDecoderRecognizer, "prepare_search", prepare_search_with_gap)
    first, middle, last = np.split(np.concatenate([german, make_silence(3)]), [3 * RATE, 11 * RATE])
    events = list(base.stream([*split_chunks(first, 0.5), middle, *split_chunks(last, 0.5)], targets, "de"))
    keywords, words = (
        ["morning", "music", "thank"],
        normalize_words(join_committed_text(events, "en")).split(),
    )
    assert [word for word in words if word in keywords] == keywords
    if "de" in targets:
        assert normalize_words(join_committed_text(events, "de")).split().count("musik") == 1
