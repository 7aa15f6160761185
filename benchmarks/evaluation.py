"""Compares the simulated lag of `st evaluate` with a server's, and its speed with that of its peers."""

import json
import random
import subprocess
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from benchmarks.live.cases import CASES, ST_SERVER, Case
from benchmarks.live.run import run_live
from benchmarks.live.stream import make_streams
from benchmarks.machine import get_script_path
from benchmarks.markdown import print_header, print_row
from benchmarks.passage import Passage, read_sentences, write_temporary_wavs
from benchmarks.talks import find_talks, read_lines
from st.audio.spans import Span
from st.manifest import Row, write_manifest

SENTENCE_S, WORDS_PER_S = 8, 2.5  # of the synthetic talks whose logs are scored


def run_benchmark(options: Namespace) -> None:
    print_header("Live, one stream", "Server's lag", "Simulated", "Without compute time")
    for name in options.cases:
        case = CASES[name]
        talks = find_talks(options.talks, *case.talks)
        server_score = run_live(name, ST_SERVER, talks, 1, options.stream_s).score
        streams = make_streams(talks, case.target, len(talks), options.stream_s)
        with write_temporary_manifest([stream.passage for stream in streams], case) as (path, _):
            scores, _ = run_st_evaluate(path, "--whole-talks", "--live", *case.st_flags)
        lags_s = server_score.lag_s, scores["long_yaal_ca_ms"] / 1000, scores["long_yaal_ms"] / 1000
        print_row(case.title, *(f"{lag_s:.2f} s" for lag_s in lags_s))
    print()
    print_header("Command", "st", "Peer", "Ratio")
    for name in options.cases:
        compare_with_simuleval(CASES[name], options.talks)
    for minutes in (10, options.long_s / 60):
        compare_with_omnisteval(read_lines(options.texts, "de"), minutes)


def compare_with_simuleval(case: Case, talks_directory: Path) -> None:
    """Print the times of st and SimulEval to evaluate the system of `case` live on the same sentences."""
    sentences = [
        sentence
        for talk in find_talks(talks_directory, *case.talks)
        for sentence in read_sentences(talk, case.target)
    ]
    clips = [Passage.join([sentence], lead_in_s=0) for sentence in sentences]
    with write_temporary_manifest(clips, case) as (path, wav_paths):
        _, st_s = run_st_evaluate(path, "--live", *case.st_flags)
        inputs = {"source": wav_paths, "target": [clip.reference for clip in clips]}
        flags = [f"--{name}={write_lines(path.with_name(name), lines)}" for name, lines in inputs.items()]
        settings = {"source": case.source, "target": case.target, "model": case.model, "mt": case.mt}
        flags += [f"--st-{name}={value}" for name, value in settings.items() if value]
        agent = ["--agent-class=st.evaluation.simuleval_agent.Agent", "--source-segment-size=100"]
        _, peer_s = time_command("simuleval", *agent, *flags, f"--output={path.with_name('out')}")
    minutes = sum(clip.duration_s for clip in clips) / 60
    print_times(f"{case.title}, {minutes:.0f} min live; SimulEval", st_s, peer_s)


def compare_with_omnisteval(lines: Sequence[str], minutes: float) -> None:
    """Print the times of st and OmniSTEval to score a long-form log with a third of its words wrong.

    The log simulates a talk of `minutes`, whose references are the first of `lines`.
    """
    rng, references, words = random.Random(0), [], []
    for line in lines:
        if len(words) < 60 * minutes * WORDS_PER_S:
            references.append(line.strip())
            words += line.split()
    hypothesis_words = [rng.choice(words) if rng.random() < 1 / 3 else word for word in words]
    delays_ms = [
        1000 * (2 + SENTENCE_S * len(references) * index / len(words)) for index in range(len(words))
    ]
    spans = [
        {"wav": "a.wav", "offset": SENTENCE_S * index, "duration": SENTENCE_S}
        for index in range(len(references))
    ]
    with tempfile.TemporaryDirectory() as directory:
        entry = {
            "source": "a.wav",
            "prediction": " ".join(hypothesis_words),
            "delays": delays_ms,
            "elapsed": delays_ms,
        }
        log_path = write_lines(Path(directory, "log"), [json.dumps(entry)])
        references_path = write_lines(Path(directory, "references"), references)
        segments_path = write_lines(Path(directory, "segments.yaml"), [json.dumps(spans)])
        scores, st_s = run_st_evaluate(
            f"--hypotheses={log_path}",
            f"--references={references_path}",
            f"--segments={segments_path}",
            "--target=de",
        )
        flags = [
            f"--hypothesis_file={log_path}",
            f"--ref_sentences_file={references_path}",
            f"--speech_segmentation={segments_path}",
        ]
        report, peer_s = time_command("omnisteval", "longform", "--lang=de", "--word_level", *flags)
    assert f"{scores['long_yaal_ms']:.4f}" in report, (
        "OmniSTEval's report lacks the LongYAAL that st computed"
    )
    print_times(f"The log of a {minutes:.0f} min talk; OmniSTEval", st_s, peer_s)


@contextmanager
def write_temporary_manifest(passages: Sequence[Passage], case: Case) -> Iterator[tuple[Path, list[str]]]:
    """Yield the paths of a manifest of `passages` and of their WAV files. A row is one sentence."""
    with write_temporary_wavs(passages) as wav_paths:
        rows = [
            Row(
                id=f"{wav_path} {start_s}",
                source=case.source,
                audio=Span(wav_path, start_s, end_s - start_s)
                if len(passage.spans_s) > 1
                else Span(wav_path),
                transcript="" if case.translates else reference,
                translations={case.target: reference} if case.translates else {},
            )
            for wav_path, passage in zip(wav_paths, passages, strict=True)
            for (start_s, end_s), reference in zip(passage.spans_s, passage.references, strict=True)
        ]
        write_manifest(path := Path(wav_paths[0]).with_name("test.jsonl"), rows)
        yield path, wav_paths


def run_st_evaluate(*arguments: str | Path) -> tuple[dict[str, float], float]:
    """Run `st evaluate`, and return the first system's scores and the wall-clock seconds."""
    results, elapsed_s = time_command("st", "evaluate", *arguments, "--format=json")
    return json.loads(results)["systems"][0], elapsed_s


def time_command(program: str, *arguments: str | Path) -> tuple[str, float]:
    """Run `program` from this environment, and return its standard output and the wall-clock seconds."""
    start_s = time.perf_counter()
    output = subprocess.check_output([get_script_path(program), *arguments], text=True)
    return output, time.perf_counter() - start_s


def write_lines(path: Path, lines: Sequence[str]) -> Path:
    """Write `lines` to `path`, and return `path`."""
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def print_times(title: str, st_s: float, peer_s: float) -> None:
    print_row(title, f"{st_s:.1f} s", f"{peer_s:.1f} s", f"{peer_s / st_s:.1f}x")
