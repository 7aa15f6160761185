"""Builds recordings of any length, with references, by joining sentences of the talks."""

import math
import tempfile
import wave
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import cycle
from pathlib import Path

import numpy as np

from benchmarks.talks import Talk, find_talks
from st.audio.samples import SAMPLE_RATE, Samples, encode_pcm

CLIP_S = 5
LEAD_IN_S = 0.5


@dataclass(frozen=True)
class Sentence:
    samples: Samples  # including the pause that follows
    speech_s: float  # the duration without that pause
    reference: str


@dataclass(frozen=True)
class Passage:
    """Audio, with the start and end time and the reference text of each of its sentences."""

    samples: Samples
    spans_s: list[tuple[float, float]]
    references: list[str]

    @classmethod
    def join(
        cls, sentences: Iterable[Sentence], duration_s: float = math.inf, lead_in_s: float = LEAD_IN_S
    ) -> Passage:
        """Concatenate `sentences` after `lead_in_s` of silence, up to the one that reaches `duration_s`."""
        chunks, spans_s, references = [np.zeros(round(lead_in_s * SAMPLE_RATE), np.float32)], [], []
        offset_s = lead_in_s
        for sentence in sentences:
            chunks.append(sentence.samples)
            spans_s.append((offset_s, offset_s + sentence.speech_s))
            references.append(sentence.reference)
            offset_s += len(sentence.samples) / SAMPLE_RATE
            if offset_s >= duration_s:
                break
        return cls(np.concatenate(chunks), spans_s, references)

    @property
    def duration_s(self) -> float:
        return len(self.samples) / SAMPLE_RATE

    @property
    def reference(self) -> str:
        return " ".join(self.references)


def read_sentences(talk: Talk, lang: str) -> list[Sentence]:
    """Return the sentences of `talk`, with their references in `lang`."""
    spans_s = talk.read_spans_s()
    chunks = np.split(talk.read_samples(), [round(start_s * SAMPLE_RATE) for start_s, _ in spans_s])[1:]
    return [
        Sentence(samples, end_s - start_s, reference)
        for samples, (start_s, end_s), reference in zip(
            chunks, spans_s, talk.read_references(lang), strict=True
        )
    ]


def read_english_sentences(directory: Path) -> list[Sentence]:
    return [sentence for talk in find_talks(directory, "en-*") for sentence in read_sentences(talk, "en")]


def loop_sentences(sentences: Sequence[Sentence], duration_s: float) -> Passage:
    """Repeat `sentences` until the passage lasts at least `duration_s`."""
    return Passage.join(cycle(sentences), duration_s)


def select_clips(sentences: Sequence[Sentence], count: int) -> list[Passage]:
    """Return the `count` longest sentences that fit in `CLIP_S`, each padded to exactly that duration."""
    sample_count = CLIP_S * SAMPLE_RATE
    fitting = sorted((s for s in sentences if s.speech_s <= CLIP_S), key=lambda s: -s.speech_s)[:count]
    padded = [replace(s, samples=np.pad(s.samples, (0, sample_count))[:sample_count]) for s in fitting]
    return [Passage.join([sentence], lead_in_s=0) for sentence in padded]


@contextmanager
def write_temporary_wavs(passages: Sequence[Passage]) -> Iterator[list[str]]:
    """Yield the path of a 16-bit WAV file for each of `passages`, and delete the files on exit."""
    with tempfile.TemporaryDirectory() as directory:
        paths = [f"{directory}/{index}.wav" for index in range(len(passages))]
        for path, passage in zip(paths, passages, strict=True):
            with wave.open(path, "wb") as writer:
                writer.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
                writer.writeframes(encode_pcm(passage.samples))
        yield paths
