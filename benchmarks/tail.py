"""Measures the KL divergence between next-token predictions with exact padding and with a weighted tail."""

from argparse import Namespace
from unittest.mock import Mock, patch

import numpy as np

from benchmarks.markdown import print_header, print_row
from benchmarks.talks import find_talks
from st.asr.whisper import WhisperRecognizer
from st.audio.samples import SAMPLE_RATE
from st.audio.segmenter import SpeechSegment
from st.decoding.greedy import greedy_search
from st.decoding.hypothesis import Hypothesis
from st.engine.hardware import Hardware
from st.engine.requests import Branch, DecodeRequest, Job
from st.engine.scheduler import Scheduler
from st.engine.weighted_tail import sample_weighted_tail
from st.models.checkpoint import find_checkpoint
from st.models.whisper import Whisper

CLIPS_PER_TALK = 5


def sample_even_tail(attention: np.ndarray, start: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return `size` evenly spaced positions from `start` on, with equal weights.

    It is the baseline for `sample_weighted_tail`, and takes the same arguments.
    """
    positions = np.linspace(start, len(attention) - 1, size).round().astype(int)
    return positions, np.full(size, (len(attention) - start) / size)


TAILS = {
    f"{size}, {name}": (tail, size)
    for size in (16, 64)
    for name, tail in (("even", sample_even_tail), ("sinks apart", sample_weighted_tail))
}


def compute_log_probs(
    recognizer: WhisperRecognizer, clip: np.ndarray, language: str, tokens: tuple[int, ...] = ()
) -> Job[tuple[tuple[int, ...], np.ndarray]]:
    """Return `tokens`, by default the greedy output for `clip`, and the distribution after each prefix.

    The distributions are log-probabilities, of shape [len(tokens) + 1, vocab_size].
    """
    encoding = yield from recognizer.create_encoder().encode(clip, is_final=True)
    context = recognizer.build_search_context(SpeechSegment(0, clip, np.ones(0)), encoding, language, "en")
    tokens = tokens or (yield from greedy_search(context, Hypothesis())).tokens
    branch = Branch([*context.prompt, *tokens])
    (output,) = yield DecodeRequest(
        context.runner, encoding, [branch], len(tokens) + 1, return_distribution=True
    )
    return tokens, output.distribution


def run_benchmark(options: Namespace) -> None:
    rng, scheduler = np.random.default_rng(1), Scheduler(1)
    clips = [
        (sentence[: round(rng.uniform(1.5, 9) * SAMPLE_RATE)], talk.language)
        for talk in find_talks(options.talks)
        for sentence in talk.read_sentence_samples()[-CLIPS_PER_TALK:]
    ]
    print_header("Model", *TAILS)
    for size in ("base", "small", "large-v3-turbo"):
        model = Whisper(find_checkpoint(size))
        runner = Hardware.select("cpu").load_runner(model)
        exact = WhisperRecognizer(model, runner, exact=True)
        chunked = WhisperRecognizer(model, runner, exact=False)
        divergences: dict[str, list[float]] = {name: [] for name in TAILS}
        for clip, language in clips if model.targets else [c for c in clips if c[1] == "en"]:
            tokens, exact_log_probs = scheduler.submit(compute_log_probs(exact, clip, language)).result()
            for name, (sample_tail, tail_size) in TAILS.items():
                with patch.multiple(
                    "st.engine.chunked_encoder",
                    sample_weighted_tail=sample_tail,
                    get_tail_size=Mock(return_value=tail_size),
                ):
                    _, log_probs = scheduler.submit(
                        compute_log_probs(chunked, clip, language, tokens)
                    ).result()
                divergences[name] += (np.exp(exact_log_probs) * (exact_log_probs - log_probs)).sum(1).tolist()
        print_row(size, *(f"{np.mean(values):.3f}" for values in divergences.values()))
