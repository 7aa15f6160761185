"""A loaded room with its participants: speakers, viewers and listeners."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager

from st.errors import LanguageError, StError
from st.events import Event
from st.languages import (
    format_languages,
    get_language_name,
    match_target,
    parse_language,
    parse_offered_language,
)
from st.text.glossary.entries import Glossary
from streaming.errors import BusyError, InternalError, StoppingError
from streaming.rooms.backfill import BackfillTranslator
from streaming.rooms.broadcast import MAX_DELAY_S, SpeechBroadcast
from streaming.rooms.channel import Channel
from streaming.rooms.clips import ClipCache
from streaming.rooms.line import Line
from streaming.rooms.record import sanitize_label
from streaming.rooms.room import Room
from streaming.rooms.speaker import Speaker, SpeakerInfo
from streaming.runtime.engine_client import RouterHandle
from streaming.runtime.messages import FindUnreachablePairs, RouterOptions, SessionOptions
from streaming.server.context import ServerContext

MAX_SPEAKERS, MAX_VIEWERS, MAX_LINES = 32, 2000, 20_000
MAX_NAME_LENGTH = 60

log = logging.getLogger(__name__)


class Meeting:
    """All of a meeting's sessions and translations share one router in the engine, and so one glossary."""

    def __init__(
        self, context: ServerContext, room: Room, clips: ClipCache, stored_lines: Iterable[Line] = ()
    ) -> None:
        """Start loading the room. Nothing but `record` may be used before `wait_until_loaded` returns."""
        self.context, self.room, self.record = context, room, room.record
        self.close_reason: StError | None = None  # sent to its clients once it has left this server
        self._router = RouterHandle(context.engine)
        self.backfill = BackfillTranslator(room, self._router, clips, context.slicer)
        self._speakers: dict[str, Speaker] = {}  # by id
        self._join_lock = asyncio.Lock()
        self._broadcasts: dict[str, SpeechBroadcast] = {}  # by language
        self._last_use_time_s = time.monotonic()
        self._client_count = 0  # requests and sockets
        room.on_line_changed = self.backfill.schedule_line
        self._load_task = asyncio.create_task(self._load_room(stored_lines))

    @property
    def is_in_use(self) -> bool:
        return bool(self._client_count or self._speakers)

    @property
    def idle_s(self) -> float:
        return 0 if self.is_in_use else time.monotonic() - self._last_use_time_s

    @contextmanager
    def pin(self) -> Iterator[None]:
        """Keep the room in memory while a client uses it."""
        self._client_count += 1
        try:
            yield
        finally:
            self._client_count -= 1
            self._record_departure()

    async def wait_until_loaded(self) -> None:
        """Wait for the stored lines and the router. Raises `close_reason` if the meeting has closed."""
        if not self._load_task.done():
            await asyncio.wait([self._load_task])
        if self.close_reason:
            raise self.close_reason

    def resolve_language(self, spelling: str) -> str:
        """Return the meeting's language that matches `spelling`, or raise `LanguageError`."""
        requested = parse_offered_language(spelling)
        if not (lang := match_target(requested, self.record.languages)):
            choices = format_languages(self.record.languages)
            raise LanguageError(f"This meeting has no {get_language_name(requested)}: choose from {choices}.")
        return lang

    def set_glossary(self, glossary: Glossary) -> None:
        """Replace the glossary, from each speaker's next segment on."""
        self._check_open()
        self.record.glossary = list(glossary.rows)
        self._router.set_glossary(glossary.rows)
        self.room.writer.save_record()

    async def join(self, info: SpeakerInfo) -> Speaker:
        """Return the active speaker that has the id of `info`, or else add a new one."""
        name, source = sanitize_label(info.name, "name", MAX_NAME_LENGTH), info.source
        if source not in self.record.languages:  # then any script of that language matches
            source = self.resolve_language(parse_language(source))
        async with self._join_lock:  # so that two connections with one id cannot both open a session
            self._check_accepts_speakers()
            if not (speaker := self._speakers.get(info.id)):
                return await self._add_speaker(info.model_copy(update={"name": name, "source": source}))
        if not speaker.has_ended:
            return speaker
        await asyncio.wait([speaker.task])  # for its last words, after which its id is free
        return await self.join(info)

    @contextmanager
    def subscribe(self, lang: str) -> Iterator[Channel]:
        """Count a viewer of `lang`, and yield its channel. Raises `BusyError` if the room is full."""
        if sum(channel.viewer_count for channel in self.room.channels.values()) >= MAX_VIEWERS:
            raise BusyError(f"This room has its {MAX_VIEWERS} viewers: try again later.")
        channel = self.room.open_channel(lang)
        channel.viewer_count += 1
        if channel.viewer_count == 1:
            self.backfill.start_language(lang)
        try:
            yield channel
        finally:
            channel.viewer_count -= 1
            if not channel.viewer_count:
                self.room.close_channel(lang)

    @asynccontextmanager
    async def subscribe_to_speech(self, lang: str) -> AsyncIterator[None]:
        """Count a listener of `lang`, whose channel carries speech while it has any. Raises `VoiceError`."""
        if lang not in self._broadcasts:
            narration = await self._router.open_narration(lang, MAX_DELAY_S)
            if lang in self._broadcasts:  # another listener started one while the voice was loading
                narration.close()
            else:
                self._broadcasts[lang] = SpeechBroadcast(self.room, narration)
        broadcast = self._broadcasts[lang]
        broadcast.listener_count += 1
        try:
            yield
        finally:
            broadcast.listener_count -= 1
            if not broadcast.listener_count:
                self._broadcasts.pop(lang).close()

    def publish_speakers(self) -> None:
        self.room.publish_status(
            speakers=[
                {"name": speaker.name, "source": speaker.source, "connected": speaker.is_connected}
                for speaker in self._speakers.values()
            ]
        )

    async def end(self) -> None:
        """Accept no more speakers, and wait for the last words of the current ones."""
        self._check_open()
        self.record.ended = True
        self.room.writer.save_record()
        await self.finish_speakers()
        self.room.publish_status(ended=True)

    async def delete(self) -> None:
        """End the meeting, disconnect its clients, and erase it from the store."""
        await self.end()
        self._check_open()
        self.room.writer.mark_deleted()
        self.close(StError("The host has deleted this meeting.", "no_room"))
        await self.room.writer.purge_deleted(self.context.slicer)

    async def finish_speakers(self) -> None:
        """End every speaker's audio, and wait until their last words are published."""
        speakers = list(self._speakers.values())
        for speaker in speakers:
            speaker.end_audio()
        for speaker in speakers:
            await asyncio.wait([speaker.task])

    def close(self, reason: StError) -> None:
        """Stop saving. Each viewer is sent its outstanding messages, and then `reason`."""
        self.close_reason = self.close_reason or reason
        self._load_task.cancel()
        self.room.on_line_changed = lambda _: None
        self.backfill.close()
        self.room.writer.close()
        self.room.publish_status()  # wakes the viewers
        self._close_router_if_unused()

    async def _load_room(self, stored_lines: Iterable[Line]) -> None:
        """Open the router and load `stored_lines`. Any failure closes the meeting."""
        languages, allow_download = tuple(self.record.languages), self.record.may_fetch
        try:
            await self._router.open(RouterOptions(allow_download, tuple(self.record.glossary)))
            await self.room.load_lines(stored_lines)
            pairs = await self.context.engine.call(FindUnreachablePairs(languages, allow_download))
        except StError as error:
            self.close(error)
        except Exception:
            log.exception("A room failed to load.")
            self.close(InternalError())
        else:
            if pairs:
                problem = f"Speech in some languages will not reach all readers: {format_languages(pairs)}."
                self.room.problems["pairs"] = problem
            self.room.publish_status(speakers=[], ended=self.record.ended)

    def _check_open(self) -> None:
        if self.close_reason:
            raise self.close_reason
        if self.context.stopping.is_set():
            raise StoppingError

    def _check_accepts_speakers(self) -> None:
        self._check_open()
        if self.record.ended:
            raise StError("The meeting has ended.", "ended")

    async def _add_speaker(self, info: SpeakerInfo) -> Speaker:
        """Open a session for `info`. Raises `BusyError` if the room or the engine is full."""
        if len(self._speakers) >= MAX_SPEAKERS or len(self.room.lines) >= MAX_LINES:
            raise BusyError(
                f"A room takes {MAX_SPEAKERS} speakers at once, and {MAX_LINES} lines: open another."
            )
        routes = await self._router.describe_routes(info.source, self.record.languages)
        options = SessionOptions(
            targets=(info.source,),
            source=info.source,
            sample_rate=info.sample_rate,
            optional_targets=tuple(self.room.channels),
            flush_mid_word=False,  # a stall is mostly a lost connection, which will resume in the same word
            report_closed_segments=True,
        )
        session = await self._router.open_session(options)
        try:
            self._check_accepts_speakers()  # again, as the meeting may have ended while the session opened
        except StError:
            session.close()
            raise
        speaker = Speaker(info, self.room, session, routes, self.backfill, self._broadcast_events)
        self._speakers[info.id] = speaker
        speaker.task.add_done_callback(lambda _: self._remove_speaker(speaker))
        return speaker

    def _remove_speaker(self, speaker: Speaker) -> None:
        del self._speakers[speaker.id]
        self.publish_speakers()
        self._record_departure()

    def _record_departure(self) -> None:
        """Restart the idle timer after a client or a speaker has left."""
        self._last_use_time_s = time.monotonic()
        self._close_router_if_unused()

    def _close_router_if_unused(self) -> None:
        """Free the router, and so its text models, once no request of a closed meeting can need it."""
        if self.close_reason and not self.is_in_use:
            self._router.close()

    def _broadcast_events(self, events: Sequence[Event], speaker_id: str) -> None:
        for lang, broadcast in self._broadcasts.items():
            broadcast.push_events([event for event in events if event.lang == lang], speaker_id)
