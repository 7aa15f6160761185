"""Buffers a client's audio between its socket and its session."""

import asyncio
from collections.abc import Callable


class AudioBuffer:
    """A byte queue that is read in chunks of up to `max_chunk_size` bytes, and is full at two chunks.

    Audio accumulates here while the session waits for the scheduler, so under load updates become less
    frequent and no audio is dropped. A full buffer blocks `put`, which stops the server from reading the
    socket, and so slows a client that sends faster than real time.
    """

    def __init__(self, max_chunk_size: int) -> None:
        self.is_truncated = False
        self._max_chunk_size, self._capacity = max_chunk_size, 2 * max_chunk_size
        self._audio = bytearray()
        self._received_bytes = 0
        self._has_ended = False
        self._changed = asyncio.Event()

    @property
    def next_chunk_size(self) -> int:
        return min(len(self._audio), self._max_chunk_size)

    async def put(self, offset: int, audio: bytes) -> bool:
        """Wait for space, and append the part of `audio` that is new. It starts at byte `offset`.

        Return False, and append nothing, if the audio has ended.
        """
        await self._wait_until(lambda: self._has_ended or len(self._audio) < self._capacity)
        if self._has_ended:
            return False
        new_audio = audio[self._received_bytes - offset :]
        self._audio += new_audio
        self._received_bytes += len(new_audio)
        self._notify_waiters()
        return True

    def end(self, truncate: bool = False) -> None:
        """Accept no more audio. `truncate` also discards what exceeds the capacity, as one long frame may.

        `is_truncated` becomes true unless the audio had already ended and none of it is discarded.
        """
        if truncate:
            self.is_truncated |= not self._has_ended or len(self._audio) > self._capacity
            del self._audio[self._capacity :]
        self._has_ended = True
        self._notify_waiters()

    async def wait_for_audio(self) -> None:
        """Wait until there is audio or it has ended."""
        await self._wait_until(lambda: bool(self._audio) or self._has_ended)

    def peek_chunk(self) -> tuple[bytes, bool]:
        """Return the next chunk, and whether it is the last. Any thread may call this."""
        is_last = self._has_ended and len(self._audio) <= self._max_chunk_size
        return bytes(self._audio[: self._max_chunk_size]), is_last

    def consume(self, byte_count: int) -> None:
        """Remove the first `byte_count` bytes."""
        del self._audio[:byte_count]
        self._notify_waiters()

    async def _wait_until(self, predicate: Callable[[], bool]) -> None:
        while not predicate():
            await self._changed.wait()

    def _notify_waiters(self) -> None:
        self._changed.set()
        self._changed.clear()
