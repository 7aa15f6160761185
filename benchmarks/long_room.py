"""Measures other clients' latency while the server loads, sends, exports and deletes a long stored room."""

import asyncio
import json
import tempfile
import time
from argparse import Namespace
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import httpx2
import numpy as np

from benchmarks.fan_out import SERVER_FLAGS, join_room
from benchmarks.live.protocols import ST_PROTOCOL
from benchmarks.live.server import run_server
from benchmarks.machine import get_script_path
from benchmarks.markdown import print_header, print_row
from streaming.rooms.export import FORMATS
from streaming.rooms.line import Line
from streaming.rooms.record import RoomRecord
from streaming.rooms.store import RoomStore

LINE_COUNT, WORDS_PER_LINE, WORD_S = 19_000, 20, 0.35
SENTENCES = {
    "en": "The library opens at nine, and the meeting about next year's budget follows at ten.",
    "de": "Die Bibliothek öffnet um neun, und die Sitzung zum Haushalt folgt um zehn.",
}
UNTRANSLATED_LANGUAGE, TRANSLATED_LINE_COUNT = "fr", 100
PROBE_INTERVAL_S = 0.01


def store_long_room(store: RoomStore, line_count: int, words_per_line: int = WORDS_PER_LINE) -> RoomRecord:
    """Write an ended room whose lines are complete in the languages of `SENTENCES`, and release it."""
    record = RoomRecord("Long", [*SENTENCES, UNTRANSLATED_LANGUAGE], [], may_fetch=False, ended=True)
    store.create(record)
    texts = {lang: list(islice(cycle(text.split()), words_per_line)) for lang, text in SENTENCES.items()}
    for index in range(line_count):
        times_s = [
            round((index * (words_per_line + 2) + position) * WORD_S, 3)
            for position in range(words_per_line + 1)
        ]
        line = Line(
            index,
            "AB"[index // 10 % 2],
            "en",
            times_s[0],
            times_s[-1],
            is_closed=True,
            complete_languages=texts,
        )
        for lang, tokens in texts.items():
            words = [
                (f" {token}", times_s[position], times_s[position + 1], 0.9)
                for position, token in enumerate(tokens)
            ]
            line.load_caption(lang, "".join(word[0] for word in words), words)
        store.save_line(record, line)
    store.release(record)
    return record


async def read_lines(address: str, key: str, lang: str, line_count: int) -> None:
    """Join as a viewer, and return once `line_count` lines have text."""
    async with await join_room(f"ws://{address}/v1/room/read", key=key, lang=lang) as socket:
        async for message in socket:
            line_count -= bool(json.loads(message).get("text"))
            if not line_count:
                return
            await asyncio.sleep(0)  # the probe shares this event loop


async def probe_latency(client: httpx2.AsyncClient, stop: asyncio.Event) -> list[float]:
    """Return the latency in seconds of each health check, repeated until `stop` is set."""
    latencies_s = []
    while not stop.is_set():
        start_s = time.perf_counter()
        await client.get("/healthz")
        latencies_s.append(time.perf_counter() - start_s)
        await asyncio.sleep(PROBE_INTERVAL_S)
    return latencies_s


async def measure_operations(address: str, record: RoomRecord, line_count: int) -> None:
    """Print each operation's duration on the room `record`, and the health checks' latency during it."""
    headers = {"Authorization": f"Bearer {record.keys['host']}"}
    async with httpx2.AsyncClient(
        base_url=f"http://{address}", headers=headers, timeout=None, trust_env=False
    ) as client:

        async def send_request(method: str, path: str) -> None:
            (await client.request(method, path)).raise_for_status()

        async def delete_room() -> None:
            await send_request("DELETE", "/v1/room")
            await client.get("/v1/room")  # any lookup frees the rooms that are closed
            await asyncio.sleep(1)

        view = partial(read_lines, address, record.keys["viewer"])
        operations: dict[str, Callable[[], Awaitable[object]]] = {
            "Idle": partial(asyncio.sleep, 2),
            "First viewer, with loading": partial(view, "en", line_count),
            "A viewer of another language": partial(view, "de", line_count),
            **{
                f"Export as {format}": partial(send_request, "GET", f"/v1/room/transcript?format={format}")
                for format in FORMATS
            },
            f"A new language, to its first {TRANSLATED_LINE_COUNT} lines": partial(
                view, UNTRANSLATED_LANGUAGE, TRANSLATED_LINE_COUNT
            ),
            "Delete, and free its memory": delete_room,
        }
        await client.get("/healthz")
        for name, operation in operations.items():
            stop = asyncio.Event()
            probe_task, start_s = asyncio.create_task(probe_latency(client, stop)), time.perf_counter()
            await operation()
            duration_s = time.perf_counter() - start_s
            stop.set()
            latencies_s = await probe_task
            waits = (f"{1000 * latency_s:.0f} ms" for latency_s in np.percentile(latencies_s, [50, 100]))
            print_row(name, f"{duration_s:.1f} s", *waits)


def run_benchmark(options: Namespace) -> None:
    print_header(f"On a room of {LINE_COUNT:,} lines", "Takes", "Others' median wait", "Their worst")
    with tempfile.TemporaryDirectory() as data_directory:
        record = store_long_room(RoomStore(Path(data_directory)), LINE_COUNT)
        with run_server(
            [get_script_path("st"), "serve", *SERVER_FLAGS, "--data", data_directory], ST_PROTOCOL
        ) as (url, _):
            asyncio.run(measure_operations(url.split("/")[2], record, LINE_COUNT))
