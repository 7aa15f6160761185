"""The decoding state that a live segment inherits from the segments before it."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

_RECENT_TOKEN_COUNT, _MIN_TOKEN_COUNT = 24, 4
UNCLEAR_SPEECH_LOG_PROB = -0.45  # the mean for a token. Clear speech has about -0.15.


@dataclass(frozen=True)
class DecodingContext:
    starts_sentence: bool = False  # whether the previous segment ended its sentence
    log_probs: tuple[float, ...] = ()  # of the latest tokens of the earlier transcripts

    def get_recent_log_probs(self, segment_log_probs: Sequence[float]) -> tuple[float, ...]:
        """Return the latest log-probabilities, given those of the current segment's transcript."""
        return (*self.log_probs, *segment_log_probs)[-_RECENT_TOKEN_COUNT:]

    def is_speech_unclear(self, segment_log_probs: Sequence[float]) -> bool:
        """Return whether the recent tokens have low confidence, as they do in noise."""
        recent = self.get_recent_log_probs(segment_log_probs)
        return len(recent) >= _MIN_TOKEN_COUNT and fmean(recent) < UNCLEAR_SPEECH_LOG_PROB
