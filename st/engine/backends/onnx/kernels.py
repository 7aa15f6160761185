"""Numba kernels for paged attention and top-k selection. They release the GIL.

A `cache` argument is one layer's keys and values, as [2, slots, heads, head_dim]. It holds bfloat16, stored
as the upper 16 bits of a float32, because attention is limited by memory bandwidth.
"""

from collections.abc import Callable
from functools import cache as memoize
from typing import Any

import numba
import numpy as np
from numpy import float32, int32, ndarray, uint16, uint32

from st.engine.backends.onnx.kernel_cache import enable_disk_cache

_inline: Callable[..., Any] = numba.njit(inline="always")

_MIN_LOGIT = float32(-1e30)  # replaces -inf, which `fastmath` does not allow


def _jit_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return `function` as a kernel that is compiled at its first call, and cached on disk."""
    kernel = numba.njit(nogil=True, fastmath=True, error_model="numpy")(function)
    enable_disk_cache(kernel)
    return kernel


@_inline
def _to_float32(bfloat16_bits: uint16) -> float32:
    return uint32(uint32(bfloat16_bits) << uint32(16)).view(float32)


@_inline
def _exp(x: float32) -> float32:
    """Compute exp(x) for x <= 0, as a power of 2 times a Taylor series. Unlike `np.exp`, it vectorizes."""
    x = max(x, float32(-80))
    exponent = np.floor(x * float32(1 / np.log(2)) + float32(0.5))
    r = x - exponent * float32(np.log(2))
    high_terms = float32(1 / 6) + r * (float32(1 / 24) + r * (float32(1 / 120) + r * float32(1 / 720)))
    series = float32(1) + r * (float32(1) + r * (float32(1 / 2) + r * high_terms))
    return series * int32((int32(exponent) + int32(127)) << int32(23)).view(float32)


@_inline
def _softmax_in_place(logits: ndarray) -> None:
    max_logit, total = _MIN_LOGIT, float32(0)
    for i in range(len(logits)):
        max_logit = max(max_logit, logits[i])
    for i in range(len(logits)):
        logits[i] = _exp(logits[i] - max_logit)
        total += logits[i]
    for i in range(len(logits)):
        logits[i] *= float32(1) / total


@_jit_kernel
def write_cache(cache: ndarray, slots: ndarray, bits: ndarray, key_index: int) -> None:
    """Round each row's key and value to bfloat16, and store them in `slots`.

    `bits` is [rows, vectors, inner_dim] float32, viewed as uint32. The value follows the key at `key_index`.
    """
    flat = cache.reshape(len(cache), cache.shape[1], -1)
    for row, slot in enumerate(slots):
        for vector in range(len(cache)):
            for i in range(flat.shape[2]):
                flat[vector, slot, i] = uint16(
                    uint32(bits[row, key_index + vector, i] + uint32(0x8000)) >> uint32(16)
                )


@_jit_kernel
def apply_depthwise_conv(
    output: ndarray,
    cache: ndarray,
    row_offsets: ndarray,
    key_offsets: ndarray,
    slots: ndarray,
    weights: ndarray,
    left_context: int,
) -> None:
    """Convolve each sequence's inputs in `cache` with `weights`, and add the result to `output`.

    `output` is [rows, d_model], and `weights` is [kernel size, d_model].
    """
    inputs = cache.reshape(cache.shape[1], -1)
    for sequence in range(len(row_offsets) - 1):
        first_key, end_key = key_offsets[sequence], key_offsets[sequence + 1]
        for row in range(row_offsets[sequence], row_offsets[sequence + 1]):
            window_start = end_key - (row_offsets[sequence + 1] - row) - left_context
            for key in range(max(window_start, first_key), min(window_start + len(weights), end_key)):
                tap, x, sums = weights[key - window_start], inputs[slots[key]], output[row]
                for i in range(len(sums)):
                    sums[i] += tap[i] * _to_float32(x[i])


@_jit_kernel
def gather_keys_and_values(
    cache: ndarray, slots: ndarray, bias: ndarray, first_head: int, head_count: int
) -> tuple[ndarray, ndarray]:
    """Copy `slots` of `head_count` heads into float32 keys and values, each [heads, keys, head_dim].

    Each key has its `bias` appended as one more element.
    """
    head_dim = cache.shape[3]
    keys, values = (
        np.empty((head_count, len(slots), head_dim + 1), float32),
        np.empty((head_count, len(slots), head_dim), float32),
    )
    for key, slot in enumerate(slots):
        for head in range(head_count):
            for i in range(head_dim):
                keys[head, key, i] = _to_float32(cache[0, slot, first_head + head, i])
            keys[head, key, head_dim] = bias[key]
            for i in range(head_dim):
                values[head, key, i] = _to_float32(cache[1, slot, first_head + head, i])
    return keys, values


@_inline
def _get_four_slots(slots: ndarray, key: int, quarter: int) -> tuple[int, int, int, int]:
    """Return the slot at offset `key` in each quarter of `slots`, clamped to the last slot.

    Four keys share each load of the query, and give the CPU four memory streams to prefetch.
    """
    last = len(slots) - 1
    second, third = min(key + quarter, last), min(key + 2 * quarter, last)
    return slots[key], slots[second], slots[third], slots[min(key + 3 * quarter, last)]


@_inline
def _compute_logits(projections: ndarray, keys: ndarray, slots: ndarray, head_dim: int) -> ndarray:
    """Return the dot products of queries and keys, as [rows, heads, keys padded to a multiple of 4]."""
    quarter = (len(slots) + 3) // 4
    logits = np.empty((len(projections), keys.shape[1], 4 * quarter), float32)
    for key in range(quarter):
        a, b, c, d = _get_four_slots(slots, key, quarter)
        for head in range(keys.shape[1]):
            for row in range(len(projections)):
                dot_a = dot_b = dot_c = dot_d = float32(0)
                for i in range(head_dim):
                    query = projections[row, 0, head, i]
                    dot_a += query * _to_float32(keys[a, head, i])
                    dot_b += query * _to_float32(keys[b, head, i])
                    dot_c += query * _to_float32(keys[c, head, i])
                    dot_d += query * _to_float32(keys[d, head, i])
                logits[row, head, key], logits[row, head, key + quarter] = dot_a, dot_b
                logits[row, head, key + 2 * quarter], logits[row, head, key + 3 * quarter] = dot_c, dot_d
    return logits


@_inline
def _sum_weighted_values(
    weights: ndarray, values: ndarray, slots: ndarray, head_dim: int, context: ndarray
) -> None:
    """Write the sum of the `values` in `slots`, weighted by [rows, heads, keys] `weights`, to `context`."""
    quarter = weights.shape[2] // 4
    # The compiler knows that a new array aliases nothing, so it can keep the values in registers.
    sums = np.zeros(context.shape, float32)
    for key in range(quarter):
        a, b, c, d = _get_four_slots(slots, key, quarter)
        for head in range(values.shape[1]):
            for row in range(len(weights)):
                w_a, w_b = weights[row, head, key], weights[row, head, key + quarter]
                w_c, w_d = weights[row, head, key + 2 * quarter], weights[row, head, key + 3 * quarter]
                for i in range(head_dim):
                    sums[row, head, i] += (
                        w_a * _to_float32(values[a, head, i])
                        + w_b * _to_float32(values[b, head, i])
                        + w_c * _to_float32(values[c, head, i])
                        + w_d * _to_float32(values[d, head, i])
                    )
    flat_sums, flat_context = sums.ravel(), context.ravel()
    for i in range(len(flat_sums)):
        flat_context[i] = flat_sums[i]


@memoize
def get_attention_kernel(head_dim: int) -> Callable[..., None]:
    """Return the paged attention kernel for a constant `head_dim`, which lets its inner loops unroll."""

    def attend(
        context: ndarray,  # [rows, heads, head_dim]: the output
        projections: ndarray,  # [rows, vectors, heads, head_dim]: the query is each row's first vector
        cache: ndarray,
        sequences: ndarray,  # the indices of the sequences to compute
        row_offsets: ndarray,  # this and the next three are an `AttentionMetadata`
        key_offsets: ndarray,
        all_slots: ndarray,
        all_biases: ndarray,
        scale: float32,
        is_causal: bool,
        position_bias: ndarray,  # a `RelativePositionBias` table, or an empty array
        head_weights: ndarray,  # [heads]: each head's weight in `alignment`
        alignment: ndarray,  # [rows, keys]: accumulates the attention weights
    ) -> None:
        max_distance = position_bias.shape[1] // 2
        for sequence in sequences:
            key_range = slice(key_offsets[sequence], key_offsets[sequence + 1])
            slots, bias = all_slots[key_range], all_biases[key_range]
            first_row, end_row = row_offsets[sequence], row_offsets[sequence + 1]
            weights = _compute_logits(projections[first_row:end_row], cache[0], slots, head_dim)
            for row in range(first_row, end_row):
                position = len(slots) - (end_row - row)
                visible_count = position + 1 if is_causal else len(slots)
                for head in range(cache.shape[2]):
                    scores = weights[row - first_row, head]
                    for key in range(visible_count):
                        scores[key] = scores[key] * scale + bias[key]
                    for key in range(visible_count if max_distance else 0):
                        scores[key] += position_bias[
                            head, max_distance + min(max(key - position, -max_distance), max_distance)
                        ]
                    _softmax_in_place(scores[:visible_count])
                    scores[visible_count:] = 0
                    for key in range(visible_count if head_weights[head] else 0):
                        alignment[row, key] += head_weights[head] * scores[key]
            _sum_weighted_values(weights, cache[1], slots, head_dim, context[first_row:end_row])

    attend.__qualname__ = f"attend_{head_dim}"  # Numba names the compiled code and its files after this
    return _jit_kernel(attend)


@_jit_kernel
def select_top_k(logits: ndarray, is_allowed: ndarray, top_k: int) -> tuple[ndarray, ndarray]:
    """Return the `top_k` best allowed tokens of each row of `logits`, and their log-probabilities."""
    tokens, scores = np.zeros((len(logits), top_k), np.int64), np.full((len(logits), top_k), _MIN_LOGIT)
    for row in range(len(logits)):
        max_logit, total = _MIN_LOGIT, float32(0)
        for start in range(0, logits.shape[1], 256):
            block, block_max = logits[row, start : start + 256], _MIN_LOGIT
            for i in range(len(block)):
                block_max = max(block_max, block[i])
            max_logit = max(max_logit, block_max)
            # Insertion sort, which skips each block that cannot improve on the current top k.
            for i in range(len(block) if block_max > scores[row, -1] else 0):
                if block[i] > scores[row, -1] and is_allowed[start + i]:
                    rank = top_k - 1
                    while rank and block[i] > scores[row, rank - 1]:
                        tokens[row, rank], scores[row, rank] = tokens[row, rank - 1], scores[row, rank - 1]
                        rank -= 1
                    tokens[row, rank], scores[row, rank] = start + i, block[i]
        for token in range(logits.shape[1]):
            total += _exp(logits[row, token] - max_logit)
        for rank in range(top_k):
            scores[row, rank] -= max_logit + np.log(total)
    return tokens, scores
