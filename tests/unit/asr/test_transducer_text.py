"""Merging, timing and checking a transducer's text, and detecting its language."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

from st.asr.drift import DriftDetector, find_foreign_script_tokens
from st.asr.transducer_text import TransducerText
from st.audio.segmenter import VAD_WINDOW_S, SpeechSegment
from st.audio.vad import VAD_WINDOW_SIZE
from st.decoding.transducer import Emission
from st.models.fastconformer import EUROPEAN_LANGUAGES
from st.text.tokenizers.vocabulary import Vocabulary
from st.text.words import split_text

PIECES = "▁we ▁can 't ▁fly ▁to ▁by ▁a ▁the ▁city , . ▁да ▁ναι".split()
VOCABULARY = Vocabulary.from_sentencepiece({piece: token for token, piece in enumerate(PIECES)})


def parse_path(text):
    """Parse `piece@frame` or `piece@frame@probability` entries. Each token lasts 2 frames."""
    entries = ((*entry.split("@"), 1)[:3] for entry in text.split())
    return tuple(
        Emission(PIECES.index(piece), math.log(float(probability)), int(frame), int(frame) + 2, None)
        for piece, frame, probability in entries
    )


def create_text(path, committed_count=0, is_streaming=False):
    text = TransducerText(
        SimpleNamespace(vocabulary=VOCABULARY, frame_s=0.08, is_streaming=is_streaming), False
    )
    text.set_emissions(parse_path(path))
    text.committed_count = committed_count
    return text


def create_speech(duration_s, *pauses_s):
    times_s = np.arange(round(duration_s / VAD_WINDOW_S)) * VAD_WINDOW_S
    voiced = np.array(
        [not any(start_s <= time_s < end_s for start_s, end_s in pauses_s) for time_s in times_s]
    )
    return SpeechSegment(10, np.zeros(len(voiced) * VAD_WINDOW_SIZE), voiced)


@pytest.mark.parametrize(
    ("committed", "path", "expected_pending"),
    [
        ("▁we@0 ▁can@2", "▁we@3 ▁can@6 ▁fly@9", " fly"),  # the same words, later
        ("▁we@0 ▁can@2", "▁we@0 ▁can@2 't@4 ▁fly@6", "'t fly"),
        ("▁we@0 ▁can@2 't@3", "▁we@0 ▁can@2 ,@4 ▁fly@6", ", fly"),
        ("▁we@0 ▁can@2 ▁fly@4", "▁can@2 ▁fly@4 ▁to@7", " to"),  # the path has lost a word
        ("▁can@2 ▁fly@4", "▁we@0 ▁can@2 ▁fly@4 ▁to@7", " to"),  # or gained one
        ("▁fly@0 ▁the@4", "▁fly@0 ▁a@4 ▁city@7", " city"),  # another word at the same time
        ("▁fly@0 ▁by@2", "▁fly@0 ▁to@9 ▁the@11", " to the"),  # an hallucinated word was committed
        ("▁we@0", "", ""),
    ],
)
def test_new_path_continues_after_the_committed_words(committed, path, expected_pending):
    text = create_text(committed, len(committed.split()))
    expected_committed = text.get_caption().committed
    text.merge_path(parse_path(path))
    assert (text.get_caption().committed, text.get_caption().pending) == (
        expected_committed,
        expected_pending,
    )


def test_word_times_exclude_late_punctuation_and_never_overlap():
    words = create_text("▁we@5 ▁can@4 ▁fly@10 .@30 ▁to@37").build_caption(create_speech(3.04)).words
    assert [(word.start_s, word.end_s) for word in words] == [
        (10.4, 10.4),
        (10.4, 10.48),
        (10.8, 10.96),
        (12.96, 13.04),
    ]


def test_gap_is_speech_without_words_and_not_a_pause():
    text = create_text("▁we@0 ▁can@25 ▁fly@50")
    (gap,) = text.find_gaps(create_speech(4.3, (0.3, 1.9)), frame_count=54)
    assert (gap.token_index, gap.start_s, gap.end_s) == (2, pytest.approx(2.32), pytest.approx(3.92))
    assert gap.find_cut_s(create_speech(4.3)) is None  # the word after it may be hallucinated
    assert gap.find_cut_s(create_speech(4.6)) == gap.end_s
    text.fill_gap(gap, parse_path("▁to@5"))
    assert text.build_caption(create_speech(4.3)).words[2].start_s == 12.72


@pytest.mark.parametrize(("duration_s", "expected_cut_s"), [(1.5, None), (2.0, pytest.approx(0.32))])
def test_open_segment_is_cut_once_its_last_gap_is_long(duration_s, expected_cut_s):
    speech = create_speech(duration_s)
    (gap,) = create_text("▁we@0").find_gaps(speech, frame_count=25)
    assert gap.find_cut_s(speech) == expected_cut_s


@pytest.mark.parametrize(
    ("path", "options", "expected"),
    [
        ("▁fly@5 ▁by@10@0.2 ▁the@11 .@11", {}, " fly"),
        ("▁fly@5 ▁by@10@0.6", {}, " fly by"),
        ("▁fly@2@0.2 ▁by@10", {}, " fly by"),
        ("▁fly@5 ▁by@10@0.2", {"committed_count": 2}, " fly by"),
        ("▁fly@5 ▁by@10@0.2", {"is_streaming": True}, " fly by"),
    ],
)
def test_only_an_improbable_ending_at_the_end_of_speech_is_removed(path, options, expected):
    text = create_text(path, **options)
    text.remove_hallucinated_ending(create_speech(2, (1, 2)))
    assert "".join(word.text for word in text.get_words()) == expected


@pytest.mark.parametrize(("lang", "expected"), [("de", ["▁да", "▁ναι"]), ("uk", ["▁ναι"]), ("el", ["▁да"])])
def test_other_scripts_than_latin_are_suppressed(lang, expected):
    assert [PIECES[token] for token in find_foreign_script_tokens(VOCABULARY, len(PIECES), lang)] == expected


def test_drift_is_a_run_of_words_in_another_language():
    detector = DriftDetector(EUROPEAN_LANGUAGES)
    french = " Nous avons donc parlé de Game of Thrones pendant toute la réunion."
    words = split_text(f"{french} And then we thought that it would be better to stop.{french}")
    assert not detector.has_drifted(split_text(french), 0, "fr")
    assert detector.has_drifted(words, 0, "fr")
    assert not detector.has_drifted(words, len(words) - 2, "fr")
    assert [detector.resembles_english([word], "de") for word in (" Yeah.", " Danke.")] == [True, False]
    assert not detector.resembles_english([], "de")
