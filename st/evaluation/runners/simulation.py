"""Feeds audio to live sessions on a simulated clock, many at once and as fast as the engine allows."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

from st.audio.samples import NO_SAMPLES, SAMPLE_RATE, AudioSource, Samples
from st.engine.requests import Job
from st.evaluation.metrics.output import SystemOutput, TextUpdate, build_live_output
from st.evaluation.runners.compute_time import ComputeTimeModel, Workload
from st.events import Event, Skipped, Text
from st.pipeline.session import Session
from st.pipeline.system import System

_FRAME_SAMPLES = SAMPLE_RATE // 10  # as a live client sends them
_READ_BLOCK_S = 10
_STREAMS_PER_THREAD, _STREAMS_ON_GPU = 16, 64
_BATCHED_UPDATES_PER_ROUND, _TIMED_UPDATES_PER_ROUND = 12, 3
_MIN_TIMED_UPDATES = 30  # before the first batch


@dataclass(frozen=True)
class _Update:
    """One step of a session that did model work or produced events."""

    processed_audio_s: float
    workload: Workload
    events: list[Event]


class TimedEvent(NamedTuple):
    """An event, with the time of its emission without and with compute time."""

    event: Event
    processed_audio_s: float
    elapsed_s: float


class SimulatedStream:
    """One input in one session. Its text depends only on the audio, never on the machine's speed."""

    def __init__(self, session: Session, audio: AudioSource) -> None:
        self.updates: list[_Update] = []
        self.processed_audio_s = 0.0
        self._langs = session.targets
        # Released at the end of the audio, which frees the session's caches.
        self._active_state: tuple[Session, Iterator[Samples]] | None = session, _read_frames(audio)

    @property
    def has_ended(self) -> bool:
        return self._active_state is None

    def run_updates(self, update_count: int, is_timed: bool) -> Job[None]:
        """Feed frames until `update_count` more updates have happened, or the audio ends.

        Set `is_timed` only if nothing else is running. Raises `StError` if the session skips any speech.
        """
        final_count = len(self.updates) + update_count
        while self._active_state and len(self.updates) < final_count:
            session, frames = self._active_state
            frame, workload = next(frames, NO_SAMPLES), Workload()
            if not len(frame):
                self._active_state = None
            self.processed_audio_s += len(frame) / SAMPLE_RATE
            start_s = time.perf_counter()
            events = yield from workload.record_requests(session.feed_and_drain(frame, flush=not len(frame)))
            if is_timed:
                workload.measured_s = time.perf_counter() - start_s - workload.blocked_s
            if skipped := next((event for event in events if isinstance(event, Skipped)), None):
                raise skipped.build_error()
            if workload.counts or events:
                self.updates.append(_Update(self.processed_audio_s, workload, events))

    def generate_timed_events(self, time_model: ComputeTimeModel) -> Iterator[TimedEvent]:
        """Yield each event with its times.

        An update starts once its audio has arrived and the previous update has ended, so a backlog counts.
        """
        elapsed_s = 0.0
        for update in self.updates:
            start_s = max(elapsed_s, update.processed_audio_s)
            elapsed_s = start_s + time_model.estimate_duration_s(update.workload)
            yield from (TimedEvent(event, update.processed_audio_s, elapsed_s) for event in update.events)

    def build_output(self, time_model: ComputeTimeModel) -> SystemOutput:
        """Return the timed text in the session's first language, and the transcript if it has a second."""
        target, *transcript_langs = self._langs
        updates = [
            TextUpdate(event, round(1000 * audio_s, 1), round(1000 * elapsed_s, 1))
            for event, audio_s, elapsed_s in self.generate_timed_events(time_model)
            if isinstance(event, Text)
        ]
        target_updates = [update for update in updates if update.event.lang == target]
        transcript = "".join(update.event.committed for update in updates if update.event.lang != target)
        output = build_live_output(target_updates, target, round(1000 * self.processed_audio_s, 1))
        return replace(output, transcript=transcript.strip() if transcript_langs else None)


def simulate_streams(
    system: System, streams: Iterable[SimulatedStream], on_progress: Callable[[float], None]
) -> ComputeTimeModel:
    """Run `streams` to their end, and return the fitted time model. `on_progress` gets seconds of audio.

    In each round, one stream runs a few timed updates alone, and then all run some updates as a batch.
    """
    max_concurrency, timed_count = _get_max_concurrency(system), 0
    waiting, active, ended = iter(streams), list[SimulatedStream](), list[SimulatedStream]()
    while active := [*active, *islice(waiting, max_concurrency - len(active))]:
        previous_audio_s = sum(stream.processed_audio_s for stream in active)
        previous_update_count = len(active[0].updates)
        system.submit(active[0].run_updates(_TIMED_UPDATES_PER_ROUND, is_timed=True)).result()
        timed_count += len(active[0].updates) - previous_update_count
        if timed_count >= _MIN_TIMED_UPDATES and len(active) > 1:
            system.scheduler.submit(_run_batched_updates(active)).result()
        on_progress(sum(stream.processed_audio_s for stream in active) - previous_audio_s)
        ended += [stream for stream in active if stream.has_ended]
        active = [stream for stream in [*active[1:], active[0]] if not stream.has_ended]
    return ComputeTimeModel([update.workload for stream in ended for update in stream.updates])


def _get_max_concurrency(system: System) -> int:
    """Return how many streams to run at once."""
    if system.translators.is_asynchronous:  # streams would queue for it, and that wait would count as lag
        return 1
    if system.hardware.device == "cuda":
        return _STREAMS_ON_GPU
    return _STREAMS_PER_THREAD * system.hardware.worker_threads


def _run_batched_updates(streams: Sequence[SimulatedStream]) -> Job[None]:
    yield [stream.run_updates(_BATCHED_UPDATES_PER_ROUND, is_timed=False) for stream in streams]


def _read_frames(audio: AudioSource) -> Iterator[Samples]:
    for block in audio.blocks(_READ_BLOCK_S):
        yield from (block[start : start + _FRAME_SAMPLES] for start in range(0, len(block), _FRAME_SAMPLES))
