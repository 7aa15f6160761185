"""Translates an uploaded media file on a worker thread."""

import asyncio
import io
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import BinaryIO

from st.asr.hints import RecognitionHints
from st.audio.recording import Recording
from st.errors import StError
from st.events import Segment
from st.gaps import Gap, IncompleteError
from st.pipeline.system import System
from st.text.glossary.entries import Glossary
from streaming.errors import UploadStorageError
from streaming.runtime.messages import SelectedTrack, UploadOptions, UploadSummary

MAX_CONCURRENT_UPLOADS = 4  # the others wait
_MAX_IN_MEMORY_BYTES = 2**20

_EXECUTOR = ThreadPoolExecutor(MAX_CONCURRENT_UPLOADS, "st-upload")


class UploadJob:
    """Stores a file of `byte_count` bytes in memory or in an unnamed temporary file, and translates it."""

    def __init__(self, system: System, byte_count: int, options: UploadOptions) -> None:
        self._system, self._options = system, options
        try:
            self._file: BinaryIO = (
                io.BytesIO() if byte_count <= _MAX_IN_MEMORY_BYTES else tempfile.TemporaryFile()  # noqa: SIM115
            )
        except OSError as error:
            raise UploadStorageError(error) from error
        self._segments: asyncio.Queue[Segment | None] = asyncio.Queue()  # None marks the end
        self._summary: Future[UploadSummary] | None = None  # once the work has started
        self._is_closed = threading.Event()

    async def write_chunk(self, offset: int, chunk: bytes) -> None:
        def write_file() -> None:
            self._file.seek(offset)
            self._file.write(chunk)
            self._file.flush()

        try:
            await asyncio.to_thread(write_file)
        except OSError as error:
            raise UploadStorageError(error) from error

    async def get_output(self) -> Segment | UploadSummary:
        """Return the next segment. After the last, return the summary or raise the job's error."""
        if not self._summary:
            loop = asyncio.get_running_loop()

            def enqueue_segment(segment: Segment | None) -> None:
                if not self._is_closed.is_set():  # otherwise the loop may have stopped
                    loop.call_soon_threadsafe(self._segments.put_nowait, segment)

            self._summary = _EXECUTOR.submit(self._translate_file, enqueue_segment)
            self._summary.add_done_callback(lambda _: enqueue_segment(None))
        return await self._segments.get() or self._summary.result()

    def close(self) -> None:
        """Stop the work at its next block of audio, and then delete the file."""
        self._is_closed.set()
        if self._summary and not self._summary.cancel() and not self._summary.done():
            self._summary.add_done_callback(lambda _: self._delete_file())
        else:  # on a thread, because deleting a large file would block the event loop
            threading.Thread(target=self._delete_file, name="st-upload-delete").start()

    def _delete_file(self) -> None:
        with suppress(OSError):  # closing retries a write that a full disk refused
            self._file.close()

    def _translate_file(self, on_segment: Callable[[Segment], object]) -> UploadSummary:
        """Translate the upload, calling `on_segment` for each segment. Raise if the client disconnects."""
        options, duration_s, has_output = self._options, 0.0, False

        def record_progress(block_s: float) -> None:
            nonlocal duration_s
            duration_s += block_s
            self._check_duration(duration_s)
            if self._is_closed.is_set():
                raise StError("The client has disconnected.")

        self._file.seek(0)
        recording = Recording(options.filename, self._file)
        self._check_duration(recording.duration_s)
        gaps: tuple[Gap, ...] = ()
        try:
            for segment in self._system.segments(
                recording,
                options.target,
                options.source,
                audio_track=options.audio_track,
                on_progress=record_progress,
                glossary=Glossary(options.glossary),
                hints=RecognitionHints(options.candidate_languages, options.prompt),
                fetch=options.allow_download,
            ):
                has_output = True
                on_segment(segment)
        except IncompleteError as error:
            if not (options.allow_partial and has_output):
                raise
            gaps = error.gaps
        return UploadSummary(duration_s, gaps, _describe_selected_track(recording))

    def _check_duration(self, duration_s: float) -> None:
        if duration_s > (max_hours := self._options.max_hours) * 3600:
            raise StError(f"A recording may last {max_hours} hours: send it in parts.", "too_large")


def _describe_selected_track(recording: Recording) -> SelectedTrack | None:
    """Return the track that was translated, or None if there was no choice."""
    if not recording.track or len(recording.tracks) == 1:
        return None
    return SelectedTrack(recording.track.index, recording.track.language, len(recording.tracks))
