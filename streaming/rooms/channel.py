"""Distributes the messages of one language to its viewers."""

import asyncio
from collections.abc import Hashable
from itertools import takewhile
from typing import NamedTuple


class ChannelMessage(NamedTuple):
    revision: int
    payload: str  # JSON, encoded once for all viewers
    is_speech: bool = False


class Channel:
    """A compacted log, which retains only the latest message for each key.

    A viewer has no queue, only a cursor: the last revision that it was sent. So a slow viewer skips
    intermediate states, uses no extra memory and delays no other viewer.
    """

    def __init__(self) -> None:
        self.viewer_count = 0
        self._messages: dict[Hashable, ChannelMessage] = {}  # in revision order
        self._published = asyncio.Event()
        self.history_task: asyncio.Task[None] | None = None  # calls `prepend_history`; viewers wait for it

    def publish(self, key: Hashable, message: ChannelMessage) -> None:
        """Append `message`, drop the previous message for `key`, and wake the waiting viewers."""
        self._messages.pop(key, None)
        self._messages[key] = message
        self._published.set()
        self._published.clear()

    def prepend_history(self, history: dict[Hashable, ChannelMessage]) -> None:
        """Insert `history` before the published messages, and take ownership of that dictionary.

        Its messages must be sorted by revision, and older than every published one.
        """
        for key in self._messages:
            history.pop(key, None)
        history.update(self._messages)
        self._messages = history

    def get_messages_after(self, revision: int) -> list[ChannelMessage]:
        """Return the retained messages that are newer than `revision`, oldest first."""
        newest_first = reversed(self._messages.values())
        return list(takewhile(lambda message: message.revision > revision, newest_first))[::-1]

    async def wait_for_message(self) -> None:
        """Wait until the next call of `publish`."""
        await self._published.wait()
