"""Divides the time during which any of several threads is busy among their tasks."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass
class BusyInterval:
    seconds: float = 0  # set when the interval ends


class BusyTimer:
    """An interval is charged the busy time since the previous one ended, so overlaps count only once."""

    def __init__(self, clock: Callable[[], float] = time.perf_counter) -> None:
        self._clock, self._lock = clock, threading.Lock()
        self._active_count, self._uncharged_since_s = 0, 0.0

    @contextmanager
    def measure_interval(self) -> Iterator[BusyInterval]:
        """Count the block as busy. Once it exits, the yielded interval has its share of the time."""
        with self._lock:
            if not self._active_count:
                self._uncharged_since_s = self._clock()
            self._active_count += 1
        interval = BusyInterval()
        try:
            yield interval
        finally:
            with self._lock:
                self._active_count, now_s = self._active_count - 1, self._clock()
                interval.seconds, self._uncharged_since_s = now_s - self._uncharged_since_s, now_s
