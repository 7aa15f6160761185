"""Stores rooms in SQLite. Text is stored before it is published, so a crash loses none that was shown.

Several servers may share a data directory. Each room has a file lock, and only its holder reads or writes the
room. The operating system releases the lock when that process exits for any reason, and never while the
process could still write.
"""

import json
import sqlite3
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from filelock import BaseFileLock, FileLock, Timeout

from st.errors import ConfigError, Setting, StError
from streaming.rooms.line import Line
from streaming.rooms.record import ROLES, RoomRecord

SCHEMA_VERSION = 1
DATABASE_FILENAME = "rooms.sqlite"
_SETUP_LOCK_TIMEOUT_S = 10
_LINES_PER_STATEMENT = 32  # statements run on the event loop, so each must be short
_CHANGES_PER_CHECKPOINT = 500

_SCHEMA = f"""
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA wal_autocheckpoint = 10000; -- a fallback: see RoomStore.start_checkpoint
PRAGMA secure_delete = ON;
PRAGMA foreign_keys = ON;
CREATE TABLE IF NOT EXISTS rooms (
    id TEXT PRIMARY KEY, host TEXT UNIQUE, speaker TEXT UNIQUE, viewer TEXT UNIQUE, record TEXT);
CREATE TABLE IF NOT EXISTS lines (
    room TEXT REFERENCES rooms ON DELETE CASCADE, id INTEGER, line TEXT, PRIMARY KEY (room, id));
CREATE TABLE IF NOT EXISTS speakers (
    room TEXT REFERENCES rooms ON DELETE CASCADE, id TEXT, received INTEGER, PRIMARY KEY (room, id));
PRAGMA user_version = {SCHEMA_VERSION};
"""


class StorageError(StError):
    """The data directory cannot be read or written."""

    code = "storage"


class WrongReplicaError(StError):
    """Another server should handle this request."""

    code = "elsewhere"


class StoredRoom(NamedTuple):
    record: RoomRecord
    lines: Iterator[Line]  # read from the database as it is consumed
    received_bytes: dict[str, int]  # by speaker id


