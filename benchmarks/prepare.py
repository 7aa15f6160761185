"""Times `st prepare` on Mboshi, against Lhotse, and on a large table. Each run is a new process."""

import logging
import os
import random
import subprocess
import sys
import time
from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory, TemporaryFile
from typing import NamedTuple

import psutil

from benchmarks.machine import CORE_COUNT, REPOSITORY_ROOT, get_script_path
from benchmarks.markdown import print_header, print_row
from benchmarks.peers.environment import describe_pinned_versions, ensure_program
from benchmarks.talks import read_lines

OUTPUT_PLACEHOLDER = "{output}"
POLL_INTERVAL_S = 0.2
SPEAKER_COUNT = 20_000
LHOTSE_SETTINGS = [
    ("fork", "numpy_files"),
    ("fork", "lilcom_chunky"),
    ("spawn", "numpy_files"),
    ("batch", "numpy_files"),
]

log = logging.getLogger(__name__)


class Cost(NamedTuple):
    time_s: float
    memory_mb: float  # the peak of the total resident memory of the process and its descendants


def measure_command(command: list[object]) -> Cost:
    """Run `command` with a temporary directory for `OUTPUT_PLACEHOLDER`. Exit with its output if it fails."""
    with TemporaryDirectory() as output_directory, TemporaryFile("w+") as log_file:
        arguments = [
            output_directory if argument == OUTPUT_PLACEHOLDER else str(argument) for argument in command
        ]
        environment = os.environ | {"OMP_NUM_THREADS": "1"}  # the processes already use every core
        start_s, peak_bytes = time.perf_counter(), 0
        process = psutil.Popen(
            arguments, stdout=log_file, stderr=subprocess.STDOUT, cwd=REPOSITORY_ROOT, env=environment
        )
        while True:
            try:
                exit_code = process.wait(POLL_INTERVAL_S)
                break
            except psutil.TimeoutExpired:
                with suppress(psutil.NoSuchProcess):
                    peak_bytes = max(
                        peak_bytes, sum(p.memory_info().rss for p in (process, *process.children(True)))
                    )
        if exit_code:
            log_file.seek(0)
            sys.exit(f"{' '.join(arguments)} failed:\n{log_file.read()}")
        return Cost(time.perf_counter() - start_s, peak_bytes / 2**20)


def print_costs(case: str, tool: str, costs: list[Cost]) -> float:
    """Print a row that summarizes `costs`, and return their median time in seconds."""
    times_s = [cost.time_s for cost in costs]
    time_cell = f"{median(times_s):.1f} s ({min(times_s):.1f} to {max(times_s):.1f})"
    print_row(case, tool, time_cell, f"{max(cost.memory_mb for cost in costs):.0f} MB")
    return median(times_s)


def write_covost(directory: Path, texts_directory: Path, row_count: int) -> None:
    """Write synthetic CoVoST tables to `directory`. Each text is 6 to 14 random words of its language."""
    german, english = (
        " ".join(read_lines(texts_directory, lang)).replace("\\", "").split() for lang in ("de", "en")
    )
    rng = random.Random(0)
    speakers = [rng.randbytes(64).hex() for _ in range(SPEAKER_COUNT)]
    with (
        (directory / "validated.tsv").open("w") as clips,
        (directory / "covost_v2.de_en.tsv").open("w") as table,
    ):
        clips.write("client_id\tpath\tsentence\tup_votes\tdown_votes\tage\tgender\taccent\n")
        table.write("path\ttranslation\tsplit\n")
        for index in range(row_count):
            clip, word_count = f"common_voice_de_{17_000_000 + index}.mp3", rng.randint(6, 14)
            sentence, translation = (
                " ".join(rng.choices(words, k=word_count)) for words in (german, english)
            )
            (split,) = rng.choices(["train", "train_covost", "dev", "test"], [60, 37, 1.5, 1.5])
            clips.write(f"{rng.choice(speakers)}\t{clip}\t{sentence}\t2\t0\tthirties\tfemale\t\n")
            table.write(f"{clip}\t{translation}\t{split}\n")


def measure_mboshi(corpus: Path, repeat_count: int) -> None:
    """Print the costs of st, and of Lhotse at its fastest setting, to prepare `corpus` with features."""
    st_command = [get_script_path("st"), "prepare", corpus, "--output", OUTPUT_PLACEHOLDER, "--features"]
    peer_command = [
        ensure_program("python"),
        "-m",
        "benchmarks.peers.lhotse_mboshi",
        corpus,
        OUTPUT_PLACEHOLDER,
    ]
    measure_command(st_command)  # warms the page cache
    trials = {
        setting: measure_command([*peer_command, *setting, CORE_COUNT]).time_s for setting in LHOTSE_SETTINGS
    }
    log.info("Lhotse's settings took %s", ", ".join(f"{'/'.join(s)} {t:.1f} s" for s, t in trials.items()))
    fastest_setting = min(trials, key=trials.__getitem__)
    pairs = [
        (measure_command(st_command), measure_command([*peer_command, *fastest_setting, CORE_COUNT]))
        for _ in range(repeat_count)
    ]
    st_s = print_costs("Mboshi, with features", "st", [pair[0] for pair in pairs])
    peer_s = print_costs(
        "",
        f"{describe_pinned_versions('lhotse')} ({', '.join(fastest_setting)})",
        [pair[1] for pair in pairs],
    )
    print_row("", "Ratio", f"{peer_s / st_s:.2f}", "")


def measure_covost(texts_directory: Path, row_count: int, repeat_count: int) -> None:
    """Print the cost of preparing a synthetic CoVoST corpus of `row_count` rows."""
    with TemporaryDirectory() as corpus:
        write_covost(Path(corpus), texts_directory, row_count)
        command = [
            get_script_path("st"),
            "prepare",
            corpus,
            "--output",
            OUTPUT_PLACEHOLDER,
            "--skip-audio-checks",
        ]
        print_costs(
            f"CoVoST, {row_count:,} rows, no audio checks",
            "st",
            [measure_command(command) for _ in range(repeat_count)],
        )


def run_benchmark(options: Namespace) -> None:
    print(f"Medians of {options.repeats} runs, interleaved, with default filters. The table is synthetic.\n")
    print_header("Corpus", "Tool", "Time", "Peak memory")
    if "mboshi" in options.corpora:
        measure_mboshi(options.mboshi.absolute(), options.repeats)
    if "covost" in options.corpora:
        measure_covost(options.texts, options.rows, options.repeats)
