"""Streams audio to a server from Python."""

import asyncio
import json
import os
from collections.abc import AsyncIterable, AsyncIterator, Sequence
from contextlib import suppress
from urllib.parse import urlsplit

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, WebSocketException

from st.audio.samples import SAMPLE_RATE
from st.errors import Setting, StError
from st.events import Event, Spoken
from st.text.glossary.reader import format_glossary, read_glossary
from streaming import protocol
from streaming.server.auth import is_loopback, parse_hostname, resolve_token

DEFAULT_URL = f"ws://127.0.0.1:8000{protocol.PATH}"


class ServerUnreachable(StError):
    code = "unreachable"


async def stream(
    audio: AsyncIterable[bytes],
    targets: str | Sequence[str],
    source: str | None = None,
    *,
    url: str = DEFAULT_URL,
    sample_rate: int = SAMPLE_RATE,
    system: str | None = None,
    policy: str | None = None,
    latency: str | float | None = None,
    token: str | None = None,
    glossary: str | os.PathLike[str] | None = None,
    speak: str | None = None,
) -> AsyncIterator[Event | Spoken]:
    """Send `audio`, mono 16-bit PCM, to the server at `url`, and yield its events until it is done.

    The options are those of the start message in docs/protocol.md, except that `glossary` is a path.
    Raises `StError` with the code of any error that the server sends.
    """
    target_list = [targets] if isinstance(targets, str) else list(targets)
    options = {"sample_rate": sample_rate, "system": system, "policy": policy, "latency": latency}
    options |= {"speak": speak, "glossary": format_glossary(read_glossary(glossary)) if glossary else None}
    start = protocol.validate_start(
        {"targets": target_list, "source": source, **options}, protocol.StartMessage
    )
    async with await _open_websocket(url, resolve_token(token)) as socket:
        sender = None
        try:
            await socket.send(start.model_dump_json(exclude_none=True))
            while (message := json.loads(await socket.recv()))["type"] != "done":
                if message["type"] == "ready":
                    sender = asyncio.create_task(_send_audio(socket, audio))
                elif event := protocol.parse_event(message):
                    yield event
            if sender:
                await sender  # raises any error of `audio`
        except ConnectionClosed as error:
            raise StError(f"The server at {url} closed the connection: check that it is running.") from error
        finally:
            if sender:
                sender.cancel()


async def _open_websocket(url: str, token: str | None) -> ClientConnection:
    """Open the websocket of `url`, or raise `ServerUnreachable`."""
    try:
        address = _build_stream_url(url)
        is_local = is_loopback(parse_hostname(address))  # then no proxy may see the audio
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        # Pongs may be slow when audio is sent faster than the server reads it.
        return await connect(
            address,
            additional_headers=headers,
            compression=None,
            ping_timeout=None,
            max_size=None,
            proxy=None if is_local else True,
        )
    except (OSError, ValueError, WebSocketException) as error:
        raise ServerUnreachable(
            t"Cannot reach a server at {url} ({error}): start `st serve`, or check {Setting('url')}."
        ) from error


def _build_stream_url(url: str) -> str:
    """Return the websocket URL for `url`, which may also be `host:port` or an HTTP URL."""
    parts = urlsplit(url if "://" in url else f"ws://{url}")
    path = parts.path if parts.path.strip("/") else protocol.PATH
    return parts._replace(scheme=parts.scheme.replace("http", "ws"), path=path).geturl()


async def _send_audio(socket: ClientConnection, audio: AsyncIterable[bytes]) -> None:
    """Send `audio`, and then the end message even if `audio` fails, so that the last words arrive."""
    with suppress(ConnectionClosed):
        try:
            async for frame in audio:
                await socket.send(frame)
        finally:
            await socket.send(protocol.END)
