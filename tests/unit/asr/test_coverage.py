"""Finding speech that no token attends to."""

from itertools import starmap

import numpy as np
import pytest

from st.asr.coverage import (
    LENIENT_THRESHOLDS,
    TRANSCRIPT_THRESHOLDS,
    AttentionPeak,
    Coverage,
    compute_coverage,
    find_early_end_s,
    find_translation_gap_s,
)
from st.audio.segmenter import SpeechSegment
from tests.support.recordings import RATE, make_silence

CONTINUOUS_SPEECH = SpeechSegment(0, make_silence(8), np.ones(250, bool))


def create_peaks(times_s):
    """Return the attention peaks of one-token words at `times_s`."""
    return list(starmap(AttentionPeak, enumerate(times_s)))


@pytest.mark.parametrize(
    ("peaks_s", "committed_count", "expected"),
    [
        ([0, 1, 2, 3, 4, 5, 6, 7], 0, Coverage()),
        ([0, 1, 2, 6, 7], 0, Coverage(0, (2.3, 5.728), 3)),
        ([0, 1, 7, 2, 2, 6, 7], 0, Coverage(0, (2.3, 5.728), 5)),  # one peak is an outlier
        ([0, 1, 2, 6, 7], 4, Coverage()),  # text after the gap is already committed
        ([0, 4, 5, 6, 7], 0, Coverage(3.712)),
        ([0, 4, 5, 6, 7], 1, Coverage()),
        ([0, 1, 2, 3], 0, Coverage(0, (3.3,))),
    ],
)
def test_speech_without_attention_is_found(peaks_s, committed_count, expected):
    coverage = compute_coverage(
        CONTINUOUS_SPEECH, create_peaks(peaks_s), TRANSCRIPT_THRESHOLDS, committed_count
    )
    assert coverage.token_count == expected.token_count
    assert coverage.start_s == pytest.approx(expected.start_s, abs=0.05)
    assert coverage.remainder_starts_s == pytest.approx(expected.remainder_starts_s, abs=0.05)
    before, covered, after = coverage.split_speech(CONTINUOUS_SPEECH)
    assert sum(len(part.samples) for part in [*before, covered, *after]) == 8 * RATE


def test_gap_is_not_shrunk_to_a_pause_in_its_middle():
    is_voiced = (np.arange(250) < 119) | (np.arange(250) > 134)  # silent from 3.8 to 4.3 s
    peaks = create_peaks([0, 1, 2, 3, 5.3, 6.3, 7.3])
    coverage = compute_coverage(SpeechSegment(0, make_silence(8), is_voiced), peaks, TRANSCRIPT_THRESHOLDS)
    assert coverage.remainder_starts_s == pytest.approx((3.3, 5), abs=0.05)


def test_translation_may_end_earlier_than_a_transcript():
    assert find_early_end_s(CONTINUOUS_SPEECH, create_peaks([6]), TRANSCRIPT_THRESHOLDS) == pytest.approx(6.3)
    assert find_early_end_s(CONTINUOUS_SPEECH, create_peaks([6]), LENIENT_THRESHOLDS) == 0


@pytest.mark.parametrize(
    ("peaks_s", "committed_count", "expected_s"),
    [
        ([0, 1, 2, 3, 4, 5, 6], 2, None),
        ([0, 1, 2, 6, 6.5, 7], 2, 2.3),
        ([0, 1, 2, 7], 2, None),  # a single word, such as a German verb, may come from further on
        ([0, 5, 6, 7], 0, 4.7),
    ],
)
def test_gap_in_an_open_translation_is_found(peaks_s, committed_count, expected_s):
    gap_s = find_translation_gap_s(CONTINUOUS_SPEECH, create_peaks(peaks_s), committed_count)
    assert gap_s == pytest.approx(expected_s, abs=0.05)
