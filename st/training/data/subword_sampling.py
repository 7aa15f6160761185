"""Subword regularization with an explicit random generator.

SentencePiece's own sampling has a global generator, which a resumed run could not reproduce.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from sentencepiece import SentencePieceProcessor


class SubwordSampler:
    """Splits tokens into smaller pieces of the SentencePiece model at `model_path`, as BPE-dropout does."""

    def __init__(self, model_path: Path, split_probability: float) -> None:
        processor = SentencePieceProcessor(model_file=str(model_path))
        ids = {processor.id_to_piece(token): token for token in range(len(processor))}
        self._split_probability = split_probability
        # For each token, all pairs of tokens whose concatenation it is.
        self._splits = {
            token: [
                (ids[piece[:index]], ids[piece[index:]])
                for index in range(1, len(piece))
                if piece[:index] in ids and piece[index:] in ids
            ]
            for piece, token in ids.items()
        }

    def split_tokens(self, tokens: Iterable[int], rng: np.random.Generator) -> Iterator[int]:
        """Yield `tokens`, each recursively split in two with probability `split_probability`."""
        for token in tokens:
            if (splits := self._splits[token]) and rng.random() < self._split_probability:
                yield from self.split_tokens(splits[rng.integers(len(splits))], rng)
            else:
                yield token
