"""Describes a packed batch to the attention kernels, as a table of tiles.

A tile is a range of one sequence's rows, with the range of the slot list that they attend to.
"""

from typing import NamedTuple

import numpy as np
from torch import Tensor

TILE_COLUMNS = 5


class TileMetadata(NamedTuple):
    """The device form of an `AttentionMetadata`."""

    tiles: Tensor  # from `build_tiles`
    tile_rows: int  # the maximum row count of a tile
    slots: Tensor  # [keys]: the cache slot of each key
    bias: Tensor  # [keys]: added to the logits


class AttentionOptions(NamedTuple):
    scale: float
    is_causal: bool = False
    # [heads, rows or 1, distances], by key position minus query position, with 0 in the middle column.
    # The first and the last column also serve all larger distances.
    position_bias: Tensor | None = None
    # [rows, keys], to which each head's probabilities are added, times its entry in `head_weights`.
    alignment: Tensor | None = None
    head_weights: Tensor | None = None


def build_tiles(
    row_offsets: np.ndarray, first_keys: np.ndarray, end_keys: np.ndarray, tile_rows: int
) -> np.ndarray:
    """Split each sequence's rows into tiles of at most `tile_rows`.

    The table's first entry is the tile count. Each later row holds a tile's first row, row count, first
    key and end key, and the key index of its first row, which is meaningful only in self-attention.
    """
    counts = -(-np.diff(row_offsets) // tile_rows)
    sequences = np.repeat(np.arange(len(counts)), counts)
    indices = np.arange(len(sequences)) - (np.cumsum(counts) - counts)[sequences]
    first_rows = row_offsets[sequences] + indices * tile_rows
    remaining_rows, ends = row_offsets[sequences + 1] - first_rows, end_keys[sequences]
    columns = (
        first_rows,
        remaining_rows.clip(max=tile_rows),
        first_keys[sequences],
        ends,
        ends - remaining_rows,
    )
    table = np.full((1 + len(sequences), TILE_COLUMNS), len(sequences), np.int32)
    table[1:] = np.stack(columns, 1)
    return table
