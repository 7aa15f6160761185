"""Reads text files line by line, with gzip support and a limit on line length."""

import gzip
import io
import json
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TextIO

from st.errors import DataError
from st.utils.compression import check_gzip_size

MAX_LINE_LENGTH = 10_000_000  # characters
_SAMPLE_BYTES = 100_000


@contextmanager
def open_binary(path: Path) -> Iterator[io.BufferedReader | gzip.GzipFile]:
    """Open `path`, decompressing a .gz file. I/O and decoding errors in the block become `DataError`."""
    try:
        if path.is_fifo():
            raise DataError(f"{path} is a pipe, which cannot be read twice: save it as a file.")
        if is_compressed := path.suffix.lower() == ".gz":
            check_gzip_size(path)
        with gzip.open(path) if is_compressed else path.open("rb") as file:
            yield file
    except UnicodeError:
        raise DataError(f"{path} is not UTF-8 text: save it as UTF-8.") from None
    except gzip.BadGzipFile, EOFError, zlib.error:
        raise DataError(f"{path} is damaged or cut short: copy it again.") from None
    except OSError as error:
        raise DataError(f"Cannot read {path} ({error.strerror}): check the path.") from error


@contextmanager
def open_text(path: Path, newline: str | None = None, encoding: str | None = None) -> Iterator[TextIO]:
    """Open `path` as text. Without `encoding`, it must be UTF-8, UTF-16 or UTF-32."""
    with open_binary(path) as file:
        yield io.TextIOWrapper(file, encoding or json.detect_encoding(file.peek(4)[:4]), newline=newline)


def read_sample(file: io.BufferedIOBase) -> bytes:
    """Return the first block of `file`, followed by the first later block that is not ASCII."""
    blocks = iter(lambda: file.read(_SAMPLE_BYTES) + file.readline(_SAMPLE_BYTES), b"")
    first_block = next(blocks, b"")
    if not first_block.isascii() or b"\0" in first_block:
        return first_block
    return first_block + next((block for block in blocks if not block.isascii()), b"")


def read_lines(path: Path, newline: str | None = None, encoding: str | None = None) -> Iterator[str]:
    """Yield the lines of `path` with their terminators. Raises `DataError` above `MAX_LINE_LENGTH`."""
    with open_text(path, newline, encoding) as file:
        for line_number, line in enumerate(iter(partial(file.readline, MAX_LINE_LENGTH + 1), ""), 1):
            if len(line) > MAX_LINE_LENGTH:
                raise DataError(
                    f"{path}, line {line_number}: it exceeds the limit of {MAX_LINE_LENGTH:,} characters."
                )
            yield line


def read_numbered_lines(path: Path, encoding: str | None = None) -> Iterator[tuple[int, str]]:
    """Yield the line number, from 1, and the text of each line of `path`, without its terminator.

    A carriage return ends a line only in a file that has no line feed.
    """
    with open_text(path, "\n", encoding) as file:
        newline = "\n" if file.readline(MAX_LINE_LENGTH).endswith("\n") else "\r"
    for line_number, line in enumerate(read_lines(path, newline, encoding), 1):
        yield line_number, line.rstrip("\r\n")


def count_lines(path: Path) -> tuple[int, int]:
    """Return the number of lines in `path`, with and without its trailing blank lines."""
    line_count = last_nonblank_line = 0
    for line_count, line in read_numbered_lines(path):
        last_nonblank_line = line_count if line.strip() else last_nonblank_line
    return line_count, last_nonblank_line


def read_sentences(path: Path, expected_count: int, item_name: str) -> list[str]:
    """Return the `expected_count` stripped lines of `path`, ignoring trailing blank lines.

    Raise `DataError` for any other count. Its message uses `item_name`, a plural, for what the lines
    correspond to.
    """
    lines = [line.strip() for _, line in read_numbered_lines(path)]
    if len(lines) < expected_count or any(lines[expected_count:]):
        raise DataError(
            f"{path} has {len(lines)} lines for {expected_count} {item_name}: "
            "give one line for each, in the same order."
        )
    return lines[:expected_count]


def format_lines(texts: Iterable[str]) -> str:
    """Return `texts` as one line each, with all whitespace collapsed to single spaces."""
    return "".join(" ".join(text.split()) + "\n" for text in texts)
