"""Measures the systems of egs/announcements: speed through each interface, and vocoder quality on news."""

import asyncio
import json
import subprocess
import time
from argparse import Namespace
from collections.abc import AsyncIterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import soundfile

import st
from benchmarks.live.protocols import ST_PROTOCOL
from benchmarks.live.server import run_server
from benchmarks.machine import get_script_path
from benchmarks.markdown import print_header, print_row
from benchmarks.timing import time_calls
from st.audio.samples import SAMPLE_RATE, Clip, Samples, encode_pcm
from st.audio.spans import read_spans
from st.manifest import Row, read_manifest, write_manifest
from streaming.client import stream

SYSTEMS = ("single-pass", "two-pass", "direct-text", "cascade")
CLIP_COUNT, PAUSE_S, NEWS_LINE_COUNT = 20, 1.2, 60


def run_st(*arguments: object) -> bytes:
    """Run `st` with `arguments`, and return its standard output."""
    return subprocess.check_output([get_script_path("st"), *map(str, arguments)], stderr=subprocess.DEVNULL)


def time_library(system_directory: Path, clips: list[Samples]) -> list[float]:
    """Return the seconds to translate and speak each of `clips` through the Python API."""
    system = st.load(system_directory)
    voice = system.voice("en")

    def speak(clip: Samples) -> list[st.Spoken]:
        return [voice.say(segment) for segment in system.segments(Clip(clip), "en", speak="en")]

    return time_calls(speak, clips, warm_up_input=clips[0]).times_s


def time_websocket(system_directory: Path, clips: list[Samples]) -> list[float]:
    """Return the seconds to translate and speak each of `clips`, sent as one frame of its own stream."""

    async def speak(clip: Samples, url: str) -> None:
        async def generate_frames() -> AsyncIterator[bytes]:
            yield encode_pcm(clip)

        assert [
            e
            async for e in stream(generate_frames(), ["en"], url=url, speak="en")
            if isinstance(e, st.Spoken)
        ]

    with run_server(
        [get_script_path("st"), "serve", f"--system={system_directory}", "--max-streams=4"], ST_PROTOCOL
    ) as (url, _):
        return time_calls(lambda clip: asyncio.run(speak(clip, url)), clips, warm_up_input=clips[0]).times_s


def time_command(system_directory: Path, samples: Samples, temporary_directory: Path) -> float:
    """Return the seconds that `st translate --speak` takes on `samples`, including its start-up."""
    soundfile.write(temporary_directory / "in.wav", samples, SAMPLE_RATE)
    start_s = time.perf_counter()
    run_st(
        "translate",
        temporary_directory / "in.wav",
        "--target=en",
        "--system",
        system_directory,
        "--speak",
        temporary_directory / "out.wav",
    )
    return time.perf_counter() - start_s


def measure_speed(trained_directory: Path, temporary_directory: Path) -> None:
    """Print each system's time through the library, the WebSocket and the command."""
    all_clips = [
        next(read_spans([row.audio])) for row in read_manifest(trained_directory / "speech/test.jsonl")
    ]
    talk = np.concatenate([np.pad(clip, (0, round(PAUSE_S * SAMPLE_RATE))) for clip in all_clips])
    clips, talk_s = all_clips[:CLIP_COUNT], len(talk) / SAMPLE_RATE
    print_header("System", "Library, a clip", "Socket, a clip", "Command, a clip", f"Command, {talk_s:.0f} s")
    for name in SYSTEMS:
        cells = []
        for times_s in (
            time_library(trained_directory / name, clips),
            time_websocket(trained_directory / name, clips),
        ):
            cells.append(
                f"{median(times_s):.2f} s ({sum(map(len, clips)) / SAMPLE_RATE / sum(times_s):.0f}x)"
            )
        short_s, long_s = (
            time_command(trained_directory / name, samples, temporary_directory)
            for samples in (clips[0], talk)
        )
        print_row(name, *cells, f"{short_s:.1f} s", f"{long_s:.1f} s ({talk_s / long_s:.0f}x)")


def measure_vocoder(trained_directory: Path, texts_directory: Path, temporary_directory: Path) -> None:
    """Print the WER of Piper's speech and of its vocoded units, on evenly spaced, unfiltered news lines.

    The first is the bound for the second, because the units are extracted from that speech.
    """
    lines = (texts_directory / "text.en").read_text("utf-8").splitlines()
    selected_lines = lines[:: len(lines) // NEWS_LINE_COUNT][:NEWS_LINE_COUNT]
    manifest, units = temporary_directory / "test.jsonl", temporary_directory / "units/test.jsonl"
    write_manifest(
        manifest,
        (Row(id=str(index), source="en", transcript=line) for index, line in enumerate(selected_lines)),
    )
    run_st("synthesise", manifest, "--target=en", "--output", temporary_directory / "spoken")
    run_st(
        "units",
        temporary_directory / "spoken",
        "--target=en",
        "--codebook",
        trained_directory / "english/units",
        "--output",
        units.parent,
    )
    run_st(
        "vocode",
        units,
        "--vocoder",
        trained_directory / "models/vocoder",
        "--output",
        temporary_directory / "vocoded",
    )
    report = run_st(
        "evaluate",
        units,
        "--target=en",
        "--system=auto",
        "--hypotheses",
        temporary_directory / "vocoded",
        "--format=json",
    )
    piper_scores, vocoder_scores = json.loads(report)["systems"]
    print_header("Sentences", "WER of Piper's speech", "WER of its units, vocoded")
    print_row(len(selected_lines), f"{piper_scores['wer']:.1f}", f"{vocoder_scores['asr_wer']:.1f}")


def run_benchmark(options: Namespace) -> None:
    with TemporaryDirectory() as temporary_directory:
        measure_speed(options.trained, Path(temporary_directory))
        print()
        measure_vocoder(options.trained, options.texts, Path(temporary_directory))
