"""A text repeats a phrase as often as the speech does."""

import numpy as np
import pytest
from scipy.signal import resample

from st.asr.repetition import RepetitionCorrector
from st.audio.repeats import RepeatMatcher
from st.audio.samples import Clip
from st.audio.segmenter import SpeechSegment
from st.audio.vad import VAD_WINDOW_SIZE, VoiceDetector
from st.decoding.hypothesis import Hypothesis
from st.decoding.policies.base import SourceTimeline
from st.text.tokenizers.vocabulary import Vocabulary
from st.text.words import decode_text
from tests.support.recordings import RATE, join_committed_text, make_silence, normalize_words, split_chunks

PIECES = [",", ".", "▁Library", "▁library", "▁it", "▁is", "▁on", "▁the", "▁door", "▁and", "▁he", "▁left"]
VOCABULARY = Vocabulary.from_sentencepiece({piece: index for index, piece in enumerate(PIECES)})
FRAME_S = 0.02


@pytest.fixture(scope="module")
def word_samples(base, english):
    """Return the audio of the word "library" in the English recording."""
    segments = base.translate(Clip(english), "en", "en").segments
    (word,) = (
        word for segment in segments for word in segment.words if normalize_words(word.text) == "library"
    )
    return english[round(word.start_s * RATE) : round(word.end_s * RATE)]


def repeat_with_variation(samples, count):
    """Vary the speed, pitch, loudness and following pause of each of `count` copies."""
    generator = np.random.default_rng(0)
    parts = []
    for _ in range(count):
        copy = resample(samples, round(len(samples) * generator.uniform(0.95, 1.05)))
        parts += [copy * generator.uniform(0.6, 1), make_silence(generator.uniform(0.05, 0.3))]
    return np.concatenate(parts, dtype=np.float32)


def correct_text(samples, text, peaks_s, committed_count=0):
    """Return the corrected `text`, whose tokens attend to `peaks_s`, and the `end_s` of the correction."""
    tokens = tuple(PIECES.index(piece if piece in ",." else f"▁{piece}") for piece in text.split())
    times_s = np.arange(0, len(samples) / RATE, FRAME_S)
    alignment = tuple(np.eye(1, len(times_s), round(peak_s / FRAME_S))[0] for peak_s in peaks_s)
    assert len(alignment) == len(tokens)
    speech = SpeechSegment(0, samples, np.ones(len(samples) // VAD_WINDOW_SIZE, bool))
    corrector = RepetitionCorrector(speech, SourceTimeline(times_s, speech.duration_s), VOCABULARY)
    correction = corrector.correct(Hypothesis(tokens, (-0.1,) * len(tokens), alignment), committed_count)
    assert correction.hypothesis.tokens[:committed_count] == tokens[:committed_count]
    return decode_text(VOCABULARY, correction.hypothesis.tokens).strip(), correction.end_s


@pytest.mark.parametrize("count", [4, 12, 30])
def test_matcher_counts_occurrences_between_other_speech(count, word_samples, english):
    samples = np.concatenate(
        [english[: 2 * RATE], repeat_with_variation(word_samples, count), english[:RATE]]
    )
    assert len(RepeatMatcher(samples).find_occurrences(2, 0.3, 0, 60)) == count


def test_matcher_finds_no_series_in_ordinary_speech(english):
    matcher = RepeatMatcher(english)
    counts = [len(matcher.find_occurrences(start_s, 0.3, 0, 60)) for start_s in np.arange(0, 11, 0.2)]
    assert max(counts) < 4


def test_matcher_accepts_silence():
    assert RepeatMatcher(make_silence(3)).find_occurrences(0, 0.3, 0, 3) == []


@pytest.mark.parametrize("written_count", [2, 9, 40])
def test_copy_count_follows_the_audio(written_count, word_samples):
    samples = repeat_with_variation(word_samples, 9)
    text = "Library " + ", library " * (written_count - 1) + "."
    corrected, end_s = correct_text(samples, text, [0.15] * (2 * written_count))
    assert corrected == "Library" + ", library" * 8 + "."
    assert end_s == pytest.approx(len(samples) / RATE, abs=0.4)


def test_phrase_that_is_written_once_is_counted(word_samples):
    corrected, _ = correct_text(repeat_with_variation(word_samples, 9), "Library .", [0.15, 0.5])
    assert corrected == " ".join(["Library."] * 9)


def test_short_text_for_speech_with_no_repetition_is_kept(english):
    assert correct_text(english, "Library .", [0.15, 0.5]) == ("Library.", None)


def test_committed_copies_are_kept(word_samples):
    samples = repeat_with_variation(word_samples, 5)
    corrected, _ = correct_text(samples, "library " * 10, [0.15] * 10, committed_count=7)
    assert corrected.split() == ["library"] * 7


LOOP_TEXT = "it is on the door , it is on the door"
FIRST_PEAKS_S = [0.2, 0.4, 0.6, 0.8, 1.0, 1.1]


@pytest.mark.parametrize(
    ("text", "later_peaks_s", "expected_text", "expected_end_s"),
    [
        (LOOP_TEXT, [0.2, 0.4, 0.6, 0.8, 1.0], "it is on the door,", 1.3),
        (LOOP_TEXT, [5.0, 5.0, 0.6, 5.0, 5.0], "it is on the door,", 1.3),  # one attention sink
        (LOOP_TEXT + " and he left .", [0.2] * 5 + [2, 3, 4, 4], "it is on the door and he left.", None),
        (LOOP_TEXT, [2.0, 2.2, 2.4, 2.6, 2.8], "it is on the door, it is on the door", None),
    ],
)
def test_copy_that_attends_to_no_new_speech_is_removed(
    text, later_peaks_s, expected_text, expected_end_s, english
):
    corrected, end_s = correct_text(english, text, FIRST_PEAKS_S + later_peaks_s)
    assert (corrected, end_s) == (expected_text, pytest.approx(expected_end_s))


def test_start_of_a_long_copy_is_removed_before_it_is_complete(english):
    text = "it is on the door and he left . it is on the door"
    corrected, _ = correct_text(english, text, [*FIRST_PEAKS_S, 1.4, 1.6, 1.7, *FIRST_PEAKS_S[:5]])
    assert corrected == "it is on the door and he left."


def test_doubled_word_is_kept(english):
    assert correct_text(english, "it it is", [0.2, 0.2, 0.6]) == ("it it is", None)


def test_voice_detector_does_not_adapt_to_a_repeated_word(word_samples):
    syllable = np.concatenate([word_samples[: round(0.25 * RATE)], make_silence(0.15)])
    samples = np.tile(syllable, 40)
    probabilities = VoiceDetector()(samples)
    assert all(max(part) > 0.5 for part in np.array_split(probabilities, 30))
    detector = VoiceDetector()
    assert [
        probability for chunk in split_chunks(samples) for probability in detector(chunk)
    ] == pytest.approx(probabilities, abs=1e-4)


@pytest.mark.parametrize("is_live", [True, False])
def test_repeated_word_is_counted_and_the_next_sentence_is_kept(is_live, base, word_samples, english):
    samples = np.concatenate([repeat_with_variation(word_samples, 18), english[: round(2.9 * RATE)]])
    if is_live:
        text = join_committed_text(list(base.stream(split_chunks(samples, 0.5), "en", "en")), "en")
    else:
        text = base.translate(Clip(samples), "en", "en").text
    assert normalize_words(text).split().count("library") == pytest.approx(18, abs=1)
    assert normalize_words(text).endswith("good morning and welcome to the meeting")
