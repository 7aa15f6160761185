"""Atomic file writes, through a temporary file that is renamed, and the reporting of write errors."""

import os
import shutil
import stat
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from st.errors import ConfigError, Setting

_MAX_SYMLINK_DEPTH = 40

OUTPUT_SETTING, SPEAK_SETTING = Setting("output"), Setting("speak")

# Moves a finished temporary file to its destination.
Commit = Callable[[Path, Path], object]


def find_descriptor(path: Path) -> int | None:
    """Return the file descriptor that `path` names, such as 1 for /dev/stdout, or None for any other path."""
    descriptor_directory = os.path.realpath("/dev/fd")
    with suppress(OSError):  # readlink fails at the end of the chain of symlinks
        for _ in range(_MAX_SYMLINK_DEPTH):
            if path.name.isdecimal() and os.path.realpath(path.parent) == descriptor_directory:
                return int(path.name)
            path = path.parent / path.readlink()
    return None


def is_stream(path: Path) -> bool:
    """Return whether `path` is a descriptor, a device or a pipe, which is written to and never replaced.

    Raises OSError if `path` cannot be resolved, as for a symlink loop.
    """
    try:
        return find_descriptor(path) is not None or not stat.S_ISREG(path.stat().st_mode)
    except FileNotFoundError:
        return False


def open_in_place(path: Path) -> BinaryIO:
    """Open `path` for writing. A descriptor keeps its offset, so a shell's `>>` still appends."""
    descriptor = find_descriptor(path)
    return path.open("wb") if descriptor is None else open(descriptor, "wb", closefd=False)


@contextmanager
def write_atomically(path: Path, commit: Commit = Path.replace) -> Iterator[BinaryIO]:
    """Open a temporary file, which `commit` moves to `path` if the block succeeds.

    It inherits the mode of an existing file. A symlink is followed, and a stream is written directly.
    """
    if is_stream(path):
        with open_in_place(path) as file:
            yield file
        return
    path = Path(os.path.realpath(path))
    partial_path = path.with_name(f".st-{os.getpid()}-{threading.get_ident()}-{abs(hash(path.name))}.partial")
    with commit_on_success(partial_path, path, commit), partial_path.open("wb") as file:
        with suppress(OSError):  # `path` does not exist, or the file system has no modes
            shutil.copymode(path, partial_path)
        yield file


@contextmanager
def commit_on_success(partial_path: Path, path: Path, commit: Commit = Path.replace) -> Iterator[None]:
    """Move `partial_path`, which the block writes, to `path`. If the block fails, remove it instead."""
    try:
        yield
        commit(partial_path, path)
    finally:
        partial_path.unlink(missing_ok=True)


def remove_partial_files(directory: Path) -> None:
    """Remove the temporary files of killed processes under `directory`, where no other may be writing."""
    for partial_path in directory.rglob(".st-*.partial"):
        partial_path.unlink()


def save_file(path: Path, content: str | bytes, commit: Commit = Path.replace) -> None:
    """Write `content` atomically, creating the directory of `path`. Raises ConfigError if that fails."""
    with convert_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(path, commit) as file:
            file.write(content.encode(errors="backslashreplace") if isinstance(content, str) else content)


def print_result(text: str) -> None:
    """Write and flush `text` to standard output. Raises ConfigError if that fails, as on a full disk."""
    with convert_write_errors("standard output"):
        try:
            # Unbuffered output ignores a short write, so the last character is a second write that fails.
            print(text[:-1], end=text[-1:], flush=True)
        except OSError:  # discard the buffered text, which would fail again at exit
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise


@contextmanager
def convert_write_errors(path: Path | str, setting: Setting | str = OUTPUT_SETTING) -> Iterator[None]:
    """Raise an OSError of the block as a ConfigError that names `path` and the `setting` that chose it."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise ConfigError(t"Cannot write {path} ({error.strerror}): give {setting} another path.") from error
