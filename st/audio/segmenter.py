"""Splits an audio stream into speech segments that fit Whisper's 30 s input."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from st.audio.samples import NO_SAMPLES, SAMPLE_RATE, Samples
from st.audio.vad import VAD_WINDOW_SIZE

VAD_WINDOW_S = VAD_WINDOW_SIZE / SAMPLE_RATE


def _count_windows(seconds: float) -> int:
    """Return the number of VAD windows that is closest to `seconds`."""
    return round(seconds / VAD_WINDOW_S)


_ONSET_PROBABILITY, _OFFSET_PROBABILITY = 0.5, 0.35  # the VAD thresholds that start and end speech
_LEADING_WINDOWS, _TRAILING_WINDOWS = _count_windows(0.3), _count_windows(0.2)  # padding around speech
_MIN_SPEECH_WINDOWS = _count_windows(0.13)  # anything shorter is a click
# Speech without a pause is cut at the quietest point between these lengths, in windows.
_MIN_FORCED_CUT, _MAX_FORCED_CUT = _count_windows(26), _count_windows(28)


# Maps a segment length to the pause that closes a segment of at least that length, both in seconds.
# Models decode partial sentences badly, so a short segment requires a long pause.
PauseThresholds = Mapping[float, float]
UTTERANCE_PAUSES: PauseThresholds = {0: 1.0, 6: 0.4, 20: 0}
SENTENCE_PAUSES: PauseThresholds = {0: 2.0, 8: 1.0, 14: 0.5, 20: 0.2, 24: 0}
PASSAGE_PAUSES: PauseThresholds = {0: 3.0, 12: 1.0, 18: 0.3, 24: 0}


def build_pause_thresholds(max_clip_s: float) -> PauseThresholds:
    """Return the thresholds for a model that was trained on single sentences of up to `max_clip_s`."""
    return {0: 1.0, min(max_clip_s, 20) * 0.6: 0.4, min(max_clip_s, 20): 0}


@dataclass(frozen=True)
class SpeechSegment:
    """Audio that starts `start_s` into its stream. The times in its methods are relative to its start."""

    start_s: float
    samples: Samples
    voiced: np.ndarray  # whether each VAD window is speech
    peak_probability: float = 1.0  # the highest probability of speech in any window

    @property
    def duration_s(self) -> float:
        return len(self.samples) / SAMPLE_RATE

    @property
    def voiced_s(self) -> float:
        return int(self.voiced.sum()) * VAD_WINDOW_S

    def is_voiced_at(self, time_s: float) -> bool:
        return bool(self.voiced[min(int(time_s / VAD_WINDOW_S), len(self.voiced) - 1)])

    def find_last_pause_s(self, before_s: float) -> float:
        """Return a time near the end of the last pause before `before_s`, or 0 if there is none."""
        pauses = np.flatnonzero(~self.voiced[: _count_windows(before_s)])
        return int(pauses[pauses >= pauses[-1] - _TRAILING_WINDOWS][0]) * VAD_WINDOW_S if len(pauses) else 0

    def find_next_pause_s(self, after_s: float) -> float:
        """Return the start of the first pause from `after_s` on, or else the end of the segment."""
        index = _count_windows(after_s)
        return (index + int(np.append(self.voiced[index:], False).argmin())) * VAD_WINDOW_S

    def split(self, at_s: float) -> tuple[SpeechSegment, SpeechSegment]:
        """Return the parts before and after the window boundary that is closest to `at_s`."""
        index = _count_windows(at_s)
        before = replace(self, samples=self.samples[: index * VAD_WINDOW_SIZE], voiced=self.voiced[:index])
        return before, SpeechSegment(
            self.start_s + index * VAD_WINDOW_S,
            self.samples[index * VAD_WINDOW_SIZE :],
            self.voiced[index:],
            self.peak_probability,
        )


class Segmenter:
    """Splits one stream at its pauses. The boundaries do not depend on the sizes of the pushed chunks.

    `detector` returns the speech probability of each window that a chunk completes. Positions are window
    indices from the start of the stream.
    """

    def __init__(self, detector: Callable[[Samples], list[float]], pauses: PauseThresholds) -> None:
        self._detector, self.pauses = detector, pauses
        self._samples = NO_SAMPLES
        self._probabilities: list[float] = []  # each window's probability of speech, or 0 in a pause
        self._buffer_start = 0  # the position of the first window in both buffers
        self._previous_end = 0  # the end of the last closed segment
        self._segment_start: int | None = None  # None if no segment is open
        self._speech_end = 0  # the position after the last voiced window

    @property
    def _position(self) -> int:
        return self._buffer_start + len(self._probabilities)

    @property
    def is_in_pause(self) -> bool:
        return self._position - self._speech_end >= _TRAILING_WINDOWS

    def push(self, samples: Samples) -> list[SpeechSegment]:
        """Append `samples` to the stream, and return the segments that they close."""
        self._samples = np.concatenate([self._samples, samples])
        closed = [
            speech for probability in self._detector(samples) if (speech := self._process_window(probability))
        ]
        keep_from = (
            max(self._buffer_start, self._position - _LEADING_WINDOWS)
            if self._segment_start is None
            else self._segment_start
        )
        self._samples = self._samples[(keep_from - self._buffer_start) * VAD_WINDOW_SIZE :]
        del self._probabilities[: keep_from - self._buffer_start]
        self._buffer_start = keep_from
        return closed

    def flush(self) -> list[SpeechSegment]:
        """Close and return the open segment, if there is one. More audio may be pushed afterwards."""
        speech = self._close_segment(min(self._speech_end + _TRAILING_WINDOWS, self._position))
        return [speech] if speech else []

    def discard_prefix(self, seconds: float) -> None:
        """Remove the first `seconds` of the open segment, which the caller has closed itself."""
        assert self._segment_start is not None
        self._segment_start = self._previous_end = self._segment_start + _count_windows(seconds)

    def get_open_segment(self) -> SpeechSegment | None:
        """Return the open segment so far, without audio that a forced cut could move to the next segment."""
        if self._segment_start is None:
            return None
        return self._build_segment(
            self._segment_start, min(self._position, self._segment_start + _MIN_FORCED_CUT)
        )

    def _process_window(self, probability: float) -> SpeechSegment | None:
        """Advance by one window with the speech `probability`, and return the segment that this closes."""
        is_speaking = self._segment_start is not None and self._speech_end == self._position
        is_voiced = probability >= (_OFFSET_PROBABILITY if is_speaking else _ONSET_PROBABILITY)
        self._probabilities.append(probability if is_voiced else 0)
        if is_voiced:
            self._speech_end = self._position
            if self._segment_start is None:
                self._segment_start = max(self._position - 1 - _LEADING_WINDOWS, self._previous_end)
        if self._segment_start is None:
            return None
        closing_pause = self._get_closing_pause(self._speech_end - self._segment_start)
        if self._position - self._speech_end >= closing_pause:
            return self._close_segment(min(self._speech_end + _TRAILING_WINDOWS, self._position))
        if self._position - self._segment_start >= _MAX_FORCED_CUT:
            cut = self._find_quietest_position(self._segment_start + _MIN_FORCED_CUT, self._position)
            speech = self._close_segment(cut)
            self._segment_start = cut
            return speech
        return None

    def _get_closing_pause(self, length: int) -> int:
        """Return the length of the pause that closes a segment of `length`, both in windows."""
        pause_s = min(pause_s for from_s, pause_s in self.pauses.items() if length >= _count_windows(from_s))
        return max(1, _count_windows(pause_s))

    def _find_quietest_position(self, start: int, end: int) -> int:
        """Return the middle of the four quietest consecutive windows from `start` to `end`.

        Four windows are longer than the closure of a stop consonant.
        """
        audio = self._samples[
            (start - self._buffer_start) * VAD_WINDOW_SIZE : (end - self._buffer_start) * VAD_WINDOW_SIZE
        ]
        energy = np.square(audio).reshape(-1, VAD_WINDOW_SIZE).sum(1)
        return start + int(np.convolve(energy, np.ones(4), "valid").argmin()) + 2

    def _close_segment(self, end: int) -> SpeechSegment | None:
        """End the open segment at position `end`, and return it unless it has too little speech."""
        start, self._segment_start = self._segment_start, None
        speech = None if start is None else self._build_segment(start, end)
        if speech:
            self._previous_end = end
        return speech

    def _build_segment(self, start: int, end: int) -> SpeechSegment | None:
        """Return the segment from position `start` to `end`, or None if it has too little speech."""
        first, last = start - self._buffer_start, end - self._buffer_start
        voiced = np.array(self._probabilities[first:last], bool)
        if voiced.sum() < _MIN_SPEECH_WINDOWS:
            return None
        return SpeechSegment(
            start * VAD_WINDOW_S,
            self._samples[first * VAD_WINDOW_SIZE : last * VAD_WINDOW_SIZE],
            voiced,
            max(self._probabilities[first:last]),
        )
