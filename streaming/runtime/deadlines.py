"""Computes the scheduling deadlines of a live session's updates."""

_CATCH_UP_RATE = 1.1  # times real time, so that the lead from a burst after a network stall soon decays
_MAX_LAG_S, _MAX_LEAD_S = 8, 16


class DeadlineTracker:
    """Audio is due when it would have been spoken, so a client that is ahead gets only idle capacity.

    The *lead* is how far the client's audio is ahead of real time. All times are on one monotonic clock.
    """

    def __init__(self, now_s: float) -> None:
        self._last_consumed_time_s, self._lead_s = now_s, 0.0

    def compute_deadline(self, buffered_audio_s: float, now_s: float) -> float:
        """Return the deadline of an update over `buffered_audio_s` seconds of unprocessed audio."""
        return now_s - buffered_audio_s + max(0, self._compute_lead(buffered_audio_s, now_s))

    def record_consumed(self, audio_s: float, now_s: float) -> None:
        """Record that an update read `audio_s` seconds of audio at `now_s`."""
        self._lead_s, self._last_consumed_time_s = self._compute_lead(audio_s, now_s), now_s

    def _compute_lead(self, new_audio_s: float, now_s: float) -> float:
        lead_s = self._lead_s + new_audio_s - _CATCH_UP_RATE * (now_s - self._last_consumed_time_s)
        return min(max(lead_s, -_MAX_LAG_S), _MAX_LEAD_S)
