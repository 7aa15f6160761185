"""The only interface through which a server and its rooms reach the engine.

An `EngineClient` is a transport for the messages of `messages`. The handles below are conveniences on top of
it: each holds the id of one resource, and works with every transport.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterable, Sequence
from typing import Self
from uuid import uuid4

from st.events import Event, Segment, Spoken, Word
from st.text.glossary.entries import GlossaryRow
from streaming.runtime import messages
from streaming.runtime.messages import Command, Request


class EngineClient(ABC):
    """Delivers messages to an engine, which may run in this process or in another.

    All calls come from one event loop. An implementation must deliver the messages and cancellations that
    concern one router, with its resources, in the order in which they occur. Requests may complete in any
    order. An exception other than `StError` is a bug in the engine, and need not keep its type.
    """

    @abstractmethod
    async def call[Reply](self, request: Request[Reply]) -> Reply:
        """Deliver `request`, and return its reply or raise its error. Cancellation cancels its handler."""

    @abstractmethod
    def send(self, command: Command) -> None:
        """Deliver `command` without waiting."""


class ResourceHandle:
    """Refers to one resource in the engine. `close` frees it, and so does leaving a `with` block."""

    def __init__(self, engine: EngineClient) -> None:
        self.engine, self.id = engine, uuid4().hex
        self._is_closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            self.engine.send(messages.Close(self.id))

    async def _open_resource(self, request: Request[None]) -> Self:
        """Create the resource with `request`. A canceled request may still create it, so then close it."""
        try:
            await self.engine.call(request)
        except BaseException:
            self.close()
            raise
        return self


class RouterHandle(ResourceHandle):
    """The options and the glossary that a group of sessions, narrations and translations share."""

    async def open(self, options: messages.RouterOptions) -> Self:
        return await self._open_resource(messages.OpenRouter(self.id, options))

    def set_glossary(self, glossary: Iterable[GlossaryRow]) -> None:
        self.engine.send(messages.SetGlossary(self.id, tuple(glossary)))

    async def describe_routes(self, source: str, targets: Iterable[str]) -> dict[str, messages.RouteInfo]:
        return await self.engine.call(messages.DescribeRoutes(self.id, source, tuple(targets)))

    async def translate_words(self, words: Sequence[Word], source: str, target: str) -> tuple[Word, ...]:
        return await self.engine.call(messages.TranslateWords(self.id, tuple(words), source, target))

    async def translate_audio(self, audio: bytes, source: str, target: str) -> tuple[Word, ...]:
        return await self.engine.call(messages.TranslateAudio(self.id, audio, source, target))

    async def open_session(self, options: messages.SessionOptions) -> SessionHandle:
        session = SessionHandle(self.engine)
        return await session._open_resource(messages.OpenSession(session.id, self.id, options))

    async def open_narration(self, lang: str, max_delay_s: float = math.inf) -> NarrationHandle:
        narration = NarrationHandle(self.engine)
        return await narration._open_resource(
            messages.OpenNarration(narration.id, self.id, lang, max_delay_s)
        )


class SessionHandle(ResourceHandle):
    """A live session. One task pushes audio while another receives updates."""

    def __init__(self, engine: EngineClient) -> None:
        super().__init__(engine)
        self._acknowledged_bytes = 0

    async def push_audio(self, audio: bytes) -> bool:
        """Wait until the engine has buffered `audio`. Return False if the audio has already ended."""
        if self._is_closed:
            return False
        if is_accepted := await self.engine.call(
            messages.PushAudio(self.id, self._acknowledged_bytes, audio)
        ):
            self._acknowledged_bytes += len(audio)
        return is_accepted

    def retarget(self, optional_targets: Iterable[str]) -> None:
        """Replace the session's optional target languages, without waiting for a reply."""
        self.engine.send(messages.Retarget(self.id, tuple(optional_targets)))

    def end_audio(self, truncate: bool = False) -> None:
        self.engine.send(messages.EndAudio(self.id, truncate))

    async def receive_updates(self) -> AsyncIterator[messages.SessionUpdate]:
        """Yield updates, up to the one that has a `finish_reason`."""
        while True:
            yield (update := await self.engine.call(messages.GetUpdate(self.id)))
            if update.finish_reason:
                return


class NarrationHandle(ResourceHandle):
    """Text-to-speech for the committed text of one language."""

    def push_events(self, events: Iterable[Event], time_s: float, speaker_id: str | None = None) -> None:
        self.engine.send(messages.NarrateEvents(self.id, tuple(events), time_s, speaker_id))

    def end_events(self) -> None:
        self.engine.send(messages.EndNarration(self.id))

    async def receive_speech(self) -> AsyncIterator[Spoken]:
        """Yield each synthesized phrase, up to the last one before `end_events`."""
        while speech := await self.engine.call(messages.GetSpeech(self.id)):
            yield speech


class UploadHandle(ResourceHandle):
    """The translation of one media file. Write all of the file before receiving output."""

    async def open(self, byte_count: int, options: messages.UploadOptions) -> Self:
        return await self._open_resource(messages.OpenUpload(self.id, byte_count, options))

    async def write_chunk(self, offset: int, chunk: bytes) -> None:
        await self.engine.call(messages.WriteUpload(self.id, offset, chunk))

    async def receive_output(self) -> Segment | messages.UploadSummary:
        return await self.engine.call(messages.GetUploadOutput(self.id))
