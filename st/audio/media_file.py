"""Opens a file, an upload or a pipe with FFmpeg."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import av
from av.container import InputContainer

from st.audio.byte_range import ByteRange
from st.audio.concatenation import split_parts
from st.audio.headers import exceeds_riff_size
from st.audio.tracks import list_tracks
from st.audio.truncation import get_duration_s
from st.errors import AudioError


class MediaFile:
    """A sequence of containers: one, or several for a concatenated file. A pipe can be read only once."""

    def __init__(self, path: str | os.PathLike[str], content: BinaryIO | None) -> None:
        """Open `content` if it is given, or else `path`. Raise `AudioError` if it has no decodable audio."""
        self.path, self._has_content = path, content is not None
        self._parts: list[ByteRange | None] = [None]  # [None] for a pipe
        try:
            if content is not None:
                self._parts = [*split_parts(ByteRange.from_file(content))]
            elif stat.S_ISREG(Path(path).stat().st_mode):  # unlike is_file, stat raises the cause
                data = ByteRange.from_path(Path(path))
                self._check_header(data.read_at(0, 8))
                self._parts = [*split_parts(data)]
        except OSError as error:
            raise self._make_read_error(error) from error
        self.is_seekable = self._parts[0] is not None
        self._main_part, container = self._open_main_part()
        self._unread_container: InputContainer | None = container
        self.tracks = list_tracks(container)
        self.duration_s = get_duration_s(container) + self._sum_other_durations_s()

    def close(self) -> None:
        if container := self._unread_container:
            self._unread_container = None
            container.close()

    def open_parts(self) -> Iterator[tuple[InputContainer | None, ByteRange | None]]:
        """Yield each part's container, or None if it is invalid, with its bytes, or None for a pipe."""
        for part in self._parts:
            if part is self._main_part and (container := self._unread_container):
                self._unread_container = None
            else:
                try:
                    container = self._open_part(part)
                except AudioError:
                    yield None, part
                    continue
            with container:
                yield container, part

    def _open_main_part(self) -> tuple[ByteRange | None, InputContainer]:
        """Open the largest part that has audio. Its tracks are those of the file."""
        errors = []
        for part in sorted(self._parts, key=lambda part: -part.size if part else 0):
            try:
                container = self._open_part(part)
            except AudioError as error:
                errors.append(error)
                continue
            if list_tracks(container):
                return part, container
            with container:
                problem = (
                    "has sound in an unknown encoding: convert it to WAV"
                    if container.streams.audio
                    else "has no sound track: give a recording with sound"
                )
            errors.append(AudioError(f"{self.path} {problem}."))
        raise errors[0]

    def _sum_other_durations_s(self) -> float:
        """Return the total declared duration of all parts but the main one."""
        total_s = 0.0
        for part in self._parts:
            if part is not self._main_part:
                with suppress(AudioError), self._open_part(part) as container:
                    total_s += get_duration_s(container)
        return total_s

    def _open_part(self, part: ByteRange | None) -> InputContainer:
        """Open the container in `part`, or the pipe if `part` is None, or raise `AudioError`."""
        # The whitelist stops a playlist from opening URLs, and an uploaded playlist from opening files too.
        source: str | ByteRange = f"file:{self.path}"
        options = {"protocol_whitelist": "file"}
        try:
            if part is None:
                options["merge_pmt_versions"] = "1"  # a pipe cannot be split where a PID changes
            elif self._has_content or len(self._parts) > 1:
                source, options["protocol_whitelist"] = part.get_subrange(0, part.size), "none"
            if part and part.read_at(0, 4) == b"RIFF" and exceeds_riff_size(part):
                options["ignore_length"] = "1"  # the recorder stopped before it updated the WAV header
            return av.open(source, "r", options=options)
        except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
            raise self._make_read_error(error) from error
        except (av.FFmpegError, OSError) as error:
            raise AudioError(
                f"{self.path} is not audio or video, or is cut short: give a whole WAV, MP3, MP4 or the like."
            ) from error

    def _check_header(self, header: bytes) -> None:
        """Raise `AudioError` if `header`, the first bytes of the file, is empty or starts a playlist."""
        if not header:
            raise AudioError(f"{self.path} is empty: record or copy it again.")
        # FFmpeg treats a playlist without an end tag as live: it skips to the last entries and then blocks.
        if header.startswith((b"#EXTM3U", b"ffconcat")):
            raise AudioError(f"{self.path} is a playlist: name the recordings themselves.")

    def _make_read_error(self, error: OSError) -> AudioError:
        return AudioError(f"Cannot read {self.path} ({error.strerror}): check the path.")
