"""Feeds a live session from its audio buffer, as often as the scheduler has time for."""

import asyncio
import time
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NamedTuple

from st.audio.samples import SampleConverter, encode_pcm
from st.audio.segmenter import SpeechSegment
from st.engine.requests import Job
from st.errors import StError
from st.events import Event
from st.pipeline.session import Session
from st.pipeline.system import System
from streaming.runtime.admission import AdmissionController
from streaming.runtime.audio_buffer import AudioBuffer
from streaming.runtime.deadlines import DeadlineTracker
from streaming.runtime.messages import ClosedSegment, SessionOptions, SessionUpdate
from streaming.runtime.metrics import EngineMetrics, WordLagTracker

STALL_TIMEOUT_S = 2.0  # with no audio for this long, the open segment closes, so that its last words arrive
_MAX_FRAME_INTERVAL_S = 10
_MAX_UPDATE_AUDIO_S = 4


class _FeedResult(NamedTuple):
    events: list[Event]
    byte_count: int
    is_last: bool
    read_time_s: float  # when the audio was read from the buffer, by `time.monotonic`


class StreamDriver:
    """Runs the updates of `session`, one at a time, and reports them to `admission` and `metrics`."""

    def __init__(
        self,
        system: System,
        session: Session,
        options: SessionOptions,
        admission: AdmissionController,
        metrics: EngineMetrics,
    ) -> None:
        """Admit `session` until `close`, or raise `BusyError`."""
        self.optional_targets = options.optional_targets
        self._system, self._session, self._options = system, session, options
        self._admission, self._metrics, self._word_lags = admission, metrics, WordLagTracker()
        self._converter, self._bytes_per_s = SampleConverter(options.sample_rate), 2 * options.sample_rate
        self._buffer = AudioBuffer(self._bytes_per_s * _MAX_UPDATE_AUDIO_S)
        self._deadlines: DeadlineTracker | None = None  # starts with the first update
        self._frame_interval_s = 0.0  # a client that sends long frames is silent for that long between them
        self._processed_audio_s = self._read_time_s = 0.0
        self._has_fed_all_audio = False
        self._route_futures: dict[str, Future[Any]] = {}  # by target
        self._closed_segments: list[ClosedSegment] = []
        if options.report_closed_segments:
            session.on_segment_closed = self._record_closed_segment
        admission.admit(session)

    async def push_audio(self, offset: int, audio: bytes) -> bool:
        """Buffer `audio`, which starts at byte `offset`. Return False if the audio has already ended."""
        self._frame_interval_s = min(len(audio) / self._bytes_per_s, _MAX_FRAME_INTERVAL_S)
        return await self._buffer.put(offset, audio)

    def end_audio(self, truncate: bool) -> None:
        self._buffer.end(truncate)

    def close(self) -> None:
        self._buffer.end()
        self._admission.release(self._session)
        self._session.on_segment_closed = lambda *_: None  # a reference cycle would keep the models loaded
        self._session.close()

    async def run_update(self) -> SessionUpdate:
        """Process the next audio. After the last, collect the translations that are still outstanding."""
        self._apply_optional_targets()
        if self._has_fed_all_audio:
            events = await asyncio.wrap_future(self._system.submit(self._session.drain_translations()))
        else:
            events = await self._process_audio()
        clock_s = self._processed_audio_s + time.monotonic() - self._read_time_s
        for event in events:
            self._metrics.record_word_lags(self._word_lags.add_event(event, clock_s))
        closed_segments, self._closed_segments = tuple(self._closed_segments), []
        is_finished = self._has_fed_all_audio and self._session.is_drained
        return SessionUpdate(
            tuple(events),
            closed_segments,
            self._processed_audio_s,
            clock_s,
            ("truncated" if self._buffer.is_truncated else "ended") if is_finished else None,
        )

    async def _process_audio(self) -> list[Event]:
        """Wait for audio or a stall, and run one `_feed_session` job under the audio's deadline."""
        deadlines = self._deadlines = self._deadlines or DeadlineTracker(time.monotonic())
        with suppress(TimeoutError):
            async with asyncio.timeout(STALL_TIMEOUT_S + self._frame_interval_s):
                await self._buffer.wait_for_audio()
        submit_time_s = time.monotonic()
        deadline_s = deadlines.compute_deadline(
            self._buffer.next_chunk_size / self._bytes_per_s, submit_time_s
        )
        result = await asyncio.wrap_future(self._system.submit(self._feed_session(), deadline_s))

        self._buffer.consume(result.byte_count)
        audio_s = result.byte_count / self._bytes_per_s
        deadlines.record_consumed(audio_s, result.read_time_s)
        self._processed_audio_s += audio_s
        self._read_time_s, self._has_fed_all_audio = result.read_time_s, result.is_last

        self._metrics.record_audio(audio_s)
        if audio_s:
            self._admission.record_audio(self._session)
        # An update is late only from the time when its audio was both due and buffered.
        if result.events and (lateness_s := time.monotonic() - max(deadline_s, submit_time_s)) > 0:
            self._admission.record_lateness(lateness_s)
        return result.events

    def _feed_session(self) -> Job[_FeedResult]:
        """Read the buffer only when the scheduler starts this job, so that queueing adds no lag."""
        (audio, is_last), read_time_s = self._buffer.peek_chunk(), time.monotonic()
        is_stalled = not audio and (self._options.flush_mid_word or self._session.is_in_pause)
        events = yield from self._session.feed(self._converter.convert(audio), flush=is_last or is_stalled)
        return _FeedResult(events, len(audio), is_last, read_time_s)

    def _apply_optional_targets(self) -> None:
        """Retarget the session to the optional targets that have a route, and start resolving the others."""
        if not (source := self._options.source):
            return
        router, targets = self._session.router, list(self._options.targets)
        for target in self.optional_targets:
            route = router.get_cached_route(source, target)
            if route is None:
                if target not in self._route_futures or self._route_futures[target].done():
                    self._route_futures[target] = self._system.submit(router.resolve_route(source, target))
            elif not isinstance(route, StError) and target not in targets:
                targets.append(target)
        if targets != list(self._session.targets):
            self._session.retarget(targets)

    def _record_closed_segment(self, index: int, speech: SpeechSegment) -> None:
        targets, audio = tuple(self._session.targets), encode_pcm(speech.samples)
        self._closed_segments.append(ClosedSegment(index, speech.start_s, speech.duration_s, targets, audio))
