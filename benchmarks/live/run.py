"""One live run: starts a server, plays streams to it, and scores them once it has stopped."""

import asyncio
import math
import subprocess
from collections.abc import Sequence

from benchmarks.live.cases import CASES, ST_SERVER, WLK_ALIGNATT, Case
from benchmarks.live.client import REFUSED_CODE, play_streams
from benchmarks.live.protocols import ST_PROTOCOL, WLK_PROTOCOL
from benchmarks.live.results import Run
from benchmarks.live.score import Score, score_streams
from benchmarks.live.server import run_server
from benchmarks.live.stream import make_streams
from benchmarks.live.usage import monitor_usage
from benchmarks.machine import describe_hardware, describe_versions, get_script_path
from benchmarks.passage import CLIP_S, Passage, read_sentences, write_temporary_wavs
from benchmarks.peers import whisperlivekit
from benchmarks.peers.environment import describe_pinned_versions
from benchmarks.talks import Talk


def run_live(case_name: str, server: str, talks: Sequence[Talk], stream_count: int, duration_s: float) -> Run:
    """Play `stream_count` streams of about `duration_s` to a new `server`, and return the scored run.

    If `stream_count` is 1, the talks play one after another, so that all runs of a case use the same speech.
    """
    case = CASES[case_name]
    streams = make_streams(talks, case.target, len(talks) if stream_count == 1 else stream_count, duration_s)
    groups = [[stream] for stream in streams] if stream_count == 1 else [streams]
    with write_temporary_wavs([Passage.join(read_sentences(talks[0], case.target), CLIP_S)]) as (
        warm_up_file,
    ):
        if server == ST_SERVER:
            command, protocol = [get_script_path("st"), "serve", *case.st_flags], ST_PROTOCOL
            software = describe_versions("st-toolkit", "onnxruntime")
        else:
            command = whisperlivekit.build_server_command(case, server == WLK_ALIGNATT, warm_up_file)
            protocol = WLK_PROTOCOL
            software = describe_pinned_versions("whisperlivekit", "faster-whisper")
        with run_server(command, protocol) as (url, pid), monitor_usage(pid) as usage:
            errors = [error for group in groups for error in asyncio.run(play_streams(group, url, protocol))]
    admitted = [stream for stream, error in zip(streams, errors, strict=True) if error != REFUSED_CODE]
    return Run(
        case=case_name,
        server=server,
        streams=stream_count,
        stream_s=None if math.isinf(duration_s) else round(duration_s),
        refused=errors.count(REFUSED_CODE),
        errors=[error for error in errors if error and error != REFUSED_CODE],
        score=score_streams(admitted) if admitted else None,
        usage=usage,
        hardware=describe_hardware(),
        versions=software,
    )


def score_offline(case: Case, talks: Sequence[Talk], duration_s: float) -> Score:
    """Translate the same audio as `run_live` with `st translate`, and score it in the same way."""
    streams = make_streams(talks, case.target, len(talks), duration_s)
    flags = ["--source", case.source, "--target", case.target, *case.st_flags]
    with write_temporary_wavs([stream.passage for stream in streams]) as files:
        for stream, file in zip(streams, files, strict=True):
            text = subprocess.check_output([get_script_path("st"), "translate", file, *flags], text=True)
            stream.commit(text, stream.passage.duration_s)
    return score_streams(streams)
