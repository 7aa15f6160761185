"""Reads a directory of talks, and scores text against their references.

NAME/NAME.opus is a recording, and NAME starts with its language. NAME/segments.yaml has each sentence's
offset and duration in MuST-C's format, and NAME/text.LANG has one line for each sentence.
"""

import sys
from dataclasses import dataclass
from pathlib import Path

import jiwer
import numpy as np
import sacrebleu
import yaml

import st
from st.audio.samples import SAMPLE_RATE
from st.evaluation.metrics.units import normalize_text


@dataclass(frozen=True)
class Talk:
    directory: Path

    @property
    def language(self) -> str:
        return self.directory.name[:2]

    @property
    def audio_path(self) -> Path:
        return self.directory / f"{self.directory.name}.opus"

    def read_samples(self) -> np.ndarray:
        return np.concatenate(list(st.Recording(self.audio_path).blocks(600)))

    def read_spans_s(self) -> list[tuple[float, float]]:
        """Return the start and end time of each sentence."""
        spans = yaml.safe_load((self.directory / "segments.yaml").read_text())
        return [(span["offset"], span["offset"] + span["duration"]) for span in spans]

    def read_sentence_samples(self) -> list[np.ndarray]:
        """Return the audio of each sentence, without the pauses between them."""
        samples = self.read_samples()
        return [
            samples[round(start_s * SAMPLE_RATE) : round(end_s * SAMPLE_RATE)]
            for start_s, end_s in self.read_spans_s()
        ]

    def read_references(self, lang: str) -> list[str]:
        return read_lines(self.directory, lang)


def read_lines(directory: Path, lang: str) -> list[str]:
    """Return the lines of text.`lang` in `directory`. Exit if the file is missing."""
    if not (path := directory / f"text.{lang}").is_file():
        sys.exit(f"{directory} has no {path.name}.")
    return path.read_text(encoding="utf-8").removesuffix("\n").split("\n")


def find_talks(directory: Path, *patterns: str) -> list[Talk]:
    """Return the talks in `directory` that match the glob `patterns`, or all. Exit if one has no match."""
    talks: list[Talk] = []
    for pattern in patterns or ["*"]:
        matches = [talk for talk in map(Talk, sorted(directory.glob(pattern))) if talk.audio_path.is_file()]
        if not matches:
            sys.exit(
                f"{directory} has no talk {pattern}/{pattern}.opus: benchmarks/talks.py describes the layout."
            )
        talks += matches
    return talks


def compute_wer(references: list[str], hypotheses: list[str]) -> float:
    """Return the corpus word error rate in percent, after normalizing both sides."""
    return 100 * jiwer.wer(list(map(normalize_text, references)), list(map(normalize_text, hypotheses)))


def compute_chrf(references: list[str], hypotheses: list[str]) -> float:
    return sacrebleu.corpus_chrf(hypotheses, [references]).score
