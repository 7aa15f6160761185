"""Publishes a room's speech in one language. It is synthesized once, for any number of listeners."""

import asyncio
import io
import time
from base64 import b64encode
from collections.abc import Iterable
from itertools import cycle

import av
import numpy as np

from st.events import Event, Spoken
from streaming.rooms.room import Room
from streaming.runtime.engine_client import NarrationHandle

MAX_DELAY_S = 30  # a phrase that would be later, as when several people talk at once, is only shown
_RETAINED_PHRASE_COUNT = 16  # for a listener on a slow network
_BIT_RATE = 48_000


class SpeechBroadcast:
    """Publishes the phrases of `narration` in `room`, and owns that handle."""

    def __init__(self, room: Room, narration: NarrationHandle) -> None:
        self.listener_count = 0
        self._room, self._narration = room, narration
        self._task = asyncio.create_task(self._publish_phrases())

    def push_events(self, events: Iterable[Event], speaker_id: str) -> None:
        self._narration.push_events(events, time.monotonic(), speaker_id)

    def close(self) -> None:
        self._task.cancel()
        self._narration.close()

    async def _publish_phrases(self) -> None:
        # A channel keeps the latest message for each key, so reusing keys bounds the retained phrases.
        keys = cycle(f"speech {index}" for index in range(_RETAINED_PHRASE_COUNT))
        async for speech in self._narration.receive_speech():
            if speech.audio:
                mp3 = b64encode(await asyncio.to_thread(_encode_mp3, speech)).decode()
                message = {"type": "speech", "text": speech.text, "mp3": mp3}
                self._room.publish_speech(speech.lang, next(keys), message)


def _encode_mp3(speech: Spoken) -> bytes:
    """Return `speech` as MP3, which every browser plays, at a seventh of the size of PCM."""
    frame = av.AudioFrame.from_ndarray(np.frombuffer(speech.audio, "<i2")[None], "s16", "mono")
    frame.sample_rate, file = speech.sample_rate, io.BytesIO()
    with av.open(file, "w", "mp3") as container:
        stream = container.add_stream("mp3", speech.sample_rate, layout="mono", bit_rate=_BIT_RATE)
        assert isinstance(stream, av.AudioStream)
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()
