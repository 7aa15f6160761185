"""Measures a server's memory and CPU usage while streams play."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psutil

from benchmarks.machine import CORE_COUNT

POLL_INTERVAL_S = 0.1


@dataclass
class Usage:
    peak_mb: int = 0  # resident
    cpu_percent: int = 0  # of all cores


@contextmanager
def monitor_usage(pid: int) -> Iterator[Usage]:
    """Yield a `Usage` that a thread updates from the process `pid` until the context exits."""
    process, usage, stop = psutil.Process(pid), Usage(), threading.Event()

    def get_cpu_s() -> float:
        times = process.cpu_times()
        return times.user + times.system

    def poll_usage() -> None:
        start_s, start_cpu_s = time.monotonic(), get_cpu_s()
        with suppress(psutil.NoSuchProcess):  # the streams report a server that dies
            while not stop.wait(POLL_INTERVAL_S):
                usage.peak_mb = max(usage.peak_mb, process.memory_info().rss >> 20)
                usage.cpu_percent = round(
                    100 * (get_cpu_s() - start_cpu_s) / (time.monotonic() - start_s) / CORE_COUNT
                )

    thread = threading.Thread(target=poll_usage)
    thread.start()
    try:
        yield usage
    finally:
        stop.set()
        thread.join()
