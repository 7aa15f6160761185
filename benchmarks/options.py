"""The command-line options that select what each benchmark measures."""

import math
from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path

from benchmarks.live.cases import CASES, SERVERS
from benchmarks.machine import REPOSITORY_ROOT

FILE_INPUTS = ("clip", "long", "german")
CORPORA = ("mboshi", "covost")


def parse_positive_int(text: str) -> int:
    if (number := int(text)) < 1:
        raise ArgumentTypeError(f"{text} is not positive")
    return number


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("files and process").add_argument
    add(
        "--long-s",
        type=parse_positive_int,
        default=3600,
        metavar="S",
        help="the long file's length (default: 3600)",
    )
    add(
        "--clips",
        type=parse_positive_int,
        default=7,
        metavar="N",
        help="5 s clips to take a median of (default: 7)",
    )

    add = parser.add_argument_group("files (meeting-audio and recognizers take --models)").add_argument
    add("--models", nargs="+", default=["base", "small"], metavar="SIZE", help="default: base small")
    add("--beams", nargs="+", type=parse_positive_int, default=[1, 5], metavar="WIDTH", help="default: 1 5")
    add("--inputs", nargs="+", choices=FILE_INPUTS, default=FILE_INPUTS, help="default: all")
    add(
        "--trial-s",
        type=parse_positive_int,
        default=240,
        metavar="S",
        help="audio to tune the peer on (default: 240)",
    )

    add = parser.add_argument_group("recognizers").add_argument
    add(
        "--groups",
        nargs="+",
        default=["*"],
        metavar="GLOB",
        help="the talks of each row (default: all in one)",
    )
    add("--modes", nargs="+", choices=("file", "live"), default=("file", "live"), help="default: both")

    add = parser.add_argument_group("text, cascade and omissions").add_argument
    add("--sentences", type=parse_positive_int, metavar="N", help="only the first N")
    add("--first-line", type=parse_positive_int, default=1, metavar="N", help="for omissions (default: 1)")

    add = parser.add_argument_group("prepare").add_argument
    add("--corpora", nargs="+", choices=CORPORA, default=CORPORA, help="default: both")
    add(
        "--rows",
        type=parse_positive_int,
        default=1_000_000,
        metavar="N",
        help="in the table (default: a million)",
    )
    add(
        "--repeats",
        type=parse_positive_int,
        default=3,
        metavar="N",
        help="runs to take a median of (default: 3)",
    )

    add = parser.add_argument_group("gpu (which also takes --streams)").add_argument
    add("--gpu-size", choices=("tiny", "small", "large-v3"), default="large-v3", help="default: large-v3")
    add("--gpu-device", choices=("cuda", "cpu"), default="cuda", help="default: cuda")

    add = parser.add_argument_group("soak (which takes the first of --cases)").add_argument
    add(
        "--soak-s",
        type=parse_positive_int,
        default=7200,
        metavar="S",
        help="audio for each stream (default: 7200)",
    )
    add("--speed", type=float, default=1, metavar="TIMES", help="times real time (default: 1)")
    add("--soak-model", metavar="SIZE", help="overrides the case's model")

    add = parser.add_argument_group("live and plot").add_argument
    add("--cases", nargs="+", choices=CASES, default=list(CASES), help="default: all")
    add("--servers", nargs="+", choices=SERVERS, default=SERVERS, help="default: all; wlk is WhisperLiveKit")
    add("--streams", nargs="+", type=parse_positive_int, metavar="N", help="default: a series for each case")
    add(
        "--stream-s",
        type=parse_positive_int,
        default=math.inf,
        metavar="S",
        help="per stream (default: a whole talk)",
    )
    results_path, plot_path = Path("benchmarks/live/results.json"), Path("docs/lag.svg")
    add(
        "--results",
        type=Path,
        default=REPOSITORY_ROOT / results_path,
        metavar="FILE",
        help=f"default: {results_path}",
    )
    add(
        "--plot", type=Path, default=REPOSITORY_ROOT / plot_path, metavar="FILE", help=f"default: {plot_path}"
    )
