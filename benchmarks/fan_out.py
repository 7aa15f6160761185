"""Measures the delay from a line's update in a room to its arrival at each viewer."""

import asyncio
import gc
import json
import tempfile
import time
from argparse import Namespace
from itertools import cycle, islice

import httpx2
import numpy as np
from websockets.asyncio.client import ClientConnection, connect

from benchmarks.live.client import send_paced_audio
from benchmarks.live.protocols import ST_PROTOCOL
from benchmarks.live.server import run_server
from benchmarks.live.usage import monitor_usage
from benchmarks.machine import get_script_path
from benchmarks.markdown import print_header, print_row
from benchmarks.passage import Passage, read_sentences
from benchmarks.talks import find_talks
from st.audio.samples import encode_pcm

LANGUAGES = ("en", "de", "fr")
VIEWER_COUNTS = ((3, 0), (500, 0), (500, 50))  # reading viewers, and additional ones that never read
SERVER_FLAGS = ["--model", "base", "--mt", "google-t5/t5-small", "--device", "cpu", "--max-streams", "1"]


async def join_room(url: str, **start_fields: str) -> ClientConnection:
    """Connect to `url`, send a start message with `start_fields`, and wait for the server's reply."""
    socket = await connect(url, compression=None, proxy=None, ping_interval=None)
    await socket.send(json.dumps({"type": "start", **start_fields}))
    await socket.recv()
    return socket


async def measure_delays(address: str, pcm: bytes, viewer_count: int, stalled_count: int) -> list[float]:
    """Play `pcm` into a new room, and return the delay in seconds of each line message at each recipient.

    A message's revision is the server's clock in microseconds, so it gives the time of the update.
    """
    arrivals: list[tuple[float, str | bytes]] = []

    async def record_arrivals(socket: ClientConnection) -> None:
        async for message in socket:
            arrivals.append((time.time(), message))

    keys = httpx2.post(
        f"http://{address}/v1/rooms", data={"languages": ",".join(LANGUAGES)}, trust_env=False
    ).json()["keys"]
    langs = islice(cycle(LANGUAGES), stalled_count + viewer_count)
    sockets = [
        await join_room(f"ws://{address}/v1/room/read", key=keys["viewer"], lang=lang) for lang in langs
    ]
    for socket in sockets[:stalled_count]:
        socket.transport.pause_reading()
    reader_tasks = [asyncio.create_task(record_arrivals(socket)) for socket in sockets[stalled_count:]]
    speaker = await join_room(f"ws://{address}/v1/room/speak", key=keys["speaker"], name="A", source="en")
    await asyncio.gather(
        send_paced_audio(speaker, pcm, time.monotonic(), ST_PROTOCOL.end_message), record_arrivals(speaker)
    )
    await asyncio.sleep(1)
    for socket, task in zip(sockets[stalled_count:], reader_tasks, strict=True):
        task.cancel()
        socket.transport.abort()
    messages = ((arrival_s, json.loads(message)) for arrival_s, message in arrivals)
    return [
        arrival_s - message["revision"] / 1e6 for arrival_s, message in messages if message["type"] == "line"
    ]


def fetch_mean_lag_s(address: str) -> float:
    """Return the mean of the `st_lag_seconds` metric of the server at `address`."""
    lines = httpx2.get(f"http://{address}/metrics", trust_env=False).text.splitlines()
    values = dict(line.split() for line in lines if line.startswith("st_lag_seconds_"))
    return float(values["st_lag_seconds_sum"]) / float(values["st_lag_seconds_count"])


def run_benchmark(options: Namespace) -> None:
    (talk,) = find_talks(options.talks, "en-wiki")
    pcm = encode_pcm(Passage.join(read_sentences(talk, "en"), options.stream_s).samples)
    gc.freeze()  # so that garbage collection in this process adds little to the delay
    print_header(
        "Viewers",
        "Stalled",
        "Messages",
        "Median",
        "99th percentile",
        "Worst",
        "Lag before fan-out",
        "Peak memory",
    )
    for viewer_count, stalled_count in VIEWER_COUNTS:
        with (
            tempfile.TemporaryDirectory() as data_directory,
            run_server(
                [get_script_path("st"), "serve", *SERVER_FLAGS, "--data", data_directory], ST_PROTOCOL
            ) as (url, pid),
            monitor_usage(pid) as usage,
        ):
            address = url.split("/")[2]
            delays_s = asyncio.run(measure_delays(address, pcm, viewer_count, stalled_count))
            times = (f"{1000 * delay_s:.0f} ms" for delay_s in np.percentile(delays_s, [50, 99, 100]))
            print_row(
                viewer_count,
                stalled_count,
                len(delays_s),
                *times,
                f"{fetch_mean_lag_s(address):.2f} s",
                f"{usage.peak_mb} MB",
            )
