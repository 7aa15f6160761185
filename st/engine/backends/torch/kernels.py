"""Triton kernels over the paged KV cache. `reference.py` has the same functions in plain PyTorch."""

import triton
import triton.language as tl
from torch import Tensor

from st.engine.backends.torch.tiles import TILE_COLUMNS, AttentionOptions, TileMetadata

_COLUMNS = tl.constexpr(TILE_COLUMNS)
_OPTIONS = {"enable_fp_fusion": True}  # Triton warns unless it is given, as its default is changing
_WRITE_BLOCK = 1024  # elements for each program
_MIN_DOT_SIZE = 16  # of every dimension of `tl.dot`
_MIN_PROGRAMS = 8  # for each head, so that short sequences run in parallel


def write_cache(cache: Tensor, slots: Tensor, values: Tensor) -> None:
    """Copy row i of `values`, whose rows may be strided, into `cache[slots[i]]`."""
    width = values.shape[1]
    grid = len(values), triton.cdiv(width, _WRITE_BLOCK)
    _write_kernel[grid](cache, slots, values, values.stride(0), width, _WRITE_BLOCK, **_OPTIONS)


def attend(query: Tensor, cache: Tensor, metadata: TileMetadata, options: AttentionOptions) -> Tensor:
    """Return the context of each row of `query`. Rows that lie in no tile are left uninitialized.

    The launch depends only on the shape of `query`, so one CUDA graph serves any tile table.
    """
    num_heads, head_dim = cache.shape[2:]
    context, tile_rows = query.new_empty(query.shape), metadata.tile_rows
    is_short = tile_rows == _MIN_DOT_SIZE
    programs = len(query) if is_short else 2 * len(query) // tile_rows + _MIN_PROGRAMS
    position_bias, alignment = options.position_bias, options.alignment
    bias_strides = (0, 0) if position_bias is None else position_bias.expand(-1, len(query), -1).stride()[:2]
    block_dims = max(_MIN_DOT_SIZE, triton.next_power_of_2(head_dim))
    is_compact = block_dims * cache.element_size() <= 128  # else larger blocks exceed the shared memory
    _attention_kernel[programs, num_heads](
        query,
        query.stride(0),
        cache,
        context,
        metadata.tiles,
        metadata.slots,
        metadata.bias,
        position_bias,
        *bias_strides,
        alignment,
        options.head_weights,
        options.scale,
        num_heads,
        head_dim,
        distance_count=0 if position_bias is None else position_bias.shape[2],
        alignment_width=0 if alignment is None else alignment.shape[1],
        is_causal=options.is_causal,
        block_rows=tile_rows,
        block_keys=64 if is_compact else 32,
        block_dims=block_dims,
        num_stages=3 if is_compact else 2,
        **_OPTIONS,
    )
    return context


@triton.jit
def _write_kernel(cache, slots, values, row_stride, width: tl.constexpr, block: tl.constexpr):
    row, columns = tl.program_id(0).to(tl.int64), tl.program_id(1) * block + tl.arange(0, block)
    copied = tl.load(values + row * row_stride + columns, columns < width)
    tl.store(cache + tl.load(slots + row) * width + columns, copied, columns < width)


@triton.jit
def _compute_logits(query, cached_keys, has_dim, slots, bias, keys, end_key, scale, slot_size: tl.constexpr):
    """Return the [rows, keys] logits, and the [keys, 1] offsets and mask of those keys in the cache."""
    has_key = keys < end_key
    offsets = tl.load(slots + keys, has_key, 0).to(tl.int64)[:, None] * slot_size
    block = tl.load(cached_keys + offsets, has_key[:, None] & has_dim, 0.0)
    logits = tl.dot(query, tl.trans(block), input_precision="ieee") * scale
    return logits + tl.load(bias + keys, has_key, float("-inf"))[None, :], offsets, has_key[:, None]


@triton.jit
def _attention_kernel(
    queries,
    query_stride,
    cache,
    context,
    tiles,
    slots,
    bias,
    position_bias,
    bias_head_stride,
    bias_row_stride,
    alignment,
    head_weights,
    scale,
    num_heads: tl.constexpr,
    head_dim: tl.constexpr,
    distance_count: tl.constexpr,
    alignment_width: tl.constexpr,
    is_causal: tl.constexpr,
    block_rows: tl.constexpr,
    block_keys: tl.constexpr,
    block_dims: tl.constexpr,
):
    """Attend with an online softmax. Each program takes one head of every `num_programs`-th tile."""
    inner_dim: tl.constexpr = num_heads * head_dim
    head, dims = tl.program_id(1), tl.arange(0, block_dims)[None, :]
    columns, has_dim = head * head_dim + dims, dims < head_dim
    row_range, key_range = tl.arange(0, block_rows)[:, None], tl.arange(0, block_keys)
    for index in range(tl.program_id(0), tl.load(tiles), tl.num_programs(0)):
        tile = tiles + (1 + index) * _COLUMNS
        rows, has_row = tl.load(tile).to(tl.int64) + row_range, row_range < tl.load(tile + 1)
        first_key, end_key, query_positions = (
            tl.load(tile + 2),
            tl.load(tile + 3),
            tl.load(tile + 4) + row_range,
        )
        query = tl.load(queries + rows * query_stride + columns, has_row & has_dim, 0.0)

        row_max = tl.full([block_rows], float("-inf"), tl.float32)
        row_sum = tl.zeros([block_rows], tl.float32)
        accumulator = tl.zeros([block_rows, block_dims], tl.float32)
        for start in range(first_key, end_key, block_keys):
            keys = start + key_range
            logits, offsets, has_key = _compute_logits(
                query, cache + columns, has_dim, slots, bias, keys, end_key, scale, 2 * inner_dim
            )
            if distance_count > 0:
                distance = keys[None, :] - query_positions + distance_count // 2
                distance = tl.minimum(tl.maximum(distance, 0), distance_count - 1)
                row_bias = position_bias + head * bias_head_stride + rows * bias_row_stride
                logits += tl.load(row_bias + distance, has_row, 0.0)
            if is_causal:
                logits = tl.where(keys[None, :] <= query_positions, logits, float("-inf"))
            new_row_max = tl.maximum(row_max, tl.max(logits, 1))
            rescale, weights = tl.exp(row_max - new_row_max), tl.exp(logits - new_row_max[:, None])
            values = tl.load(cache + inner_dim + columns + offsets, has_key & has_dim, 0.0)
            accumulator = tl.dot(weights.to(values.dtype), values, accumulator * rescale[:, None], "ieee")
            row_max, row_sum = new_row_max, row_sum * rescale + tl.sum(weights, 1)
        tl.store(context + rows * inner_dim + columns, accumulator / row_sum[:, None], has_row & has_dim)

        if alignment_width > 0:
            head_weight = tl.load(head_weights + head)
            for start in range(first_key, tl.where(head_weight > 0, end_key, first_key), block_keys):
                keys = start + key_range
                logits, _offsets, _has_key = _compute_logits(
                    query, cache + columns, has_dim, slots, bias, keys, end_key, scale, 2 * inner_dim
                )
                tl.atomic_add(
                    alignment + rows * alignment_width + (keys - first_key)[None, :],
                    tl.exp(logits - row_max[:, None]) * (head_weight / row_sum)[:, None],
                    has_row & (keys < end_key)[None, :],
                    sem="relaxed",
                )
