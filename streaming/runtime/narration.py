"""Synthesizes one language's committed text, on threads with a lower priority than the captions."""

import asyncio
import logging
import os
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from st.errors import VoiceError
from st.events import Event, Spoken
from st.tts.narrator import Narrator
from st.tts.phrasing import PhraseCollector
from st.tts.voice import Phrase, Voice

_NICENESS = 3

log = logging.getLogger(__name__)


def _lower_thread_priority() -> None:
    if sys.platform == "linux":  # elsewhere, niceness applies to the whole process
        os.nice(_NICENESS)


_EXECUTOR = ThreadPoolExecutor(os.cpu_count(), "st-voice", _lower_thread_priority)


class Narration:
    """A queue of phrases for `voice`. One that would be played over `max_delay_s` late is dropped."""

    def __init__(self, voice: Voice, max_delay_s: float) -> None:
        self._collector, self._narrator, self._max_delay_s = (
            PhraseCollector(voice),
            Narrator(voice),
            max_delay_s,
        )
        self._phrases: asyncio.Queue[tuple[Phrase, float] | None] = asyncio.Queue()  # None marks the end

    def add_events(self, events: Iterable[Event], time_s: float, speaker_id: str | None) -> None:
        """Queue the phrases that `events` complete, as committed at `time_s`."""
        for event in events:
            for phrase in self._collector.add_event(event, speaker_id):
                self._phrases.put_nowait((phrase, time_s))

    def end_events(self) -> None:
        self._phrases.put_nowait(None)

    async def synthesize_next(self) -> Spoken | None:
        """Wait for the next phrase and return its speech, or None at the end."""
        while queued := await self._phrases.get():
            phrase, time_s = queued
            if self._narrator.get_queue_delay_s(time_s) > self._max_delay_s:
                continue
            try:
                return await asyncio.wrap_future(_EXECUTOR.submit(self._narrator.say, phrase, time_s))
            except VoiceError as error:  # the captions are unaffected, and the next phrase may succeed
                log.warning("%s", error)
        return None
