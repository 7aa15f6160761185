"""One microphone in a room. It outlives its connections, so that a new one resumes at the same byte."""

import asyncio
import math
import secrets
import time
from collections.abc import Callable, Mapping, Sequence

from pydantic import BaseModel, Field

from st.audio.samples import SAMPLE_RATE
from st.errors import StError
from st.events import Event, Segment, Text
from st.text.timing import shift_words
from streaming.protocol import SampleRate
from streaming.rooms.backfill import BackfillTranslator
from streaming.rooms.line import Line
from streaming.rooms.room import Room
from streaming.runtime.engine_client import SessionHandle
from streaming.runtime.messages import ClosedSegment, RouteInfo, SessionUpdate

INACTIVITY_TIMEOUT_S = 120  # with no audio for this long, a speaker leaves the room
_FIRST_TEXT_DELAY_S = 1.0  # from the start of a line to its first event, as an estimate


class SpeakerInfo(BaseModel):
    """The fields of a speaker's start message that describe it."""

    name: str
    source: str = Field(min_length=1)
    sample_rate: SampleRate = SAMPLE_RATE
    id: str = Field(default_factory=secrets.token_urlsafe, min_length=16, max_length=64)
    offset: int = Field(0, ge=0, le=2**53)  # of the first byte that the client can still send
    behind_s: float = Field(0, ge=0, le=3600)  # how long ago that byte was spoken


class Speaker:
    """Turns the updates of `session` into lines of `room`. Its `task` ends with the last update."""

    def __init__(
        self,
        info: SpeakerInfo,
        room: Room,
        session: SessionHandle,
        routes: Mapping[str, RouteInfo],
        backfill: BackfillTranslator,
        on_events: Callable[[Sequence[Event], str], None],
    ) -> None:
        """Take over `session`. `routes` has every language of the room. `on_events` also gets the id."""
        self.id, self.name, self.source = info.id, info.name, info.source
        self.received_bytes = room.received_bytes.get(info.id, 0)
        self.has_ended = False
        self._room, self._session, self._routes = room, session, routes
        self._backfill, self._on_events = backfill, on_events
        self._start_s = max(
            0, room.get_elapsed_s() - info.behind_s
        )  # of its first sample, on the room's clock
        self._last_audio_time_s = time.monotonic()
        self._connection: asyncio.Task[None] | None = None
        self._lines: dict[int, Line] = {}  # by segment index
        self.task = asyncio.create_task(self._process_updates())

    @property
    def is_connected(self) -> bool:
        return self.has_ended or not (self._connection and self._connection.done())

    def attach(self, connection: asyncio.Task[None], offset: int) -> None:
        """Make `connection` the task that pushes audio. Missing bytes before `offset` are skipped."""
        if self._connection:  # it may not have noticed yet that its client is gone
            self._connection.cancel()
        self._connection, self.received_bytes = connection, max(self.received_bytes, offset)

    async def push_audio(self, audio: bytes) -> bool:
        """Wait until the engine has buffered `audio`. Return False if the audio has already ended."""
        if audio:
            self._last_audio_time_s = math.inf  # waiting under backpressure is not inactivity
        try:
            is_accepted = await self._session.push_audio(audio)
        finally:
            self._last_audio_time_s = min(self._last_audio_time_s, time.monotonic())
        if is_accepted:
            self.received_bytes += len(audio)
        return is_accepted

    def end_audio(self) -> None:
        self.has_ended = True
        self._session.end_audio()

    async def _process_updates(self) -> None:
        """Apply each update, and keep the session's targets equal to the languages that have viewers."""
        try:
            self._session.retarget(viewed_languages := list(self._room.channels))
            async for update in self._session.receive_updates():
                self._apply_update(update)
                if list(self._room.channels) != viewed_languages:
                    self._session.retarget(viewed_languages := list(self._room.channels))
                if time.monotonic() - self._last_audio_time_s > INACTIVITY_TIMEOUT_S:
                    self.end_audio()
        finally:
            self._session.close()
            self._room.record_received_bytes(self.id, self.received_bytes)
            for line in self._lines.values():
                if line.pending_languages or not line.is_closed:
                    line.force_close()
                    self._room.publish_line(line)

    def _apply_update(self, update: SessionUpdate) -> None:
        """Apply `update` to its lines, and publish each once. A change to pending text alone is not saved."""
        now_s = self._start_s + update.clock_s
        needs_saving: dict[Line, bool] = {}  # for every changed line
        for event in update.events:
            if event.segment is None:
                continue
            if is_new := event.segment not in self._lines:  # saving it keeps a restart from reusing its id
                start_s = max(self._start_s, now_s - _FIRST_TEXT_DELAY_S)
                self._lines[event.segment] = self._room.add_line(self.name, self.source, start_s)
            line = self._lines[event.segment]
            is_pending_only = isinstance(event, Text) and not event.committed
            needs_saving[line] = needs_saving.get(line, is_new) or not is_pending_only
            self._apply_event(event, line, now_s)
        self._on_events(update.events, self.id)
        for segment in update.closed_segments:
            if closed_line := self._lines.get(segment.index):
                self._close_line(closed_line, segment)
                needs_saving[closed_line] = True
        if any(needs_saving.values()):  # before the text, so that after a crash no audio is captioned twice
            self._room.record_received_bytes(self.id, self.received_bytes)
        for line, should_save in needs_saving.items():
            self._room.publish_line(line, save=should_save)

    def _apply_event(self, event: Event, line: Line, now_s: float) -> None:
        if isinstance(event, Text):
            line.append_text(event.lang, event.committed, event.pending, now_s)
        elif isinstance(event, Segment):
            line.finish_caption(event.lang, shift_words(event.words, self._start_s))
        else:
            line.record_error(event.lang, event.code)
            self._room.record_problem(StError(event.message), f"{self.source}→{event.lang}")

    def _close_line(self, line: Line, segment: ClosedSegment) -> None:
        """Give `line` the final times of `segment`, and offer its audio for later translations."""
        start_s = self._start_s + segment.start_s
        languages = {*segment.targets, *line.caption_languages}
        deferred = {lang for lang in languages if self._routes[lang].is_deferred}
        line.close(
            start_s,
            start_s + segment.duration_s,
            complete_languages=languages - deferred,
            pending_languages=deferred,
        )
        self._backfill.retain_audio(line, segment.audio, self._routes)
