"""Admission control: decides whether the engine has capacity for another live session."""

import math
import time
from collections import deque
from statistics import median
from typing import Protocol

from streaming.errors import BusyError

_MAX_MEDIAN_LATENESS_S = 1.5  # above this, the engine is full regardless of its measured capacity
_IDLE_TIMEOUT_S = 60  # a session with no audio for this long adds no load
_LATENESS_WINDOW_S, _MAX_LATENESS_SAMPLES = 5, 256


class Workload(Protocol):
    def estimate_cost(self) -> float:
        """Return the current cost, in units of one live transcript."""


class AdmissionController:
    """Limits the sessions' total cost to `capacity` and their number to `max_streams`.

    A transcript costs 1 and a translation more. The first session is always admitted.
    """

    def __init__(self, capacity: float = math.inf, max_streams: float = math.inf) -> None:
        self.capacity, self._max_streams = capacity, max_streams
        self._last_audio_times_s: dict[Workload, float] = {}
        self._lateness_samples: deque[tuple[float, float]] = deque(maxlen=_MAX_LATENESS_SAMPLES)

    @property
    def session_count(self) -> int:
        return len(self._last_audio_times_s)

    @property
    def load(self) -> float:
        """The total cost of the sessions that are not idle."""
        cutoff_s = time.monotonic() - _IDLE_TIMEOUT_S
        audio_times_s = self._last_audio_times_s.items()
        return sum(session.estimate_cost() for session, time_s in audio_times_s if time_s > cutoff_s)

    def check_capacity(self, cost: float = 1) -> None:
        """Raise `BusyError` if a session of `cost` would not be admitted."""
        count = self.session_count
        if count and (
            count >= self._max_streams or self.load + cost > self.capacity or self._is_overloaded()
        ):
            streams = "1 stream" if count == 1 else f"{count} streams"
            raise BusyError(
                f"The server has {streams} and no capacity for this one: try again later"
                + (", or with fewer targets." if cost > 2 else ".")
            )

    def admit(self, session: Workload) -> None:
        """Count `session` until `release`, or raise `BusyError`."""
        self.check_capacity(session.estimate_cost())
        self._last_audio_times_s[session] = time.monotonic()

    def release(self, session: Workload) -> None:
        del self._last_audio_times_s[session]

    def record_audio(self, session: Workload) -> None:
        """Mark `session` as active, unless it was released during its update."""
        if session in self._last_audio_times_s:
            self._last_audio_times_s[session] = time.monotonic()

    def record_lateness(self, lateness_s: float) -> None:
        """Record that an update finished `lateness_s` after its deadline."""
        self._lateness_samples.append((time.monotonic(), lateness_s))

    def _is_overloaded(self) -> bool:
        cutoff_s = time.monotonic() - _LATENESS_WINDOW_S
        recent_s = [lateness_s for time_s, lateness_s in self._lateness_samples if time_s > cutoff_s]
        return self.capacity < math.inf and median(recent_s or [0]) > _MAX_MEDIAN_LATENESS_S
