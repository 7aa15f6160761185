"""Finds speech that a text omits. Whisper may skip a phrase or whole sentences, or stop early.

Omitted speech is voiced audio on which no token's cross-attention peaks. All times are in seconds from the
start of the segment.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from st.audio.segmenter import VAD_WINDOW_S, SpeechSegment
from st.decoding.policies.base import SECONDS_PER_WORD

_MIN_GAP_S = 0.5
_MAX_PAUSE_DISTANCE_S = 1  # from a word to a pause at which to cut instead
_MIN_COVERED_S = 1.0  # the least audio that a cut leaves with the text, so that every retry is shorter
_MIN_TOKENS_AFTER_GAP = 3  # fewer can be a verb that the source language puts last
# The speech after a corrected repetition that justifies a new segment, in an open and in a closed segment.
_OPEN_REMAINDER_S, _CLOSED_REMAINDER_S = 1.5, 0.4
REORDERING_WINDOW_TOKENS = 16  # a translation may start or end with words from the middle of its sentence


class AttentionPeak(NamedTuple):
    """The time at which one token's cross-attention is highest."""

    word_start: int  # the index of the first token of its word
    time_s: float


@dataclass(frozen=True)
class GapThresholds:
    """The voiced duration without an attention peak that counts as an omission."""

    edge_with_pause_s: float  # before or after the text, and separated from it by a pause
    edge_without_pause_s: float  # before or after the text, with no pause in between
    between_tokens_s: float  # from one attention peak to the next, which includes one word's duration


TRANSCRIPT_THRESHOLDS = GapThresholds(0.8, 1.5, 1.6)
_OPEN_TRANSCRIPT_THRESHOLDS = GapThresholds(1.2, 1.2, 1.6)
# A translation can cover words without attending to them, and an open segment's text may still grow.
LENIENT_THRESHOLDS = GapThresholds(3.0, 3.0, 3.0)


@dataclass(frozen=True)
class Coverage:
    """The part of a segment that a text covers. The defaults mean all of it."""

    start_s: float = 0.0  # where the text starts, if speech before it was skipped
    remainder_starts_s: tuple[float, ...] = ()  # the start of each span after the text to decode again
    token_count: int | None = None  # the number of tokens to keep, if the text must stop at a gap

    @property
    def is_complete(self) -> bool:
        return not (self.start_s or self.remainder_starts_s)

    def split_speech(
        self, speech: SpeechSegment
    ) -> tuple[list[SpeechSegment], SpeechSegment, list[SpeechSegment]]:
        """Split `speech` into the segments before the text, the one that it covers, and those after it."""
        after: list[SpeechSegment] = []
        for from_s in reversed(self.remainder_starts_s):
            speech, remainder = speech.split(from_s)
            after.insert(0, remainder)
        before, covered = speech.split(self.start_s)
        return [before] if self.start_s else [], covered, after


def compute_coverage(
    speech: SpeechSegment, peaks: Sequence[AttentionPeak], thresholds: GapThresholds, committed_count: int = 0
) -> Coverage:
    """Return the part of `speech` that a text with the attention `peaks` covers, up to its first gap.

    The first `committed_count` tokens are never cut off, and if there are any, no speech before them is
    reported.
    """
    if not peaks:
        return Coverage()
    reliable_peaks = peaks[1:] or peaks  # the first token always attends to the start of the audio
    first_peak_s = min(peak.time_s for peak in reliable_peaks[:REORDERING_WINDOW_TOKENS])
    start_s = 0.0 if committed_count else _find_text_start_s(speech, first_peak_s, thresholds)
    times_s = sorted(peak.time_s for peak in reliable_peaks)
    cumulative_voiced_s = np.cumsum(speech.voiced) * VAD_WINDOW_S
    voiced_before_peaks_s = np.interp(
        times_s, np.arange(len(cumulative_voiced_s)) * VAD_WINDOW_S, cumulative_voiced_s
    )
    for (last_s, next_s), skipped_s in zip(pairwise(times_s), np.diff(voiced_before_peaks_s), strict=True):
        if (
            skipped_s >= thresholds.between_tokens_s
            and (token_count := _count_tokens_before_gap(peaks, last_s)) >= committed_count
        ):
            if not token_count:
                start_s = _find_cut_before_word_s(speech, next_s)
            elif (gap_s := _find_gap_bounds_s(speech, last_s, next_s)) and start_s < gap_s[0]:
                # The gap becomes a segment of its own, in which the model cannot skip it again.
                return Coverage(start_s, gap_s, token_count)
    end_s = find_early_end_s(speech, peaks, thresholds)
    return Coverage(start_s, (end_s,) if end_s > start_s else ())


def find_transcript_skip_s(
    speech: SpeechSegment,
    peaks: Mapping[str, Sequence[AttentionPeak]],
    committed_counts: Mapping[str, int],
    source_lang: str,
) -> float | None:
    """Return where the transcript of an open segment resumes after skipping speech.

    `peaks` and `committed_counts` are keyed by output language. Return None if nothing was skipped, or if any
    output has committed text from beyond that time.
    """
    if source_lang not in peaks:
        return None
    coverage = compute_coverage(
        speech, peaks[source_lang], _OPEN_TRANSCRIPT_THRESHOLDS, committed_counts[source_lang]
    )
    skip_s = coverage.start_s or (coverage.remainder_starts_s[-1] if coverage.token_count else 0)
    return skip_s if skip_s > find_committed_end_s(peaks, committed_counts) else None


