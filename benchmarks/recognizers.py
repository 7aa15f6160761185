"""Compares the word error rates of recognizers, from files and live. Live runs do not wait for the clock."""

from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import product
from typing import Any

import jiwer

import st
from benchmarks.machine import CORE_COUNT
from benchmarks.markdown import print_header, print_row
from benchmarks.talks import Talk, find_talks
from st.audio.samples import SAMPLE_RATE
from st.evaluation.metrics.units import normalize_text
from st.models.checkpoint import find_checkpoint

FRAME_SAMPLES = SAMPLE_RATE // 10


@cache
def load_english_normalizer() -> Any:
    from transformers.models.whisper.english_normalizer import EnglishTextNormalizer

    return EnglishTextNormalizer(find_checkpoint("base").read_json("normalizer.json"))


def normalize(text: str, lang: str) -> str:
    """Use Whisper's normalizer for English, as models differ in how they write numbers and contractions."""
    return " ".join(load_english_normalizer()(text).split()) if lang == "en" else normalize_text(text)


def transcribe(system: st.System, mode: str, talk: Talk) -> str:
    lang = talk.language
    if mode == "file":
        return system.translate(talk.audio_path, lang, lang).text
    samples = talk.read_samples()
    frames = (samples[start : start + FRAME_SAMPLES] for start in range(0, len(samples), FRAME_SAMPLES))
    return "".join(
        event.committed for event in system.stream(frames, lang, lang) if isinstance(event, st.Text)
    )


def run_benchmark(options: Namespace) -> None:
    print_header("Model", "Talks", "Mode", "WER", "Longest omission, in words")
    for model in options.models:
        system = st.load(model=model, device="cpu")
        for group, mode in product(options.groups, options.modes):
            talks = find_talks(options.talks, group)
            with ThreadPoolExecutor(CORE_COUNT) as pool:
                texts = list(pool.map(partial(transcribe, system, mode), talks))
            result = jiwer.process_words(
                [normalize(" ".join(talk.read_references(talk.language)), talk.language) for talk in talks],
                [normalize(text, talk.language) for text, talk in zip(texts, talks, strict=True)],
            )
            deletions = (chunk for chunks in result.alignments for chunk in chunks if chunk.type == "delete")
            longest = max((chunk.ref_end_idx - chunk.ref_start_idx for chunk in deletions), default=0)
            print_row(model, group, mode, f"{100 * result.wer:.1f}", longest)
