"""Writes the files that users name with `output` or `speak`, without losing what is already there.

Every command uses this module for such files:

- Before any work, `ProtectedInputs.check_output` refuses an output that is one of the command's inputs.
- On writing, a file that st did not write, or that changed since, is renamed to a backup.

Cache entries, which users do not edit, are written with `st.utils.atomic_write` directly.
"""

import filecmp
import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import BinaryIO

from st.errors import ConfigError, Setting
from st.utils.atomic_write import (
    OUTPUT_SETTING,
    SPEAK_SETTING,
    convert_write_errors,
    is_stream,
    open_in_place,
    save_file,
    write_atomically,
)
from st.utils.output_checksums import is_unmodified_output, record_checksum

_BACKUP_SUFFIX = ".bak"  # last in the name, so that no *.srt or *.jsonl glob matches a backup

log = logging.getLogger(__name__)


class ProtectedInputs:
    """A command's input files, compared by inode so that links and other spellings of a path match too."""

    def __init__(self, paths: Iterable[Path]) -> None:
        """`paths` is consumed only once an output exists, so it may be a slow generator."""
        self._paths = paths

    @cached_property
    def _paths_by_inode(self) -> dict[tuple[int, int], Path]:
        return {inode: path for path in self._paths if (inode := _get_inode(path))}

    def check_output(self, path: Path, setting: Setting = OUTPUT_SETTING) -> None:
        """Raise ConfigError if writing `path`, which `setting` chose, would overwrite an input."""
        if (inode := _get_inode(path)) and (input_path := self._paths_by_inode.get(inode)):
            raise ConfigError(
                t"Writing {path} would overwrite the input {input_path}: give {setting} another path."
            )

    def check_outputs(self, paths: Iterable[Path]) -> None:
        for path in paths:
            self.check_output(path)


def check_speech_output(path: Path) -> None:
    """Raise ConfigError if the speech output `path` exists and is not an unmodified output of st."""
    with convert_write_errors(path, SPEAK_SETTING):
        if _needs_backup(path):
            raise ConfigError(
                t"{path} exists and is not an unmodified output of st: "
                t"give {SPEAK_SETTING} another path, or move the file."
            )


def open_output_file(path: Path) -> AbstractContextManager[BinaryIO]:
    """Open a temporary file that atomically replaces `path` if the block succeeds."""
    return write_atomically(path, install_output)


def write_output(path: Path, content: str | bytes) -> None:
    """Write `path` atomically, creating its directory. Raises ConfigError if it cannot be written."""
    save_file(path, content, install_output)


@contextmanager
def open_incremental_output(path: Path) -> Iterator[BinaryIO]:
    """Open `path` itself, for live output that cannot be reproduced and so must survive an interruption."""
    if _needs_backup(path):
        _move_to_backup(path.resolve())
    file = open_in_place(path)
    try:
        with file:
            yield file
    finally:
        if not is_stream(path) and path.exists():
            record_checksum(path, path)


def install_output(source: Path, path: Path) -> None:
    """Move the finished file `source` to `path`."""
    if _needs_backup(path) and not _has_same_content(source, path):
        _move_to_backup(path)
    record_checksum(source, path)
    source.replace(path)


def remove_output(path: Path) -> None:
    """Remove an obsolete output file or directory, if it exists. Modified files remain as backups."""
    if path.is_symlink():
        path.unlink()
    elif path.is_dir():
        for entry in list(path.iterdir()):
            if entry.suffix != _BACKUP_SUFFIX:
                remove_output(entry)
        if not any(path.iterdir()):
            path.rmdir()
    elif _needs_backup(path):
        _move_to_backup(path)
    else:
        path.unlink(missing_ok=True)


def _needs_backup(path: Path) -> bool:
    if is_stream(path) or not path.exists() or not path.stat().st_size:
        return False
    return not (os.access(path, os.R_OK) and is_unmodified_output(path))


def _move_to_backup(path: Path) -> None:
    """Rename `path` to NAME.bak, NAME.2.bak and so on. Only a backup with the same content is reused."""
    for number in count(1):
        backup = path.with_name(f"{path.name}{f'.{number}' * (number > 1)}{_BACKUP_SUFFIX}")
        try:
            backup.touch(exist_ok=False)  # reserves the name against concurrent processes
        except FileExistsError:
            if backup.is_symlink() or not _has_same_content(path, backup):
                continue
        path.replace(backup)
        log.warning("%s was not written by st, or was modified since: it is kept as %s.", path, backup.name)
        return


def _has_same_content(first: Path, second: Path) -> bool:
    filecmp.clear_cache()  # its key is the size and mtime, which an edit can leave unchanged
    with suppress(PermissionError):
        return filecmp.cmp(first, second, shallow=False)
    return False


def _get_inode(path: Path) -> tuple[int, int] | None:
    """Return the device and inode number of a regular file, or None for any other path."""
    if not path.is_file():
        return None
    status = path.stat()
    return status.st_dev, status.st_ino
