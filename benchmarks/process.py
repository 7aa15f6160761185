"""Measures wall-clock time and peak memory of the `st` process on short and long recordings. Linux only."""

import subprocess
import sys
from argparse import Namespace
from pathlib import Path
from statistics import median

import httpx2

from benchmarks.live.protocols import ST_PROTOCOL
from benchmarks.live.server import run_server
from benchmarks.live.usage import monitor_usage
from benchmarks.machine import get_script_path
from benchmarks.markdown import print_header, print_row
from benchmarks.passage import (
    CLIP_S,
    Passage,
    loop_sentences,
    read_english_sentences,
    select_clips,
    write_temporary_wavs,
)

MEDIUM_S = 600

# Linux starts a child's peak memory at its parent's, so the parent must be a small process.
_MEASURE_PROGRAM = """
import resource, subprocess, sys, time
start_s = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start_s, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def measure_st_command(arguments: list[str]) -> tuple[float, float]:
    """Run `st` with `arguments`, and return its wall-clock seconds and peak resident megabytes."""
    command = [sys.executable, "-c", _MEASURE_PROGRAM, get_script_path("st"), *arguments]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"st {' '.join(arguments)} failed:\n{result.stderr}")
    time_s, memory_mb = map(float, result.stdout.split())
    return time_s, memory_mb


def measure_translations(passages: list[Passage]) -> list[tuple[float, float]]:
    """Return the seconds and peak megabytes of `st translate` on each of `passages`."""
    flags = ["--target", "en", "--model", "base", "--device", "cpu", "--format", "srt"]
    with write_temporary_wavs(passages) as files:
        return [measure_st_command(["translate", file, *flags]) for file in files]


def print_medians(command: str, runs: list[tuple[float, float]]) -> None:
    time_s, memory_mb = map(median, zip(*runs, strict=True))
    print_row(command, f"{time_s:.2f} s", f"{memory_mb:.0f} MB")


def time_uploads(url: str, passages: list[Passage]) -> list[float]:
    """Upload each of `passages` to the server of the WebSocket `url`, and return the seconds for each."""
    endpoint, times_s = f"http://{url.split('/')[2]}/v1/audio/translations", []
    with write_temporary_wavs(passages) as files, httpx2.Client(trust_env=False, timeout=None) as client:
        for file in files:
            with Path(file).open("rb") as audio_file:
                response = client.post(endpoint, files={"file": audio_file}, data={"response_format": "srt"})
            times_s.append(response.raise_for_status().elapsed.total_seconds())
    return times_s


def run_benchmark(options: Namespace) -> None:
    english = read_english_sentences(options.talks)
    clips = select_clips(english, options.clips)
    measure_translations(clips[:1])  # warms the model cache
    print(f"base, with a warm cache. The short cases are medians of {len(clips)} runs.\n")
    print_header("Command", "Time", "Peak memory")
    print_medians("`st --help`", [measure_st_command(["--help"]) for _ in clips])
    print_medians(f"`st translate`, {CLIP_S} s", measure_translations(clips))
    for duration_s in sorted({min(MEDIUM_S, options.long_s), options.long_s}):
        print_medians(
            f"`st translate`, {duration_s / 60:.3g} min",
            measure_translations([loop_sentences(english, duration_s)]),
        )
    command = [get_script_path("st"), "serve", "--model", "base", "--device", "cpu", "--max-streams", "1"]
    with run_server(command, ST_PROTOCOL) as (url, pid):
        for name, passages in (
            (f"{CLIP_S} s", clips),
            (f"{options.long_s / 60:.3g} min", [loop_sentences(english, options.long_s)]),
        ):
            with monitor_usage(pid) as usage:
                times_s = time_uploads(url, passages)
            print_medians(f"Upload to `st serve`, {name}", [(time_s, usage.peak_mb) for time_s in times_s])
