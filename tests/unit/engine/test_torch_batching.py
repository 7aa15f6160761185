"""The tile tables and the row buckets of the PyTorch backend."""

import numpy as np

from st.engine.backends.torch.graphs import round_to_bucket
from st.engine.backends.torch.tiles import build_tiles


def test_tiles_split_each_sequence():
    tiles = build_tiles(np.array([0, 1, 6]), np.array([0, 10]), np.array([10, 17]), tile_rows=4)
    assert tiles[0, 0] == 3
    assert tiles[1:].tolist() == [[0, 1, 0, 10, 9], [1, 4, 10, 17, 12], [5, 1, 10, 17, 16]]


def test_buckets_are_few_and_less_than_half_padding():
    sizes = {count: round_to_bucket(count) for count in range(1, 1501)}
    assert all(count <= size < 2 * count for count, size in sizes.items())
    assert len(set(sizes.values())) == 14
