"""Records the checksum of each output file, to detect files that st did not write or that changed since.

The checksum is an extended attribute of the file, so it moves and disappears with the file. Where extended
attributes are unsupported, it goes to a bounded table in the cache. A missing record is always safe: the file
then counts as modified.
"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from st.utils.cache_directory import get_cache_directory
from st.utils.hashing import hash_file

_ATTRIBUTE = "user.st.sha256"
_XATTR_ERRORS = (OSError, AttributeError)  # os has the xattr functions only on Linux
_TABLE_ERRORS = (OSError, sqlite3.Error)
_MAX_ROW_COUNT = 100_000


def record_checksum(file: Path, destination: Path) -> None:
    """Record the content of `file` as st's output. `destination` is the path that it has or will have."""
    checksum = hash_file(file)
    try:
        os.setxattr(file, _ATTRIBUTE, checksum.encode())
    except _XATTR_ERRORS:
        with suppress(*_TABLE_ERRORS), _open_table() as table:
            row = table.execute("REPLACE INTO checksums VALUES (?, ?)", (_get_key(destination), checksum))
            table.execute("DELETE FROM checksums WHERE rowid <= ? - ?", (row.lastrowid, _MAX_ROW_COUNT))


def is_unmodified_output(file: Path) -> bool:
    """Return whether st wrote `file` and its content has not changed since."""
    checksum = _read_checksum(file)
    return checksum is not None and checksum == hash_file(file)


def _read_checksum(file: Path) -> str | None:
    with suppress(*_XATTR_ERRORS):
        return os.getxattr(file, _ATTRIBUTE).decode(errors="replace")
    if _get_table_path().exists():
        with suppress(*_TABLE_ERRORS), _open_table() as table:
            row = table.execute("SELECT sha256 FROM checksums WHERE path = ?", (_get_key(file),)).fetchone()
            return row[0] if row else None
    return None


def _get_key(file: Path) -> bytes:
    return os.fsencode(file.resolve())


def _get_table_path() -> Path:
    return get_cache_directory() / "outputs.sqlite"


@contextmanager
def _open_table() -> Iterator[sqlite3.Connection]:
    path = _get_table_path()
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("PRAGMA synchronous = OFF")
        connection.execute("CREATE TABLE IF NOT EXISTS checksums (path BLOB PRIMARY KEY, sha256 TEXT)")
        yield connection
