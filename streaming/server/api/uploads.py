"""Hands an uploaded file to the engine, and receives its segments."""

import asyncio
import os
from collections.abc import AsyncIterator
from dataclasses import asdict
from typing import Any, BinaryIO

from st.events import Segment
from streaming.runtime.engine_client import UploadHandle
from streaming.runtime.messages import UploadOptions, UploadSummary
from streaming.server.context import ServerContext

MAX_BYTES, MAX_HOURS = 1_000_000_000, 12
_CHUNK_BYTES = 2**20


class Upload:
    """The server's side of one upload. `close` stops the engine's work on it."""

    def __init__(self, context: ServerContext, options: UploadOptions) -> None:
        self.options = options
        self.summary = UploadSummary(duration_s=0)  # replaced after the last segment
        self._context, self._handle = context, UploadHandle(context.engine)

    async def move_file(self, file: BinaryIO) -> None:
        """Move the content of `file` to the engine, from its end, so that the disk never holds two copies."""
        byte_count = file.seek(0, os.SEEK_END)
        await self._handle.open(byte_count, self.options)
        for offset in reversed(range(0, byte_count, _CHUNK_BYTES)):
            await self._handle.write_chunk(offset, await asyncio.to_thread(_cut_tail, file, offset))

    async def receive_segments(self) -> AsyncIterator[Segment]:
        """Yield each segment as soon as it is translated, and then set `summary`."""
        while True:
            async with self._context.abort_on_shutdown(graceful=True):
                output = await self._handle.receive_output()
            if isinstance(output, UploadSummary):
                self.summary = output
                return
            yield output

    def get_extension_fields(self) -> dict[str, Any]:
        """Return the JSON fields that this server adds to OpenAI's."""
        fields: dict[str, Any] = {}
        if self.options.allow_partial:
            fields["gaps"] = list(map(asdict, self.summary.gaps))
        if track := self.summary.selected_track:
            fields["audio_track"] = {
                "index": track.index,
                "language": track.language,
                "count": track.track_count,
            }
        return fields

    def close(self) -> None:
        self._handle.close()


def _cut_tail(file: BinaryIO, offset: int) -> bytes:
    """Remove and return the content of `file` from `offset` on."""
    file.seek(offset)
    tail = file.read()
    file.truncate(offset)
    return tail
