"""Writes one room's changes to the store, and retries the writes that failed, as on a full disk."""

import asyncio
import logging
from collections.abc import Callable, Hashable
from itertools import islice

from streaming.rooms.line import Line
from streaming.rooms.record import RoomRecord
from streaming.rooms.store import RoomStore, StorageError
from streaming.server.time_slicing import TimeSlicer

_RETRY_INTERVAL_S = 2
_MAX_WRITES_PER_ITERATION = 32  # of the event loop, so that a backlog of writes does not block it

log = logging.getLogger(__name__)

type _Write = Callable[[RoomStore], None]


class RoomWriter:
    """Saves the room `record` to `store`. It writes nothing if `store` is None, or after `close`."""

    def __init__(self, store: RoomStore | None, record: RoomRecord) -> None:
        self.error_message: str | None = None  # for the host, from a failed write until all are done
        self._store, self._record = store, record
        self._pending_writes: dict[Hashable, _Write] = {}  # the latest one for each database row
        self._flush_timer: asyncio.TimerHandle | None = None
        self._purging_store: RoomStore | None = None

    @property
    def is_saved(self) -> bool:
        """Whether the room is in a store, with no write pending."""
        return self._store is not None and not self._pending_writes

    def save_record(self) -> None:
        self._submit_write("record", lambda store: store.save_record(self._record))

    def save_line(self, line: Line) -> None:
        self._submit_write(line, lambda store: store.save_line(self._record, line))

    def save_received_bytes(self, speaker_id: str, byte_count: int) -> None:
        self._submit_write(
            ("received", speaker_id),
            lambda store: store.save_received_bytes(self._record, speaker_id, byte_count),
        )

    def mark_deleted(self) -> None:
        """Make the stored room unreachable, and stop writing. Call `purge_deleted` next."""
        if self._store:
            self._store.mark_deleted(self._record)
        self._purging_store, self._store = self._store, None

    async def purge_deleted(self, slicer: TimeSlicer) -> None:
        """Erase the deleted room from the database and its write-ahead log, in time slices of `slicer`."""
        if store := self._purging_store:
            for _ in store.purge_deleted(self._record):
                await slicer.pause()
                if not store.last_checkpoint.done():  # the log restarts only once a checkpoint has caught up
                    await asyncio.wrap_future(store.last_checkpoint)
            await asyncio.wrap_future(store.start_checkpoint(truncate=True))

    def close(self) -> None:
        """Try all pending writes once, and release the room's lock so that another server can acquire it."""
        self._flush_writes(len(self._pending_writes))
        if self._store:
            self._store.release(self._record)
        self._store = None

    def _submit_write(self, row_key: Hashable, write: _Write) -> None:
        """Queue `write`, which replaces any pending write with the same `row_key`, and flush the queue."""
        if self._store:
            self._pending_writes[row_key] = write
            self._flush_writes()

    def _flush_writes(self, max_writes: int = _MAX_WRITES_PER_ITERATION) -> None:
        """Run up to `max_writes` pending writes, and schedule another flush if any remain or one fails."""
        if self._flush_timer:
            self._flush_timer.cancel()
        if not self._store:
            return
        try:
            for row_key, write in list(islice(self._pending_writes.items(), max_writes)):
                write(self._store)
                del self._pending_writes[row_key]
            if self._pending_writes:
                self._flush_timer = asyncio.get_running_loop().call_later(0, self._flush_writes)
            else:
                self.error_message = None
        except StorageError as error:
            if not self.error_message:
                log.warning("%s", error)
            self.error_message = f"{error} Until then, new captions are only in the server's memory."
            self._flush_timer = asyncio.get_running_loop().call_later(_RETRY_INTERVAL_S, self._flush_writes)
