"""The engine's Prometheus metrics. They contain no text and nothing about any single client."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest

from st.engine.scheduler import BatchReport
from st.events import Event, Segment, Text

_LAG_BUCKETS_S = (0.25, 0.5, 0.75, 1, 1.5, 2, 2.5, 3, 4, 6, 10, 20)
_QUEUE_BUCKETS_S = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10)
_BATCH_SIZE_BUCKETS = tuple(2**exponent for exponent in range(9))


class EngineMetrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()

        def create_histogram(
            name: str, description: str, buckets: Sequence[float], *labels: str
        ) -> Histogram:
            return Histogram(name, description, labels, buckets=buckets, registry=registry)

        self._audio_s = Counter("st_audio_seconds", "Audio processed", registry=registry)
        self._lag_s = create_histogram(
            "st_lag_seconds", "Time from a word's end to its commit", _LAG_BUCKETS_S
        )
        self._queue_s = create_histogram(
            "st_queue_seconds", "Time that a request waits for a batch", _QUEUE_BUCKETS_S, "part"
        )
        self._batch_size = create_histogram(
            "st_batch_size", "Requests in a batch", _BATCH_SIZE_BUCKETS, "part"
        )
        self._batch_s = Counter("st_batch_seconds", "Time spent on batches", ["part"], registry=registry)

    def record_audio(self, audio_s: float) -> None:
        self._audio_s.inc(audio_s)

    def record_word_lags(self, lags_s: Iterable[float]) -> None:
        for lag_s in lags_s:
            self._lag_s.observe(lag_s)

    def record_batch(self, report: BatchReport) -> None:
        """Record one of the scheduler's batches. Any thread may call this."""
        self._batch_size.labels(report.stage).observe(len(report.queue_times_s))
        self._batch_s.labels(report.stage).inc(report.duration_s)
        queue_histogram = self._queue_s.labels(report.stage)
        for queue_time_s in report.queue_times_s:
            queue_histogram.observe(queue_time_s)

    def render_text(self) -> bytes:
        """Return all metrics in the Prometheus text format."""
        return generate_latest(self._registry)


class WordLagTracker:
    """Computes the lag of each word of one session. Word times are known only when a segment closes."""

    def __init__(self) -> None:
        # By language: the open segment's text length after each commit, and the time of that commit.
        self._commits: defaultdict[str, list[tuple[int, float]]] = defaultdict(list)

    def add_event(self, event: Event, clock_s: float) -> list[float]:
        """Return the lag of each word that `event` closes. It was emitted at `clock_s` on the audio clock."""
        commits, lags_s = self._commits[event.lang], []
        if isinstance(event, Text) and event.committed:
            commits.append((len(event.committed) + (commits[-1][0] if commits else 0), clock_s))
        elif isinstance(event, Segment) and commits:
            word_start = 0
            for word in event.words:
                index = bisect_left(commits, (word_start + 1, 0), hi=len(commits) - 1)
                lags_s.append(max(0, commits[index][1] - word.end_s))
                word_start += len(word.text)
            commits.clear()
        return lags_s
