"""A client of /v1/stream, as docs/protocol.md describes it."""

import json
from contextlib import contextmanager, suppress
from itertools import chain

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from tests.support.servers import build_websocket_url

START = {"type": "start", "source": "en", "targets": ["en"]}
END = '{"type":"end"}'


def build_stream_url(site):
    return site if site.startswith("ws") else build_websocket_url(site, "/v1/stream")


@contextmanager
def open_stream(site, connect_options=None, **start):
    """Yield a websocket that is ready for audio. `start` overrides fields of the start message."""
    with connect(
        build_stream_url(site), proxy=None, **{"max_queue": None} | (connect_options or {})
    ) as socket:
        socket.send(json.dumps(START | start))
        assert (greeting := json.loads(socket.recv(90))) == {"type": "ready"}, greeting
        yield socket


def read_until(socket, condition=lambda _: False):
    """Return the messages up to the first that satisfies `condition`, or else up to the close."""
    messages = []
    with suppress(ConnectionClosed):
        while not messages or not condition(messages[-1]):
            messages.append(json.loads(socket.recv(180)))
    return messages


def stream_frames(site, frames, **start):
    """Send `frames` and the end message on a new stream, and return all that the server sends."""
    with open_stream(site, **start) as socket:
        for frame in chain(frames, [END]):
            socket.send(frame)
        return read_until(socket)


def get_last_reply(site, *frames):
    """Send only `frames` on a new connection, and return the server's last message."""
    with connect(build_stream_url(site), proxy=None) as socket:
        with suppress(ConnectionClosed):
            for frame in frames:
                socket.send(json.dumps(frame) if isinstance(frame, dict) else frame)
        return read_until(socket)[-1]


def get_committed_text(messages, lang="en"):
    return "".join(
        message["committed"] for message in messages if message["type"] == "text" and message["lang"] == lang
    )