class RoomStore:
    """The database of a data directory, and the room locks that this server holds in it."""

    def __init__(self, data_directory: Path) -> None:
        """Open or create the store in `data_directory`. Raises `ConfigError` if it is unusable."""
        path, self._lock_directory = data_directory / DATABASE_FILENAME, data_directory / "locks"
        self._locks: dict[str, BaseFileLock] = {}  # by room id
        self._database_path, self._checkpointed_changes = path, 0
        self._checkpoint_executor = ThreadPoolExecutor(1, "st-checkpoint")
        self.last_checkpoint = self._checkpoint_executor.submit(lambda: None)
        try:
            data_directory.mkdir(0o700, parents=True, exist_ok=True)
            self._lock_directory.mkdir(exist_ok=True)
            # Switching to WAL mode ignores SQLite's busy timeout, so servers that start together take turns.
            with FileLock(data_directory / "server.lock", _SETUP_LOCK_TIMEOUT_S):
                path.touch(0o600)
                self._database = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
                if (version := self._database.execute("PRAGMA user_version").fetchone()[0]) > SCHEMA_VERSION:
                    raise ConfigError(f"{path} is of version {version}, from a newer st: upgrade st.")
                self._database.executescript(_SCHEMA)
                self._finish_interrupted_deletions()
        except Timeout:
            raise ConfigError(
                t"Another server has locked {data_directory}: stop it, or change {Setting('data_directory')}."
            ) from None
        except (OSError, sqlite3.Error) as error:
            raise ConfigError(
                t"Cannot use {path} ({error}): set {Setting('data_directory')} to another directory."
            ) from error

    def create(self, record: RoomRecord) -> None:
        """Store the new room `record`, and hold its lock until `release`."""
        with self._acquire_lock(record):
            self.save_record(record)

    def acquire(self, id_or_key: str) -> StoredRoom | None:
        """Return the room that has `id_or_key`, or None, and hold its lock until `release`.

        Raises `WrongReplicaError` if another server holds the lock.
        """
        if not (unlocked_record := self._find_record(id_or_key)):
            return None
        with self._acquire_lock(unlocked_record):
            if record := self._find_record(id_or_key):  # the previous holder may just have changed it
                rows = self._execute_sql("SELECT id, received FROM speakers WHERE room = ?", record.id)
                return StoredRoom(record, self.read_lines(record), dict(rows))
        self.release(unlocked_record)
        return None

    def release(self, record: RoomRecord) -> None:
        """Release the lock of the room `record`."""
        self._locks.pop(record.id).release()

    def save_record(self, record: RoomRecord) -> None:
        row = (record.id, *(record.keys[role] for role in ROLES), json.dumps(asdict(record)))
        self._execute_sql(
            "INSERT INTO rooms VALUES (?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET record = ?5",
            *row,
        )

    def save_line(self, record: RoomRecord, line: Line) -> None:
        """Insert or replace `line` in the room `record`. Pending text and error codes are not stored."""
        captions = {lang: [committed, words] for lang, committed, words in line.dump_captions()}
        values = [
            line.speaker,
            line.source,
            line.start_s,
            line.end_s,
            captions,
            line.is_closed,
            sorted(line.complete_languages),
        ]
        self._execute_sql("REPLACE INTO lines VALUES (?, ?, ?)", record.id, line.id, json.dumps(values))

    def save_received_bytes(self, record: RoomRecord, speaker_id: str, byte_count: int) -> None:
        self._execute_sql("REPLACE INTO speakers VALUES (?, ?, ?)", record.id, speaker_id, byte_count)

    def mark_deleted(self, record: RoomRecord) -> None:
        """Make the room unreachable in one write. Call `purge_deleted` next, or a restart purges it."""
        self._execute_sql(
            "UPDATE rooms SET host = NULL, speaker = NULL, viewer = NULL, record = NULL WHERE id = ?",
            record.id,
        )
        self.release(record)
        (self._lock_directory / record.id).unlink(missing_ok=True)

    def purge_deleted(self, record: RoomRecord) -> Iterator[None]:
        """Delete the rows of the room `record`, and yield after each batch.

        The text remains in the write-ahead log until a checkpoint truncates it.
        """
        while self._execute_sql(
            "DELETE FROM lines WHERE rowid IN (SELECT rowid FROM lines WHERE room = ? LIMIT ?) RETURNING id",
            record.id,
            _LINES_PER_STATEMENT,
        ):
            yield
        self._execute_sql("DELETE FROM rooms WHERE id = ?", record.id)

    def start_checkpoint(self, truncate: bool = False) -> Future[None]:
        """Start `_run_checkpoint` on a background thread, because it blocks on disk I/O."""
        self._checkpointed_changes = self._database.total_changes
        self.last_checkpoint = self._checkpoint_executor.submit(self._run_checkpoint, truncate)
        return self.last_checkpoint

    def list_records(self) -> list[RoomRecord]:
        """Return the record of every room that is not deleted, oldest first."""
        rows = self._execute_sql("SELECT record FROM rooms WHERE record IS NOT NULL ORDER BY rowid")
        return [RoomRecord(**json.loads(record)) for (record,) in rows]

    def read_lines(self, record: RoomRecord) -> Iterator[Line]:
        """Yield the lines of the room `record` in id order, reading one small batch at a time."""
        statement, last_id = "SELECT id, line FROM lines WHERE room = ? AND id > ? ORDER BY id LIMIT ?", -1
        while rows := self._execute_sql(statement, record.id, last_id, _LINES_PER_STATEMENT):
            yield from (_decode_line(line_id, *json.loads(values)) for line_id, values in rows)
            last_id = rows[-1][0]

    def _finish_interrupted_deletions(self) -> None:
        """Purge the rooms that a server marked as deleted before it exited."""
        for (room_id,) in self._database.execute("SELECT id FROM rooms WHERE record IS NULL").fetchall():
            self._database.execute("DELETE FROM rooms WHERE id = ?", [room_id])
            self._run_checkpoint(truncate=True)

    def _find_record(self, id_or_key: str) -> RoomRecord | None:
        rows = self._execute_sql(
            "SELECT record FROM rooms WHERE (id = ?1 OR host = ?1 OR speaker = ?1 OR viewer = ?1)"
            " AND record IS NOT NULL",
            id_or_key,
        )
        return RoomRecord(**json.loads(rows[0][0])) if rows else None

    @contextmanager
    def _acquire_lock(self, record: RoomRecord) -> Iterator[None]:
        """Acquire the lock of the room `record`. It stays held after the block, unless the block raises."""
        lock = FileLock(self._lock_directory / record.id, timeout=0, thread_local=False)
        with _wrap_storage_errors():
            try:
                lock.acquire()
            except Timeout:
                raise WrongReplicaError("Another server holds this meeting: try again shortly.") from None
        self._locks[record.id] = lock
        try:
            yield
        except BaseException:
            self.release(record)
            raise

    def _execute_sql(self, statement: str, *parameters: Any) -> list[Any]:
        """Execute `statement` with `parameters`, return its rows, and start a checkpoint if one is due."""
        with _wrap_storage_errors():
            rows = self._database.execute(statement, parameters).fetchall()
        if self._database.total_changes >= self._checkpointed_changes + _CHANGES_PER_CHECKPOINT:
            self.start_checkpoint()
        return rows

    def _run_checkpoint(self, truncate: bool) -> None:
        """Copy the write-ahead log into the database. `truncate` also empties the log file."""
        with _wrap_storage_errors(), closing(sqlite3.connect(self._database_path)) as database:
            database.execute("PRAGMA wal_checkpoint(PASSIVE)")  # does the copying, and blocks no writer
            if truncate:
                database.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _decode_line(
    line_id: int,
    speaker: str,
    source: str,
    start_s: float,
    end_s: float,
    captions: dict[str, Any],
    is_closed: bool,
    complete_languages: list[str],
) -> Line:
    """Build a line from its id and the values that `RoomStore.save_line` stored, in that order."""
    line = Line(
        line_id, speaker, source, start_s, end_s, is_closed=is_closed, complete_languages=complete_languages
    )
    for lang, (committed, words) in captions.items():
        line.load_caption(lang, committed, words)
    return line


@contextmanager
def _wrap_storage_errors() -> Iterator[None]:
    """Convert the block's file system and SQLite errors to `StorageError`."""
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        raise StorageError(f"Cannot access the data directory ({error}): check its disk.") from error
