"""Renders long transcripts in a child process.

Breaking a long meeting into subtitles takes many seconds of Python. On a thread, that would compete with the
event loop and the engine for the GIL, and its garbage collections would stop both.
"""

import asyncio
import gc
import os
import pickle
import sys
from collections.abc import Sequence
from contextlib import suppress
from subprocess import PIPE

from streaming.rooms import export
from streaming.rooms.line import Line
from streaming.server.time_slicing import TimeSlicer

_MAX_PROCESSES = 2
_MAX_THREAD_LINES, _MAX_THREAD_CHARACTERS = 200, 4000
_CHUNK_BYTES = 65_536
_NICENESS = 3


class TranscriptExporter:
    """Renders transcripts off the event loop: short ones on a thread, and long ones in a child process."""

    def __init__(self, slicer: TimeSlicer) -> None:
        self._slicer = slicer
        self._thread_slot, self._process_slots = asyncio.Lock(), asyncio.Semaphore(_MAX_PROCESSES)

    async def render_transcript(
        self, lines: Sequence[Line], lang: str, format: str, mark_doubtful: bool
    ) -> list[bytes]:
        """Return the transcript of `lines` as chunks of UTF-8. The parameters are those of `export`."""
        if _is_short_transcript(lines, lang):
            entries = export.build_entries(lines, lang, mark_doubtful)
            async with self._thread_slot:
                return [(await asyncio.to_thread(export.render_transcript, entries, lang, format)).encode()]
        async with self._process_slots:
            return await self._render_in_process(list(lines), lang, format, mark_doubtful)

    async def _render_in_process(
        self, lines: list[Line], lang: str, format: str, mark_doubtful: bool
    ) -> list[bytes]:
        """Pipe `lines` to a new process that runs `main`, and return the chunks of its output."""
        # -P keeps the working directory off sys.path. In a new session, the child does not receive Ctrl-C.
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-P", "-m", __name__, stdin=PIPE, stdout=PIPE, start_new_session=True
        )
        assert process.stdin and process.stdout
        try:
            process.stdin.write(pickle.dumps((len(lines), lang, format, mark_doubtful)))
            async for line in self._slicer.iterate(lines):
                process.stdin.write(pickle.dumps(line))
                await process.stdin.drain()
            chunks = []
            while chunk := await process.stdout.read(_CHUNK_BYTES):
                chunks.append(chunk)
            if exit_code := await process.wait():
                raise ChildProcessError(f"The export process exited with code {exit_code}.")
            return chunks
        finally:
            process.stdin.close()
            with suppress(ProcessLookupError):
                process.kill()


def _is_short_transcript(lines: Sequence[Line], lang: str) -> bool:
    """Return whether `lines` have little enough text in `lang` to be rendered on a thread."""
    if len(lines) > _MAX_THREAD_LINES:
        return False
    return (
        sum(len(line.get_text(lang) or line.get_text(line.source)) for line in lines)
        <= _MAX_THREAD_CHARACTERS
    )


def main() -> None:
    """Read the pickled arguments and lines from stdin, and write the transcript to stdout."""
    if sys.platform != "win32":
        os.nice(_NICENESS)
    gc.disable()  # rendering creates no reference cycles
    with suppress(EOFError, BrokenPipeError):  # the server was killed
        line_count, lang, format, mark_doubtful = pickle.load(sys.stdin.buffer)
        lines = [pickle.load(sys.stdin.buffer) for _ in range(line_count)]
        text = export.render_transcript(export.build_entries(lines, lang, mark_doubtful), lang, format)
        sys.stdout.buffer.write(text.encode())


if __name__ == "__main__":
    main()
