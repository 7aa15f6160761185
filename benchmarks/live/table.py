"""Compares lag and quality at each stream count with WhisperLiveKit."""

from argparse import Namespace
from collections import Counter

from benchmarks.live.cases import CASES, SERVER_TITLES, ST_SERVER
from benchmarks.live.results import Run, read_runs, save_run
from benchmarks.live.run import run_live, score_offline
from benchmarks.live.score import Score
from benchmarks.markdown import print_header, print_row
from benchmarks.peers.environment import describe_pinned_versions
from benchmarks.talks import find_talks

SCORE_COLUMNS = ("Quality", "Lag", "Worst stream", "Last word after the end")
SERVER_COLUMNS = ("Refused", "Errors", "Peak memory", "CPU")


def format_quality(score: Score) -> str:
    return f"{score.metric} {score.quality:.1f}"


def format_score_cells(score: Score | None) -> list[str]:
    """Return the cells of `SCORE_COLUMNS`, which are empty where `score` has no value."""
    if not score:
        return [""] * len(SCORE_COLUMNS)
    times_s = score.lag_s, score.worst_lag_s, score.last_word_s
    return [format_quality(score), *("" if time_s is None else f"{time_s:.2f} s" for time_s in times_s)]


def print_run(run: Run) -> None:
    errors = ", ".join(f"{count}: {error}" for error, count in Counter(run.errors).items()) or 0
    labels = CASES[run.case].title, SERVER_TITLES[run.server], run.streams
    usage = f"{run.usage.peak_mb} MB", f"{run.usage.cpu_percent}%"
    print_row(*labels, *format_score_cells(run.score), run.refused, errors, *usage)


def run_benchmark(options: Namespace) -> None:
    read_runs(options.results)  # so that an incompatible file fails before minutes of measurement
    talks_by_case = {name: find_talks(options.talks, *CASES[name].talks) for name in options.cases}
    print(
        "Lag is LongYAAL of committed text by the client's clock. chrF is by sentence. CPU is the server's",
        "share of all cores. One stream plays each talk in turn.",
        f"The peer is {describe_pinned_versions('whisperlivekit')}.\n",
    )
    print_header("Case", "Server", "Streams", *SCORE_COLUMNS, *SERVER_COLUMNS)
    for name, talks in talks_by_case.items():
        case = CASES[name]
        if ST_SERVER in options.servers and 1 in (options.streams or case.stream_counts):
            offline = format_quality(score_offline(case, talks, options.stream_s))
            print_row(case.title, "st, offline", "", offline, *[""] * len(SCORE_COLUMNS[1:] + SERVER_COLUMNS))
        for server in options.servers:
            if default_counts := (case.stream_counts if server == ST_SERVER else case.peer_stream_counts):
                for stream_count in options.streams or default_counts:
                    result = run_live(name, server, talks, stream_count, options.stream_s)
                    print_run(result)
                    save_run(options.results, result)
