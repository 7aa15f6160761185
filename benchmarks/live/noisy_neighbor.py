"""Measures one live stream's lag while another client, in a separate process, misbehaves."""

import asyncio
import json
import multiprocessing
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from itertools import repeat

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import ClientConnection, connect

from benchmarks.live.cases import CASES
from benchmarks.live.client import play_stream
from benchmarks.live.protocols import ST_PROTOCOL
from benchmarks.live.score import score_streams
from benchmarks.live.server import run_server
from benchmarks.live.stream import make_streams
from benchmarks.live.table import SCORE_COLUMNS, format_score_cells
from benchmarks.machine import get_script_path
from benchmarks.markdown import print_header, print_row
from benchmarks.talks import find_talks
from st.audio.samples import encode_pcm

STREAM_S = 30
_EMPTY_FRAME = b"\x82\x80\0\0\0\0"  # a masked binary WebSocket frame with no payload

Behavior = Callable[[ClientConnection, bytes], None]


def _send_nothing(socket: ClientConnection, pcm: bytes) -> None:
    socket.recv()


def _send_large_frames(socket: ClientConnection, pcm: bytes) -> None:
    for frame in repeat(pcm * 20):
        socket.send(frame)


def _send_empty_frames(socket: ClientConnection, pcm: bytes) -> None:
    for frames in repeat(_EMPTY_FRAME * 10_000):
        socket.socket.sendall(frames)


NEIGHBOR_BEHAVIORS: dict[str, Behavior] = {
    "Sends nothing": _send_nothing,
    "Sends 10 minutes in each frame, without end, and reads nothing": _send_large_frames,
    "Floods the server with empty frames": _send_empty_frames,
}


def _run_neighbor(url: str, behavior: Behavior, pcm: bytes) -> None:
    """Start a stream at `url`, and run `behavior` on it until the connection closes."""
    with connect(url, proxy=None, ping_interval=None, max_queue=1) as socket, suppress(ConnectionClosed):
        socket.send(json.dumps({"type": "start", "source": "en", "targets": ["en"]}))
        socket.recv()
        behavior(socket, pcm)


def run_benchmark(options: Namespace) -> None:
    case = CASES["base"]
    print_header("The other client", *SCORE_COLUMNS)
    with run_server([get_script_path("st"), "serve", *case.st_flags], ST_PROTOCOL) as (url, _):
        for title, behavior in NEIGHBOR_BEHAVIORS.items():
            (stream,) = make_streams(find_talks(options.talks, *case.talks), case.target, 1, STREAM_S)
            pcm = encode_pcm(stream.samples)
            neighbor = multiprocessing.Process(target=_run_neighbor, args=(url, behavior, pcm), daemon=True)
            neighbor.start()
            asyncio.run(play_stream(stream, pcm, url, ST_PROTOCOL))
            assert neighbor.is_alive(), f"The server disconnected the other client early: {title}."
            neighbor.kill()
            print_row(title, *format_score_cells(score_streams([stream])))
