"""Counts the edits of TER (Snover et al., 2006) and SubER: insertions, deletions, substitutions and shifts.

The counts equal those of sacreBLEU and SubER, so the limits and tie-breaking rules here are theirs. Their
time and memory grow with the square of the segment length. Here only a band around the diagonal is stored,
and the loops are compiled.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numba
import numpy as np

from st.engine.backends.onnx.kernel_cache import enable_disk_cache

_MAX_SHIFT_LENGTH, _MAX_SHIFT_DISTANCE = 10, 50  # in tokens
_MAX_CANDIDATE_COUNT = 1000  # per segment, over all iterations
_UNREACHABLE = 2**40
_DIAGONAL, _SKIP_HYPOTHESIS, _SKIP_REFERENCE = 0, 1, 2
_TOKEN_DTYPE = np.dtype([("id", "i4"), ("is_break", "i4"), ("start_s", "f8"), ("end_s", "f8")])


class Token(NamedTuple):
    """Two tokens can be aligned only if they overlap in time, and both or neither are subtitle breaks."""

    text: str
    is_break: bool = False
    start_s: float = 0
    end_s: float = 1


def count_edits(hypothesis: Sequence[Token], reference: Sequence[Token], beam_width: int) -> int:
    """Return the edit count after greedily applying the best shifts. `beam_width` is half the band width."""
    if not (hypothesis and reference):
        return len(hypothesis) + len(reference)
    ids: dict[str, int] = {}
    tokens, expected = (
        np.array([(ids.setdefault(token.text, len(ids)), *token[1:]) for token in side], _TOKEN_DTYPE)
        for side in (hypothesis, reference)
    )
    if (half_ratio := len(reference) / len(hypothesis) / 2) > beam_width:
        beam_width = math.ceil(half_ratio + beam_width)
    budget, shift_count = _MAX_CANDIDATE_COUNT, 0
    while True:
        moves = np.empty((len(tokens) + 1, 2 * beam_width), np.int8)
        distance = _compute_distance(tokens, expected, moves)
        if distance >= _UNREACHABLE:  # adjacent rows touch only diagonally, where alignment is not allowed
            beam_width += 1
            continue
        shifts = _list_shifts(tokens, expected, moves, budget)
        budget -= len(shifts)
        if not shifts or budget <= 0:
            return shift_count + distance
        best_distance, _, start, target, length = min(
            (
                _compute_distance(_apply_shift(tokens, start, length, target), expected, moves),
                -length,
                start,
                target,
                length,
            )
            for start, length, target in set(shifts)
        )
        if best_distance >= distance:
            return shift_count + distance
        tokens, shift_count = _apply_shift(tokens, start, length, target), shift_count + 1


def _apply_shift(tokens: np.ndarray, start: int, length: int, target: int) -> np.ndarray:
    """Move `length` tokens from `start` to before the index `target`."""
    end = start + length
    rest = np.concatenate([tokens[:start], tokens[end:]])
    index = target - length if target > end else target
    return np.concatenate([rest[:index], tokens[start:end], rest[index:]])


def _compile_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    kernel = numba.njit(function)  # without fastmath, which could move the band by rounding differently
    enable_disk_cache(kernel)
    return kernel


@_compile_kernel
def _get_substitution_cost(first: Any, second: Any) -> int:
    overlaps = (first.start_s < second.end_s) == (second.start_s < first.end_s)
    if first.is_break != second.is_break or not overlaps:
        return _UNREACHABLE
    return 0 if first.id == second.id else 1


@_compile_kernel
def _get_band_start(row: int, length_ratio: float, band_width: int) -> int:
    """Return the first column of the band in `row`, which may be negative."""
    return math.floor(row * length_ratio) - band_width // 2


@_compile_kernel
def _compute_distance(hypothesis: np.ndarray, reference: np.ndarray, moves: np.ndarray) -> int:
    """Return the banded Levenshtein distance, and fill `moves` [hypothesis + 1, band] with backpointers."""
    column_count, band_width = len(reference) + 1, moves.shape[1]
    above, costs = np.arange(column_count), np.arange(column_count)
    above_start, above_end = 0, column_count
    for row in range(1, len(hypothesis) + 1):
        offset = _get_band_start(row, len(reference) / len(hypothesis), band_width)
        start, end = max(0, offset), min(column_count, offset + band_width)
        for column in range(start, end):
            cost, move = _UNREACHABLE, _DIAGONAL
            if above_start < column <= above_end:
                cost = above[column - 1] + _get_substitution_cost(hypothesis[row - 1], reference[column - 1])
            if column < above_end and above[column] + 1 < cost:
                cost, move = above[column] + 1, _SKIP_HYPOTHESIS
            if column > start and costs[column - 1] + 1 < cost:
                cost, move = costs[column - 1] + 1, _SKIP_REFERENCE
            costs[column] = cost
            moves[row, column - offset] = move
        above, costs, above_start, above_end = costs, above, start, end
    return above[column_count - 1]


@_compile_kernel
def _trace_alignment(hypothesis: np.ndarray, reference: np.ndarray, moves: np.ndarray) -> Any:
    """Return the hypothesis prefix length aligned with each reference prefix, and each side's error flags."""
    row, column = len(hypothesis), len(reference)
    prefix_lengths = np.zeros(column + 1, np.int64)
    hypothesis_errors, reference_errors = np.zeros(row, np.int64), np.zeros(column, np.int64)
    while row > 0 or column > 0:
        offset = _get_band_start(row, len(reference) / len(hypothesis), moves.shape[1])
        move = moves[row, column - offset] if row > 0 else _SKIP_REFERENCE
        cost = _get_substitution_cost(hypothesis[row - 1], reference[column - 1]) if move == _DIAGONAL else 1
        if move != _SKIP_HYPOTHESIS:
            prefix_lengths[column] = row
            column -= 1
            reference_errors[column] = cost
        if move != _SKIP_REFERENCE:
            row -= 1
            hypothesis_errors[row] = cost
    return prefix_lengths, hypothesis_errors, reference_errors


@_compile_kernel
def _list_shifts(hypothesis: np.ndarray, reference: np.ndarray, moves: np.ndarray, budget: int) -> Any:
    """Return (start, length, target) for each candidate shift, stopping once there are `budget` of them.

    A candidate moves a span to the position of an equal reference span, if both contain an error.
    """
    prefix_lengths, hypothesis_errors, reference_errors = _trace_alignment(hypothesis, reference, moves)
    shifts = []
    for start in range(len(hypothesis)):
        last_match = min(len(reference) - 1, start + _MAX_SHIFT_DISTANCE)
        for match in range(max(0, start - _MAX_SHIFT_DISTANCE), last_match + 1):
            hypothesis_error_count = reference_error_count = 0
            for index in range(min(_MAX_SHIFT_LENGTH, len(hypothesis) - start, len(reference) - match)):
                if _get_substitution_cost(hypothesis[start + index], reference[match + index]):
                    break
                length = index + 1
                hypothesis_error_count += hypothesis_errors[start + index]
                reference_error_count += reference_errors[match + index]
                is_in_position = start < prefix_lengths[match + 1] <= start + length
                if is_in_position or not hypothesis_error_count or not reference_error_count:
                    continue
                for column in range(match, match + length + 1):
                    if column == match or prefix_lengths[column] != prefix_lengths[column - 1]:
                        shifts.append((start, length, prefix_lengths[column]))
                if len(shifts) >= budget:
                    return shifts
    return shifts
