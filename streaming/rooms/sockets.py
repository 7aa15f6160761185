"""The websockets of a room's speakers and viewers. docs/room-protocol.md is the reference."""

import asyncio
import json
from contextlib import nullcontext

from pydantic import BaseModel, Field

from st.errors import StError
from streaming.errors import MessageError, StoppingError
from streaming.rooms.channel import Channel
from streaming.rooms.meeting import Meeting
from streaming.rooms.registry import RoomRegistry
from streaming.rooms.speaker import INACTIVITY_TIMEOUT_S, Speaker, SpeakerInfo
from streaming.server.websocket import ClientSocket

HEARTBEAT_INTERVAL_S = 5  # so that a viewer can tell a quiet room from a dead connection
_HEARTBEAT = json.dumps({"type": "heartbeat"})


class SpeakerStart(SpeakerInfo):
    """The first message on a speaker's socket."""

    key: str


class ViewerStart(BaseModel):
    """The first message on a viewer's socket."""

    key: str
    lang: str = Field(min_length=1)
    after: int = 0  # the last revision that the viewer has received
    speak: bool = False  # whether to send synthesized speech too


async def serve_speaker(rooms: RoomRegistry, socket: ClientSocket) -> None:
    """Authorize the start message of `socket`, and feed its audio to that meeting in `rooms`."""
    start = await socket.receive_start(SpeakerStart)
    async with rooms.open_meeting(start.key, "speaker") as meeting:
        await _attach_speaker(socket, meeting, start)


async def _attach_speaker(socket: ClientSocket, meeting: Meeting, start: SpeakerStart) -> None:
    """Relay the audio of `socket` to the speaker that `start` describes, until its last words are published.

    Raises `StError` if another connection replaces this one, or if the server ends the audio first.
    """
    speaker = await meeting.join(start)
    relay_task = asyncio.create_task(_relay_audio(socket, speaker))
    speaker.attach(relay_task, start.offset)
    meeting.publish_speakers()
    relay_task.add_done_callback(lambda _: meeting.publish_speakers())
    try:
        await asyncio.wait([relay_task, speaker.task], return_when=asyncio.FIRST_COMPLETED)
        if relay_task.cancelled():
            raise StError("This microphone has connected again elsewhere.", "replaced")
        if relay_task.done():
            relay_task.result()
        await asyncio.shield(speaker.task)
        if not relay_task.done():
            raise _build_disconnect_error(meeting)
    finally:
        relay_task.cancel()


def _build_disconnect_error(meeting: Meeting) -> StError:
    """Return the error that tells a speaker of `meeting` why the server ended its audio."""
    if meeting.record.ended:
        return StError("The meeting has ended.", "ended")
    if meeting.context.stopping.is_set():
        return StoppingError()
    return StError(f"No audio came for {INACTIVITY_TIMEOUT_S} s: connect again.", "idle")


async def _relay_audio(socket: ClientSocket, speaker: Speaker) -> None:
    """Send `ready`, and then push each frame of `socket` to `speaker` and acknowledge it, until `end`."""
    await socket.send(json.dumps({"type": "ready", "id": speaker.id, "received": speaker.received_bytes}))
    while (frame := await socket.receive_audio()) is not None:
        if await speaker.push_audio(frame):
            await socket.send(json.dumps({"type": "received", "bytes": speaker.received_bytes}))
    speaker.end_audio()


async def serve_viewer(rooms: RoomRegistry, socket: ClientSocket) -> None:
    """Authorize the start message of `socket`, and send it the messages of that meeting in `rooms`."""
    start = await socket.receive_start(ViewerStart)
    async with rooms.open_meeting(start.key, "viewer") as meeting:
        await _attach_viewer(socket, meeting, start)


async def _attach_viewer(socket: ClientSocket, meeting: Meeting, start: ViewerStart) -> None:
    """Subscribe `socket` to the language in `start`, until it disconnects or `meeting` closes."""
    lang = meeting.resolve_language(start.lang)
    async with meeting.subscribe_to_speech(lang) if start.speak else nullcontext():
        with meeting.subscribe(lang) as channel:
            await socket.send(json.dumps({"type": "ready", "latest": meeting.room.revision}))
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(_send_messages(socket, meeting, channel, start))
                tasks.create_task(_send_heartbeats(socket))


async def _send_messages(
    socket: ClientSocket, meeting: Meeting, channel: Channel, start: ViewerStart
) -> None:
    """Send the messages of `channel` that are newer than `start.after`, and finally raise `close_reason`."""
    latest_revision = meeting.room.revision
    # A revision from the future means that the system clock was set back, so send everything again.
    revision = start.after if start.after <= latest_revision else 0
    speech_after = revision or latest_revision  # a new listener gets no earlier speech
    if channel.history_task:
        await asyncio.shield(channel.history_task)
    while (messages := channel.get_messages_after(revision)) or not meeting.close_reason:
        if not messages:
            await channel.wait_for_message()
        async for message in meeting.context.slicer.iterate(messages):
            if not message.is_speech or (start.speak and message.revision > speech_after):
                await socket.send(message.payload)
            revision = message.revision
    raise meeting.close_reason


async def _send_heartbeats(socket: ClientSocket) -> None:
    """Send heartbeats on a viewer's `socket` until it closes. Raises `MessageError` if it sends anything."""
    while True:
        try:
            async with asyncio.timeout(HEARTBEAT_INTERVAL_S):
                await socket.receive()
            raise MessageError("A viewer sends nothing after its start message.")
        except TimeoutError:
            await socket.send(_HEARTBEAT)
