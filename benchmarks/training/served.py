"""Compares a trained model under `st serve` with its offline score. Each `dev` clip is a real-time stream."""

import asyncio
import json
import subprocess
import sys
from argparse import Namespace

from sacrebleu import corpus_bleu, corpus_chrf

from benchmarks.live.client import play_streams
from benchmarks.live.protocols import ST_PROTOCOL
from benchmarks.live.server import run_server
from benchmarks.live.stream import Stream
from benchmarks.machine import get_script_path
from benchmarks.markdown import print_header, print_row
from benchmarks.passage import Passage
from benchmarks.training.corpus import prepare_temporary_corpus
from st.audio.spans import read_spans
from st.evaluation.metrics.units import normalize_text
from st.manifest import read_manifest

CONCURRENT_STREAMS = 65


def run_benchmark(options: Namespace) -> None:
    with prepare_temporary_corpus(options.mboshi) as data_directory:
        rows = list(read_manifest(data_directory / "dev.jsonl"))
        command = [
            get_script_path("st"),
            "evaluate",
            data_directory / "dev.jsonl",
            "--system",
            options.trained,
            "--plain",
        ]
        (offline,) = json.loads(subprocess.check_output([*command, "--format=json"]))["systems"]
    clips = [next(read_spans([row.audio])) for row in rows]
    references = [[normalize_text(row.get_text("fr")) for row in rows]]
    print_header("Mode", "BLEU", "chrF", "Words final before the clip ends")
    print_row("Offline", f"{offline['bleu']:.1f}", f"{offline['chrf']:.1f}", "")
    for latency in ("medium", "low"):
        streams = [Stream(Passage(samples, [], []), "mdw", "fr") for samples in clips]
        command = [get_script_path("st"), "serve", f"--system={options.trained}", f"--latency={latency}"]
        with run_server([*command, f"--max-streams={2 * CONCURRENT_STREAMS}"], ST_PROTOCOL) as (url, _):
            for offset in range(0, len(streams), CONCURRENT_STREAMS):
                errors = asyncio.run(
                    play_streams(streams[offset : offset + CONCURRENT_STREAMS], url, ST_PROTOCOL)
                )
                if failures := set(errors) - {None, "no text"}:
                    sys.exit(f"A stream failed: {failures}")
        hypotheses = [normalize_text(stream.text) for stream in streams]
        is_word_early = [
            time_s < stream.passage.duration_s
            for stream in streams
            for time_s in stream.compute_word_times_s()
        ]
        scores = (f"{metric(hypotheses, references).score:.1f}" for metric in (corpus_bleu, corpus_chrf))
        print_row(f"Served, {latency} latency", *scores, f"{sum(is_word_early) / len(is_word_early):.0%}")
