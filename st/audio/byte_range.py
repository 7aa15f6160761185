"""A read-only view of a range of bytes, with its own file position."""

import io
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

_SCAN_BYTES = 1 << 20
_MAX_MATCH_BYTES = 256


class ByteRange(io.RawIOBase):
    """A seekable file object for `size` bytes from offset `start` of another file."""

    def __init__(self, read_source: Callable[[int, int], bytes], start: int, size: int, name: str) -> None:
        """`read_source(offset, count)` reads the underlying file. FFmpeg probes the extension of `name`."""
        self.name, self.size = name, size
        self._read_source, self._start, self._position = read_source, start, 0

    @classmethod
    def from_file(cls, file: BinaryIO) -> ByteRange:
        """Return a view of all of `file`. Reading the view moves the position of `file`."""

        def read_source(offset: int, count: int) -> bytes:
            file.seek(offset)
            return file.read(count)

        return cls(read_source, 0, file.seek(0, os.SEEK_END), str(getattr(file, "name", "")))

    @classmethod
    def from_path(cls, path: Path) -> ByteRange:
        """Return a view that holds no file descriptor between reads, so it need not be closed."""

        def read_source(offset: int, count: int) -> bytes:
            with path.open("rb", buffering=0) as file:
                file.seek(offset)
                return file.read(count)

        return cls(read_source, 0, path.stat().st_size, path.name)

    def get_subrange(self, start: int, end: int) -> ByteRange:
        """Return a view from byte `start` to byte `end` of this range, positioned at its start."""
        return ByteRange(self._read_source, self._start + start, end - start, self.name)

    def read_at(self, offset: int, count: int) -> bytes:
        """Return up to `count` bytes from `offset`, without changing the position."""
        count = min(count, self.size - offset)
        return self._read_source(self._start + offset, count) if count > 0 else b""

    def find_matches(self, pattern: re.Pattern[bytes]) -> Iterator[tuple[int, re.Match[bytes]]]:
        """Yield each match of `pattern` with its offset. A match may span `_MAX_MATCH_BYTES` at most."""
        for chunk_offset in range(0, self.size, _SCAN_BYTES):
            for match in pattern.finditer(self.read_at(chunk_offset, _SCAN_BYTES + _MAX_MATCH_BYTES)):
                if match.start() < _SCAN_BYTES:
                    yield chunk_offset + match.start(), match

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self.size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        chunk = self.read_at(self._position, len(buffer))
        buffer[: len(chunk)] = chunk
        self._position += len(chunk)
        return len(chunk)
