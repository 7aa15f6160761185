"""Translates the lines that were spoken before a language had viewers, at background priority."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import batched
from weakref import WeakKeyDictionary

from st.errors import ReplyError, StError
from st.events import Word
from st.text.timing import shift_words
from streaming.rooms.clips import ClipCache
from streaming.rooms.line import Line
from streaming.rooms.room import Room
from streaming.runtime.engine_client import RouterHandle
from streaming.runtime.messages import RouteInfo
from streaming.server.time_slicing import TimeSlicer

_BATCH_SIZE = 4
_RETRY_INTERVAL_S = 20
_MAX_BAD_REPLIES = 3  # from a chat endpoint for one line and language, before it is no longer retried


class BackfillTranslator:
    """Fills in the translations that the lines of `room` are missing."""

    def __init__(self, room: Room, router: RouterHandle, clips: ClipCache, slicer: TimeSlicer) -> None:
        self._room, self._router, self._clips, self._slicer = room, router, clips, slicer
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(
            asyncio.Lock
        )  # by language, as are the next
        self._retry_requested: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._bad_reply_counts: Counter[tuple[Line, str]] = Counter()
        # For each line that has had a clip: the languages that are translated from speech, not from text.
        self._speech_targets: WeakKeyDictionary[Line, list[str]] = WeakKeyDictionary()

    def retain_audio(self, line: Line, audio: bytes, routes: Mapping[str, RouteInfo]) -> None:
        """Cache `audio` while `line` is missing a language whose entry in `routes` translates speech."""
        speech_targets = [lang for lang, route in routes.items() if route.translates_speech]
        if any(map(line.needs_translation, speech_targets)):
            self._clips.add(line, audio)
            self._speech_targets[line] = speech_targets

    def schedule_line(self, line: Line) -> None:
        """Start translating `line` into each language that has viewers and that it is missing."""
        for lang in filter(line.needs_translation, self._room.channels):
            self.start_language(lang)
            if lang not in line.error_codes:
                self._retry_requested[lang].set()

    def start_language(self, lang: str) -> None:
        """Translate into `lang` in the background, while it has viewers and any line is missing it."""
        if lang not in self._tasks or self._tasks[lang].done():
            self._tasks[lang] = asyncio.create_task(self._translate_with_retries(lang))

    async def translate_missing(self, lang: str, only_while_viewed: bool = False) -> bool:
        """Try each line that is missing `lang` once, the newest first. Return whether none failed."""
        failed_lines: set[Line] = set()
        errors_by_source: dict[str, StError] = {}

        async def try_line(line: Line) -> None:
            if error := await self._translate_line(line, lang, errors_by_source):
                failed_lines.add(line)
                self._record_error(line, lang, error)

        async with self._locks[lang]:
            while lines := [
                line
                async for line in self._slicer.iterate(self._room.lines[::-1])
                if self._should_translate(line, lang) and line not in failed_lines
            ]:
                async for batch in self._slicer.iterate(batched(lines, _BATCH_SIZE, strict=False)):
                    if only_while_viewed and lang not in self._room.channels:
                        return True
                    await asyncio.gather(*map(try_line, batch))
        return not failed_lines

    def close(self) -> None:
        """Cancel the background tasks, and free the room's clips."""
        for task in self._tasks.values():
            task.cancel()
        for line in self._speech_targets:
            self._clips.discard(line)

    async def _translate_with_retries(self, lang: str) -> None:
        while not await self.translate_missing(lang, only_while_viewed=True) and lang in self._room.channels:
            with suppress(TimeoutError):
                async with asyncio.timeout(_RETRY_INTERVAL_S):
                    await self._retry_requested[lang].wait()
            self._retry_requested[lang].clear()

    def _should_translate(self, line: Line, lang: str) -> bool:
        return line.needs_translation(lang) and self._bad_reply_counts[line, lang] < _MAX_BAD_REPLIES

    def _can_translate_audio(self, line: Line, lang: str) -> bool:
        return line in self._clips and lang in self._speech_targets[line]

    async def _translate_line(
        self, line: Line, lang: str, errors_by_source: dict[str, StError]
    ) -> StError | None:
        """Translate `line` into `lang` and publish it, or return the error.

        `errors_by_source` collects the source languages that failed, so that their other lines fail fast.
        """
        if line.source in errors_by_source and not self._can_translate_audio(line, lang):
            return errors_by_source[line.source]
        try:
            line.merge_translation(lang, await self._request_translation(line, lang))
        except ReplyError as error:
            self._bad_reply_counts[line, lang] += 1
            return error
        except StError as error:
            return errors_by_source.setdefault(line.source, error)
        if not any(map(line.needs_translation, self._speech_targets.get(line, ()))):
            self._clips.discard(line)
        self._room.problems.pop(f"{line.source}→{lang}", None)
        self._room.publish_line(line, [lang])
        return None

    async def _request_translation(self, line: Line, lang: str) -> Sequence[Word]:
        """Translate the audio of `line` if that is possible and gives any words, and otherwise its text."""
        if self._can_translate_audio(line, lang) and (
            words := await self._router.translate_audio(self._clips[line], line.source, lang)
        ):
            return shift_words(words, line.start_s)
        return await self._router.translate_words(line.get_words(line.source), line.source, lang)

    def _record_error(self, line: Line, lang: str, error: StError) -> None:
        self._room.record_problem(error, f"{line.source}→{lang}")
        if lang not in line.error_codes:
            line.record_error(lang, error.code)
            self._room.publish_line(line, [lang], save=False)
