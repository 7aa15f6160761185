"""A room's lines, and the channels that carry them to its viewers."""

import asyncio
import json
import logging
import time
from collections.abc import Callable, Hashable, Iterable
from operator import attrgetter
from typing import Any

from st.errors import StError
from streaming.errors import HTTP_FIELDS, format_client_error
from streaming.rooms.channel import Channel, ChannelMessage
from streaming.rooms.line import Line
from streaming.rooms.record import RoomRecord
from streaming.rooms.store import RoomStore
from streaming.rooms.writer import RoomWriter
from streaming.server.time_slicing import TimeSlicer

log = logging.getLogger(__name__)


class Room:
    """The state that viewers see. Each change gets a new revision, and is saved before it is published."""

    def __init__(
        self,
        record: RoomRecord,
        store: RoomStore | None,
        slicer: TimeSlicer,
        received_bytes: dict[str, int] | None = None,
    ) -> None:
        self.record, self.writer, self._slicer = record, RoomWriter(store, record), slicer
        self.lines: list[Line] = []
        self.received_bytes = received_bytes or {}  # by speaker id: the offset at which its audio resumes
        self.channels: dict[str, Channel] = {}  # by language, only for those that have viewers
        self.problems: dict[str, str] = {}  # shown to the host: the latest error message on each topic
        self.on_line_changed: Callable[[Line], None] = lambda _: None
        self.revision = 0
        self._status: dict[str, Any] = {}

    async def load_lines(self, stored_lines: Iterable[Line]) -> None:
        """Append `stored_lines` in time slices, and close any that the previous server left open."""
        async for line in self._slicer.iterate(stored_lines):
            line.force_close()
            line.revision = self._allocate_revision()
            self.lines.append(line)

    async def free_lines(self) -> None:
        """Deallocate the lines in slices. Freeing a long room all at once would block the event loop."""
        lines, self.lines = self.lines, []
        async for _ in self._slicer.iterate(range(len(lines))):
            lines.pop()

    def get_elapsed_s(self) -> float:
        """Return the time on the room's clock. The first call for a new room starts that clock."""
        if self.record.began_at is None:
            self.record.began_at = time.time()
            self.writer.save_record()
        return time.time() - self.record.began_at

    def add_line(self, speaker: str, source: str, start_s: float) -> Line:
        """Append and return an empty line with the next id. The caller must publish it."""
        self.lines.append(Line(self.lines[-1].id + 1 if self.lines else 0, speaker, source, start_s, start_s))
        return self.lines[-1]

    def publish_line(self, line: Line, langs: Iterable[str] | None = None, save: bool = True) -> None:
        """Give `line` a new revision, and publish it in `langs` (default: all). `save` stores it first."""
        if save:
            self.writer.save_line(line)
        line.revision = self._allocate_revision()
        for lang in self.channels.keys() & (self.channels if langs is None else langs):
            self.channels[lang].publish(line.id, _encode_message(line.build_message(lang)))
        self.on_line_changed(line)

    def publish_status(self, **status: Any) -> None:
        """Merge the fields `status` into the `room` message, and publish it on every channel."""
        self._status = {**self._status, **status, "type": "room", "revision": self._allocate_revision()}
        for channel in self.channels.values():
            channel.publish("room", _encode_message(self._status))

    def publish_speech(self, lang: str, key: str, speech: dict[str, Any]) -> None:
        """Publish the message `speech` under `key`, if `lang` has a channel."""
        if channel := self.channels.get(lang):
            channel.publish(key, _encode_message(speech | {"revision": self._allocate_revision()}))

    def open_channel(self, lang: str) -> Channel:
        """Return the channel for `lang`. A new one gets the earlier lines from its `history_task`."""
        if lang not in self.channels:
            channel = self.channels[lang] = Channel()
            # A change in another language raises a line's revision too, so take a snapshot of the order now.
            lines = sorted(self.lines, key=attrgetter("revision"))
            revisions = [line.revision for line in lines]
            channel.history_task = asyncio.create_task(
                self._publish_history(channel, lang, lines, revisions, _encode_message(self._status))
            )
        return self.channels[lang]

    def close_channel(self, lang: str) -> None:
        if history_task := self.channels.pop(lang).history_task:
            history_task.cancel()

    async def _publish_history(
        self, channel: Channel, lang: str, lines: list[Line], revisions: list[int], status: ChannelMessage
    ) -> None:
        """Prepend to `channel` the messages of `status` and of `lines`, which had the sorted `revisions`."""
        history: dict[Hashable, ChannelMessage] = {}
        async for line, revision in self._slicer.iterate(zip(lines, revisions, strict=True)):
            if revision > status.revision:
                history.setdefault("room", status)
            history[line.id] = _encode_message(line.build_message(lang) | {"revision": revision})
        history.setdefault("room", status)
        channel.prepend_history(history)

    def record_problem(self, error: StError, topic: str) -> None:
        """Show `error` to the host as the latest problem on `topic`, and log it unless it is a repeat."""
        message = format_client_error(error, HTTP_FIELDS)
        if self.problems.get(topic) != message:
            self.problems[topic] = message
            log.warning("%s", error)

    def record_received_bytes(self, speaker_id: str, byte_count: int) -> None:
        """Save `byte_count` as the resume offset of `speaker_id`, so that no audio is captioned twice."""
        if byte_count != self.received_bytes.get(speaker_id, 0):
            self.received_bytes[speaker_id] = byte_count
            self.writer.save_received_bytes(speaker_id, byte_count)

    def _allocate_revision(self) -> int:
        """Return a new revision. It is the Unix time in microseconds, so it increases across restarts."""
        self.revision = max(self.revision + 1, time.time_ns() // 1000)
        return self.revision


def _encode_message(message: dict[str, Any]) -> ChannelMessage:
    return ChannelMessage(
        message["revision"], json.dumps(message, ensure_ascii=False), message["type"] == "speech"
    )
