"""Padded batches of sequences."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

_TOKEN_MULTIPLE, _MEL_FRAME_MULTIPLE = 4, 16


class PaddedTensor(NamedTuple):
    values: Tensor  # [batch, max_length, ...]
    lengths: Tensor  # [batch]

    @property
    def mask(self) -> Tensor:
        """[batch, max_length], which is false at padding."""
        return torch.arange(self.values.shape[1], device=self.lengths.device) < self.lengths[:, None]


def round_up(size: int, multiple: int) -> int:
    """Round `size` up to a multiple of `multiple`.

    Tensor sizes are rounded to limit the number of shapes: compiling the kernels for a new shape takes as
    long as a pass through the model.
    """
    return -(-size // multiple) * multiple


def pad_sequences(
    sequences: Sequence[Sequence[int] | np.ndarray], pad_value: float, dtype: type = np.int64
) -> PaddedTensor:
    """Stack token sequences, or spectrograms if `dtype` is a float type, padded to a rounded length."""
    lengths = list(map(len, sequences))
    max_length = round_up(max(lengths), _TOKEN_MULTIPLE if dtype is np.int64 else _MEL_FRAME_MULTIPLE)
    values: np.ndarray = np.full((len(lengths), max_length, *np.shape(sequences[0])[1:]), pad_value, dtype)
    for row, sequence in zip(values, sequences, strict=True):
        row[: len(sequence)] = sequence
    return PaddedTensor(torch.from_numpy(values), torch.tensor(lengths))