def find_committed_end_s(
    peaks: Mapping[str, Sequence[AttentionPeak]], committed_counts: Mapping[str, int]
) -> float:
    """Return the latest peak of a committed token in any language. A segment cannot be cut before it."""
    times_s = (
        peak.time_s for lang in peaks for peak in peaks[lang] if peak.word_start < committed_counts[lang]
    )
    return max(times_s, default=0)


def find_translation_gap_s(
    speech: SpeechSegment, peaks: Sequence[AttentionPeak], committed_count: int
) -> float | None:
    """Return where to cut an open segment whose translation skips speech after its committed tokens."""
    coverage = compute_coverage(speech, peaks, LENIENT_THRESHOLDS, committed_count)
    if not coverage.start_s and not coverage.token_count:
        return None
    later_count = sum(peak.time_s >= (coverage.start_s or coverage.remainder_starts_s[-1]) for peak in peaks)
    return (
        (coverage.start_s or coverage.remainder_starts_s[0]) if later_count >= _MIN_TOKENS_AFTER_GAP else None
    )


def find_remainder_s(speech: SpeechSegment, end_s: float | None, is_closed: bool) -> float | None:
    """Return `end_s`, where a text is known to end, if enough speech for another segment follows it."""
    min_voiced_s = _CLOSED_REMAINDER_S if is_closed else _OPEN_REMAINDER_S
    return end_s if end_s and speech.split(end_s)[1].voiced_s >= min_voiced_s else None


def find_stall_s(speech: SpeechSegment, outputs: Iterable[Sequence[AttentionPeak]]) -> float | None:
    """Return where the last of `outputs` ends, if all of them end while `speech` continues."""
    ends_s = [find_early_end_s(speech, peaks, LENIENT_THRESHOLDS) for peaks in outputs]
    return max(ends_s) if ends_s and all(ends_s) else None


def find_early_end_s(
    speech: SpeechSegment, peaks: Sequence[AttentionPeak], thresholds: GapThresholds
) -> float:
    """Return where the text with `peaks` ends if enough of `speech` follows it, or else 0."""
    last_s = max((peak.time_s for peak in peaks[-REORDERING_WINDOW_TOKENS:]), default=speech.duration_s)
    from_s = _find_cut_after_word_s(speech, last_s)
    min_voiced_s = (
        thresholds.edge_with_pause_s
        if from_s == speech.find_next_pause_s(from_s)
        else thresholds.edge_without_pause_s
    )
    return from_s if speech.split(from_s)[1].voiced_s >= min_voiced_s else 0


def _find_gap_bounds_s(speech: SpeechSegment, last_s: float, next_s: float) -> tuple[float, float] | None:
    """Return the start and end of the gap between the words that peak at `last_s` and `next_s`.

    The bounds lie in nearby pauses, unless that leaves less than `_MIN_GAP_S` of speech between them. Return
    None if the words' own boundaries also leave less.
    """
    in_pauses_s = _find_cut_after_word_s(speech, last_s), _find_cut_before_word_s(speech, next_s)
    for from_s, until_s in (in_pauses_s, (last_s + SECONDS_PER_WORD, _estimate_word_start_s(speech, next_s))):
        if speech.split(until_s)[0].split(from_s)[1].voiced_s >= _MIN_GAP_S:
            return from_s, until_s
    return None


def _find_text_start_s(speech: SpeechSegment, first_peak_s: float, thresholds: GapThresholds) -> float:
    """Return where the text starts if enough of `speech` precedes `first_peak_s`, or else 0."""
    in_pause_s, word_s = (
        _find_cut_before_word_s(speech, first_peak_s),
        _estimate_word_start_s(speech, first_peak_s),
    )
    for until_s in (in_pause_s, word_s):
        min_voiced_s = thresholds.edge_without_pause_s if until_s == word_s else thresholds.edge_with_pause_s
        if (
            speech.split(until_s)[0].voiced_s >= min_voiced_s
            and until_s <= speech.duration_s - _MIN_COVERED_S
        ):
            return until_s
    return 0


def _estimate_word_start_s(speech: SpeechSegment, peak_s: float) -> float:
    """Return the time that lies `SECONDS_PER_WORD` of voiced audio before `peak_s`."""
    voiced_s = np.flatnonzero(speech.split(peak_s)[0].voiced) * VAD_WINDOW_S
    return float(min(voiced_s[-round(SECONDS_PER_WORD / VAD_WINDOW_S) :], default=0))


def _find_cut_before_word_s(speech: SpeechSegment, peak_s: float) -> float:
    """Return a time in a pause shortly before the word that peaks at `peak_s`, or else the word's start."""
    pause_s = speech.find_last_pause_s(word_s := _estimate_word_start_s(speech, peak_s))
    return pause_s if pause_s >= word_s - _MAX_PAUSE_DISTANCE_S else word_s


def _find_cut_after_word_s(speech: SpeechSegment, peak_s: float) -> float:
    """Return a time in a pause shortly after the word that peaks at `peak_s`, or else the word's end."""
    pause_s = speech.find_next_pause_s(max(_MIN_COVERED_S, peak_s))
    return (
        pause_s
        if pause_s <= peak_s + _MAX_PAUSE_DISTANCE_S
        else max(_MIN_COVERED_S, peak_s + SECONDS_PER_WORD)
    )


def _count_tokens_before_gap(peaks: Sequence[AttentionPeak], gap_s: float) -> int:
    """Return the token index of the word boundary with the fewest peaks on the wrong side of `gap_s`."""
    balance = np.cumsum([0, 0, *(1 if peak.time_s <= gap_s else -1 for peak in peaks[1:])])
    word_starts = [
        index
        for index, peak in enumerate(peaks)
        if not index or peak.word_start != peaks[index - 1].word_start
    ]
    return peaks[max(word_starts, key=balance.__getitem__)].word_start
