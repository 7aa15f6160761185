"""Looks up rooms by key or id, loads them from the store, and evicts them from memory."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress

from st.errors import StError
from streaming.errors import BusyError, StoppingError
from streaming.rooms.clips import ClipCache
from streaming.rooms.line import Line
from streaming.rooms.meeting import Meeting
from streaming.rooms.record import ROLES, Role, RoomRecord
from streaming.rooms.room import Room
from streaming.rooms.store import RoomStore
from streaming.server.context import SHUTDOWN_TIMEOUT_S, ServerContext

MAX_ROOMS = 100  # in memory; unused stored rooms are evicted above it, and only open ones block a new room
MAX_ENDED_ROOMS = 1000  # without a store, where eviction loses the transcript
UNSAVED_IDLE_TIMEOUT_S = 24 * 3600  # after this, a room that exists only in memory is discarded
SAVED_IDLE_TIMEOUT_S = 600  # after this, a stored room is unloaded
_SWEEP_INTERVAL_S = 30
# How long shutdown waits for the speakers' last words. The remaining 2 s are for sending them to viewers.
_DRAIN_TIMEOUT_S = SHUTDOWN_TIMEOUT_S - 2


class RoomNotFoundError(StError):
    code = "no_room"

    def __init__(self) -> None:
        super().__init__("This link leads to no meeting: it is incomplete, or the meeting is gone.")


class RoomRegistry:
    """The meetings that are loaded on this server. Without a `store`, they exist only in memory."""

    def __init__(self, context: ServerContext, store: RoomStore | None) -> None:
        self._context, self.store = context, store
        self._meetings: list[Meeting] = []
        self._clips = ClipCache()
        self._freeing_tasks: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def lifespan(self) -> AsyncIterator[None]:
        """Sweep idle rooms while the server runs, and drain all meetings when it stops.

        As the ASGI lifespan, it makes shutdown wait even for speakers that are currently disconnected.
        """
        maintenance_task = asyncio.create_task(self._run_maintenance())
        with suppress(asyncio.CancelledError):  # by a second Ctrl-C
            yield
            await maintenance_task

    def check_capacity(self) -> None:
        """Evict unused rooms, and raise `BusyError` or `StoppingError` if no room can be created now."""
        self._check_running()
        self._evict_rooms()
        if sum(not meeting.record.ended for meeting in self._meetings) >= MAX_ROOMS:
            raise BusyError(f"The server has {MAX_ROOMS} open rooms: end one, or try again later.")

    def create_room(self, record: RoomRecord) -> None:
        """Store and load a new room for `record`. Raises the errors of `check_capacity`."""
        self.check_capacity()
        if self.store:
            self.store.create(record)
        self._add_meeting(record)

    @asynccontextmanager
    async def open_meeting(self, key: str | None, required_role: Role) -> AsyncIterator[Meeting]:
        """Load the meeting of `key`, which must grant at least `required_role`, and pin it in memory."""
        meeting = self.find_loaded(key) or self.acquire(key)
        if not (role := meeting.record.get_role(key)):
            raise RoomNotFoundError
        if ROLES.index(role) > ROLES.index(required_role):
            raise StError(f"That needs the {required_role}'s link, and this is the {role}'s.", "forbidden")
        with meeting.pin():
            await meeting.wait_until_loaded()
            yield meeting

    def find_loaded(self, id_or_key: str | None) -> Meeting | None:
        """Return the loaded meeting that has `id_or_key`, or None if there is none or it has closed."""
        self._sweep_meetings()
        matches = (m for m in self._meetings if id_or_key == m.record.id or m.record.get_role(id_or_key))
        return next((meeting for meeting in matches if not meeting.close_reason), None)

    def acquire(self, id_or_key: str | None) -> Meeting:
        """Lock the stored room that has `id_or_key`, and start loading it.

        Raises `RoomNotFoundError`, or `WrongReplicaError` if another server holds its lock.
        """
        self._check_running()
        stored = self.store.acquire(id_or_key) if self.store and id_or_key and id_or_key.isascii() else None
        if not stored:
            raise RoomNotFoundError
        self._evict_rooms()
        return self._add_meeting(stored.record, stored.lines, stored.received_bytes)

    def _check_running(self) -> None:
        if self._context.stopping.is_set():
            raise StoppingError

    async def _run_maintenance(self) -> None:
        """Sweep periodically until the server stops, and then drain every meeting.

        Requests trigger sweeps too, but a server that receives none must still release its idle rooms.
        """
        while not self._context.stopping.is_set():
            with suppress(TimeoutError):
                async with asyncio.timeout(_SWEEP_INTERVAL_S):
                    await self._context.stopping.wait()
            self._sweep_meetings()
        await asyncio.gather(*map(_drain_meeting, self._meetings))

    def _add_meeting(
        self, record: RoomRecord, lines: Iterable[Line] = (), received_bytes: dict[str, int] | None = None
    ) -> Meeting:
        room = Room(record, self.store, self._context.slicer, received_bytes)
        self._meetings.append(Meeting(self._context, room, self._clips, lines))
        return self._meetings[-1]

    def _evict_rooms(self) -> None:
        """Evict unused rooms until one more fits: ended rooms first, and then the least recently used."""
        self._sweep_meetings()
        unused = [meeting for meeting in self._meetings if not meeting.is_in_use]
        if self.store:
            candidates = [meeting for meeting in unused if meeting.room.writer.is_saved]
            excess_count = len(self._meetings) + 1 - MAX_ROOMS
        else:
            candidates = [meeting for meeting in unused if meeting.record.ended]
            excess_count = len(candidates) - MAX_ENDED_ROOMS
        candidates.sort(key=lambda meeting: (not meeting.record.ended, -meeting.idle_s))
        for meeting in candidates[: max(0, excess_count)]:
            _close_idle_meeting(meeting)
        self._sweep_meetings()

    def _sweep_meetings(self) -> None:
        """Close the meetings whose idle timeout has expired, and free closed ones that have no clients."""
        for meeting in self._meetings:
            timeout_s = SAVED_IDLE_TIMEOUT_S if meeting.room.writer.is_saved else UNSAVED_IDLE_TIMEOUT_S
            if meeting.idle_s >= timeout_s:
                _close_idle_meeting(meeting)
            if meeting.close_reason and not meeting.is_in_use:
                self._freeing_tasks.add(task := asyncio.create_task(meeting.room.free_lines()))
                task.add_done_callback(self._freeing_tasks.discard)
        self._meetings = [
            meeting for meeting in self._meetings if meeting.is_in_use or not meeting.close_reason
        ]


def _close_idle_meeting(meeting: Meeting) -> None:
    meeting.close(StError("The meeting was left unused for too long: try again.", "idle"))


async def _drain_meeting(meeting: Meeting) -> None:
    """Wait for the last words of `meeting`, and close it so that another server can acquire its room."""
    with suppress(TimeoutError):
        async with asyncio.timeout(_DRAIN_TIMEOUT_S):
            await meeting.finish_speakers()
    meeting.close(StoppingError())
