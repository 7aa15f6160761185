"""Runs eight streams for two hours. Half stay connected, and the other clients reconnect repeatedly.

The audio repeats in rounds of five minutes, so the rounds' lags are comparable.
"""

import asyncio
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import cycle, islice

import numpy as np
import psutil

from benchmarks.live.cases import CASES
from benchmarks.live.client import play_stream
from benchmarks.live.protocols import ST_PROTOCOL
from benchmarks.live.score import score_streams
from benchmarks.live.server import run_server
from benchmarks.live.stream import Stream
from benchmarks.machine import get_script_path
from benchmarks.markdown import print_header, print_row
from benchmarks.passage import Passage, Sentence, read_sentences
from benchmarks.talks import find_talks
from st.audio.samples import SAMPLE_RATE, encode_pcm

CLIENT_COUNT, ROUND_S = 8, 300
TRANSIENT_DURATIONS_S = (45, 100, 60, 95)  # their sum is ROUND_S
ABORTED_DURATION_S = 60  # the stream of this duration disconnects in mid-sentence, with no end message
_TRAILING_SILENCE_S = 4  # gives a passage's last words time to arrive

Rounds = list[list[Stream]]  # the streams that are scored in each round


@dataclass
class PersistentStream(Stream):
    """Repeats its passage in every round, and commits each text to that round's stream in `rounds`."""

    rounds: list[Stream] = field(default_factory=list)

    def commit(self, text: str, time_s: float) -> None:
        round_index = min(int(time_s // ROUND_S), len(self.rounds) - 1)
        self.rounds[round_index].commit(text, time_s - round_index * ROUND_S)


def build_padded_passage(sentences: Iterator[Sentence], duration_s: int) -> Passage:
    """Return the next whole `sentences` that fit in `duration_s`, padded with silence to that duration."""
    selected: list[Sentence] = []
    remaining_samples = (duration_s - _TRAILING_SILENCE_S) * SAMPLE_RATE
    while (remaining_samples := remaining_samples - len((sentence := next(sentences)).samples)) > 0:
        selected.append(sentence)
    passage = Passage.join(selected)
    return replace(
        passage, samples=np.pad(passage.samples, (0, duration_s * SAMPLE_RATE - len(passage.samples)))
    )


@dataclass(frozen=True)
class SoakTest:
    url: str
    source: str
    target: str
    speed: float
    rounds: Rounds

    async def run_persistent_client(self, sentences: Iterator[Sentence]) -> None:
        """Play one stream that lasts for all rounds."""
        stream = PersistentStream(build_padded_passage(sentences, ROUND_S), self.source, self.target)
        stream.rounds = [self._add_scored_stream(stream.passage, streams) for streams in self.rounds]
        await play_stream(
            stream, encode_pcm(stream.samples) * len(self.rounds), self.url, ST_PROTOCOL, self.speed
        )

    async def run_transient_clients(self, sentences: Iterator[Sentence], rotation: int) -> None:
        """In every round, play a stream for each of `TRANSIENT_DURATIONS_S`, rotated by `rotation`."""
        passages = [
            build_padded_passage(sentences, duration_s)
            for duration_s in TRANSIENT_DURATIONS_S[rotation:] + TRANSIENT_DURATIONS_S[:rotation]
        ]
        for streams in self.rounds:
            for passage in passages:
                if passage.duration_s == ABORTED_DURATION_S:
                    await self._abort_stream(passage)
                else:
                    stream = self._add_scored_stream(passage, streams)
                    await play_stream(stream, encode_pcm(passage.samples), self.url, ST_PROTOCOL, self.speed)

    async def sample_resources(self, server: psutil.Process) -> list[tuple[int, int, int]]:
        """Return the resident megabytes, threads and open files of `server` at the end of each round."""
        resource_samples = []
        for _ in self.rounds:
            await asyncio.sleep(ROUND_S / self.speed)
            resource_samples.append((server.memory_info().rss >> 20, server.num_threads(), server.num_fds()))
        return resource_samples

    async def _abort_stream(self, passage: Passage) -> None:
        """Play speech from `passage`, and disconnect after `ABORTED_DURATION_S` without an end message."""
        stream, speech = Stream(passage, self.source, self.target), passage.samples[: 20 * SAMPLE_RATE]
        with suppress(TimeoutError):
            async with asyncio.timeout(ABORTED_DURATION_S / self.speed):
                await play_stream(stream, encode_pcm(np.tile(speech, 4)), self.url, ST_PROTOCOL, self.speed)

    def _add_scored_stream(self, passage: Passage, streams: list[Stream]) -> Stream:
        streams.append(stream := Stream(passage, self.source, self.target))
        return stream


async def _run_clients(
    soak: SoakTest, sentences: Sequence[Sentence], server: psutil.Process
) -> list[tuple[int, int, int]]:
    """Run all clients, and return the resource samples of `server`. Any error or refusal ends the run."""
    async with asyncio.TaskGroup() as tasks:
        for index in range(CLIENT_COUNT):
            client_sentences = islice(cycle(sentences), index * len(sentences) // CLIENT_COUNT, None)
            tasks.create_task(
                soak.run_transient_clients(client_sentences, index // 2)
                if index % 2
                else soak.run_persistent_client(client_sentences)
            )
        return await soak.sample_resources(server)


def run_benchmark(options: Namespace) -> None:
    case = CASES[options.cases[0]]
    case = replace(case, model=options.soak_model or case.model)
    sentences = [
        sentence
        for talk in find_talks(options.talks, *case.talks)
        for sentence in read_sentences(talk, case.target)
    ]
    rounds: Rounds = [[] for _ in range(max(1, options.soak_s // ROUND_S))]
    with run_server([get_script_path("st"), "serve", *case.st_flags], ST_PROTOCOL) as (url, pid):
        soak = SoakTest(url, case.source, case.target, options.speed, rounds)
        resource_samples = asyncio.run(_run_clients(soak, sentences, psutil.Process(pid)))
    print(
        f"{case.model}, {case.source}→{case.target}, at {options.speed:g} times real speed, with no error.\n"
    )
    print_header("Minute", "Lag", "Worst stream", "Quality", "Memory", "Threads", "Open files")
    for round_number, (streams, (memory_mb, *counts)) in enumerate(
        zip(rounds, resource_samples, strict=True), 1
    ):
        score = score_streams(streams)
        lags = f"{score.lag_s} s", f"{score.worst_lag_s} s"
        print_row(
            round_number * ROUND_S // 60, *lags, f"{score.metric} {score.quality}", f"{memory_mb} MB", *counts
        )
