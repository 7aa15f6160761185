"""Measures how each part of the streaming method affects quality and lag. Lag excludes compute time."""

from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np

import st
from benchmarks.conditions import generate_pink_noise, mix_at_snr
from benchmarks.live.score import score_streams
from benchmarks.live.stream import Stream, make_streams
from benchmarks.markdown import print_header, print_row
from benchmarks.passage import write_temporary_wavs
from benchmarks.tail import sample_even_tail
from benchmarks.talks import Talk, find_talks
from st.audio.samples import SAMPLE_RATE

FRAME_SAMPLES = SAMPLE_RATE // 10
SNR_DB = 10


@dataclass(frozen=True)
class Column:
    """A table column: a model, and the talks that it processes."""

    title: str
    model: str
    talks: tuple[str, ...]
    target: str | None = None  # None transcribes
    is_noisy: bool = False


@dataclass(frozen=True)
class Variant:
    """A table row: one change to the default method."""

    title: str
    settings: dict[str, Any] = field(default_factory=dict)  # keyword arguments of `st.load`
    # Values by patch target. A target must name the module that reads the value at call time.
    patches: dict[str, Any] = field(default_factory=dict)
    is_live: bool = True


COLUMNS = [
    Column("base, audiobooks", "base", ("en-1", "en-2")),
    Column("base, telephone", "base", ("*-phone",)),
    Column("base, in noise", "base", ("*-wiki",), is_noisy=True),
    Column("small, de→en", "small", ("de-1", "de-2"), "en"),
]
NO_FROZEN_FRAMES = {
    f"st.engine.chunked_encoder.{name}": 1500
    for name in ("RECOMPUTED_FRAMES", "RECOMPUTED_FRAMES_HIGH_ACCURACY")
}
SHORT_SEGMENTS = {
    f"st.pipeline.session.{name}": {0: 0.4, 20: 0} for name in ("UTTERANCE_PAUSES", "SENTENCE_PAUSES")
}
OFFLINE, LIVE = Variant("Offline", is_live=False), Variant("Live")
VARIANTS = [
    OFFLINE,
    LIVE,
    Variant("No frozen past", patches=NO_FROZEN_FRAMES),
    Variant("No care for hard speech", patches={"st.asr.context.UNCLEAR_SPEECH_LOG_PROB": -np.inf}),
    Variant("An even tail", patches={"st.engine.chunked_encoder.sample_weighted_tail": sample_even_tail}),
    Variant("Any 0.4 s pause closes", patches=SHORT_SEGMENTS),
    Variant("`--policy alignatt`", {"policy": "alignatt"}),
    Variant("`--latency low`", {"latency": "low"}),
]
TURBO = Column("large-v3-turbo", "large-v3-turbo", ("en-wiki", "fr-wiki"))
TURBO_VARIANTS = [Variant("Offline, `--exact`", {"exact": True}, is_live=False), OFFLINE, LIVE]


def add_noise(stream: Stream) -> Stream:
    """Return `stream` with pink noise at `SNR_DB` in each sentence, as their levels differ widely."""
    starts = [round(start_s * SAMPLE_RATE) for start_s, _ in stream.passage.spans_s[1:]]
    sentences_and_noise = (
        np.split(signal, starts) for signal in (stream.samples, generate_pink_noise(len(stream.samples)))
    )
    samples = np.concatenate(
        [mix_at_snr(*pair, SNR_DB) for pair in zip(*sentences_and_noise, strict=True)], dtype=np.float32
    )
    return replace(stream, passage=replace(stream.passage, samples=samples))


def translate_live(system: st.System, stream: Stream) -> None:
    """Stream the audio through `system`, and commit each text at the duration of the audio read so far."""
    sample_count = 0

    def generate_frames() -> Iterator[np.ndarray]:
        nonlocal sample_count
        while sample_count < len(stream.samples):
            sample_count += FRAME_SAMPLES
            yield stream.samples[sample_count - FRAME_SAMPLES : sample_count]

    for event in system.stream(generate_frames(), stream.target, stream.source):
        if isinstance(event, st.Text):
            stream.commit(event.committed, sample_count / SAMPLE_RATE)


def translate_file(system: st.System, stream: Stream) -> None:
    """Translate the audio of `stream` as a file, and commit all its text at the end of the audio."""
    with write_temporary_wavs([stream.passage]) as (file,):
        stream.commit(system.translate(file, stream.target, stream.source).text, stream.passage.duration_s)


def measure_cell(column: Column, variant: Variant, talks: list[Talk], duration_s: float) -> str:
    """Return the quality and lag of `variant` on the first `duration_s` of each of `talks`, as a cell."""
    streams = [make_streams([talk], column.target or talk.language, 1, duration_s)[0] for talk in talks]
    streams = list(map(add_noise, streams)) if column.is_noisy else streams
    system = st.load(model=column.model, device="cpu", **variant.settings)
    with ExitStack() as patches, ThreadPoolExecutor(len(streams)) as executor:
        for name, value in variant.patches.items():
            patches.enter_context(patch(name, value))
        list(executor.map(partial(translate_live if variant.is_live else translate_file, system), streams))
    result = score_streams(streams)
    return f"{result.metric} {result.quality:.1f}" + (f", {result.lag_s:.2f} s" if variant.is_live else "")


def run_benchmark(options: Namespace) -> None:
    for columns, variants in ((COLUMNS, VARIANTS), ([TURBO], TURBO_VARIANTS)):
        print_header("", *(column.title for column in columns))
        for variant in variants:
            cells = (
                measure_cell(c, variant, find_talks(options.talks, *c.talks), options.stream_s)
                for c in columns
            )
            print_row(variant.title, *cells)
        print()
