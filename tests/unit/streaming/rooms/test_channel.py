"""Message retention and revision order in a channel."""

import asyncio
from itertools import count

from streaming.rooms.channel import Channel, ChannelMessage
from streaming.rooms.line import Line
from streaming.rooms.record import RoomRecord
from streaming.rooms.room import Room
from streaming.server.time_slicing import TimeSlicer


def test_channel_retains_only_latest_message_per_key():
    channel = Channel()
    for revision in range(1, 1001):
        channel.publish(revision % 3, ChannelMessage(revision, ""))
    assert [post.revision for post in channel.get_messages_after(5)] == [998, 999, 1000]
    assert channel.get_messages_after(1000) == []


def test_lines_published_while_history_loads_keep_revision_order(monkeypatch):
    # Each reading advances the slicer's clock by 0.2 ms, so that the history takes several slices.
    readings_s = count(step=0.0002)
    monkeypatch.setattr("streaming.server.time_slicing.perf_counter", lambda: next(readings_s))

    async def read_messages():
        room = Room(RoomRecord("Title", ["en", "de"], [], False), None, TimeSlicer())
        await room.load_lines(Line(index, "A", "en", 0, 0) for index in range(100))
        room.publish_status(ended=False)
        channel = room.open_channel("en")
        await asyncio.sleep(0)
        assert not channel.history_task.done()
        room.publish_line(room.lines[50], ["de"])
        for index in (3, 70):
            room.lines[index].append_text("en", " New", "", 1)
            room.publish_line(room.lines[index])
        await channel.history_task
        return channel.get_messages_after(0)

    messages = asyncio.run(read_messages())
    assert len(messages) == 101
    assert messages == sorted(messages)
    assert [index for index, message in enumerate(messages) if "New" in message.payload] == [99, 100]
