"""Plays streams over WebSockets in real time. It shares the server's cores, so it scores nothing."""

import asyncio
import json
import time
from collections.abc import Sequence
from contextlib import suppress

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, WebSocketException

from benchmarks.live.protocols import Message, ServerProtocol
from benchmarks.live.stream import Stream
from st.audio.samples import SAMPLE_RATE, encode_pcm
from st.errors import StError

FRAME_BYTES = 2 * SAMPLE_RATE // 10  # 0.1 s
STAGGER_S = 2  # the streams' starts are spread over this interval
TIMEOUT_MARGIN_S = 60  # a stream times out this long after the end of its audio
REFUSED_CODE = "busy"


async def play_streams(streams: Sequence[Stream], url: str, protocol: ServerProtocol) -> list[str | None]:
    """Play `streams` concurrently, and return each one's error or None. `REFUSED_CODE` marks a refusal."""

    async def try_play_stream(index: int, stream: Stream, pcm: bytes) -> str | None:
        await asyncio.sleep(STAGGER_S * index / len(streams))
        try:
            async with asyncio.timeout(stream.passage.duration_s + TIMEOUT_MARGIN_S):
                await play_stream(stream, pcm, url, protocol)
        except StError as error:
            return error.code
        except TimeoutError:
            return f"unfinished after {TIMEOUT_MARGIN_S} s"
        except OSError, WebSocketException:
            return "connection lost"
        return None if stream.text.strip() else "no text"

    return await asyncio.gather(
        *(try_play_stream(n, s, encode_pcm(s.samples)) for n, s in enumerate(streams))
    )


async def play_stream(
    stream: Stream, pcm: bytes, url: str, protocol: ServerProtocol, speed: float = 1
) -> None:
    """Send `pcm` to `url` at `speed` times real time, and record the server's text in `stream`.

    Times are on the audio's clock, so a delay counts double at a `speed` of 2.
    """
    # An overloaded server may be slow to complete the handshake or answer pings. That is lag, not an error.
    async with connect(
        url, compression=None, proxy=None, open_timeout=None, ping_interval=None, max_size=None
    ) as socket:
        with suppress(ConnectionClosed):  # the server's error message can still be received
            for start_message in protocol.build_start_messages(stream):
                await socket.send(start_message)
        await _receive_message(socket)  # both servers send a message when they are ready
        start_s = time.monotonic()
        sender = asyncio.create_task(send_paced_audio(socket, pcm, start_s, protocol.end_message, speed))
        try:
            while (message := await _receive_message(socket)).get("type") != protocol.final_message_type:
                protocol.record_message(stream, message, speed * (time.monotonic() - start_s))
        finally:
            sender.cancel()


async def _receive_message(socket: ClientConnection) -> Message:
    """Return the next message. Raise `StError` if it is an error."""
    message = json.loads(await socket.recv())
    if message.get("type") == "error":
        raise StError(str(message), message.get("code", "error"))
    return message


async def send_paced_audio(
    socket: ClientConnection, pcm: bytes, start_s: float, end_message: str | bytes, speed: float = 1
) -> None:
    """Send each frame of `pcm` when its last sample is due, and then `end_message`.

    The audio begins at `start_s`, a `time.monotonic` value, and runs at `speed` times real time.
    """
    with suppress(ConnectionClosed):
        for offset in range(0, len(pcm), FRAME_BYTES):
            frame = pcm[offset : offset + FRAME_BYTES]
            await asyncio.sleep(
                start_s + (offset + len(frame)) / (2 * SAMPLE_RATE * speed) - time.monotonic()
            )
            await socket.send(frame)
        await socket.send(end_message)
