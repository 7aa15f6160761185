"""Distinguishes a decoder that is stuck in a loop from a speaker who repeats a phrase."""

from collections.abc import Sequence

import numpy as np

_MIN_COPIES, _MIN_TOKENS = 3, 8  # attention is too noisy to judge fewer
_MAX_PERIOD = 32  # tokens


def is_looping(tokens: tuple[int, ...], alignment: Sequence[np.ndarray], min_advance: int) -> bool:
    """Return whether `tokens` end in copies of a phrase over which the attention does not advance.

    `min_advance` is the number of source positions by which the peak must move, on average, for each copy.
    """
    for period in range(1, min(_MAX_PERIOD, len(tokens) // _MIN_COPIES) + 1):
        copy_count = max(_MIN_COPIES, -(-_MIN_TOKENS // period))
        start = -copy_count * period
        if tokens[-1] == tokens[-1 - period] and tokens[start:] == tokens[-period:] * copy_count:
            peaks = np.median(np.argmax(alignment[start:], 1).reshape(copy_count, period), 1)
            return bool(peaks[-1] - peaks[0] < min_advance * (copy_count - 1))
    return False
