"""The Triton kernels equal the reference. Without a GPU, they run under Triton's interpreter."""

import numpy as np
import pytest
import torch

from st.engine.backends.torch import reference
from st.engine.backends.torch.tiles import AttentionOptions, TileMetadata, build_tiles
from tests.support.graph_recorder import DEVICE

kernels = pytest.importorskip("st.engine.backends.torch.kernels")

HEADS, SLOT_COUNT, ROW_COUNTS, KEY_COUNTS = 2, 400, [1, 70, 17, 3], [130, 75, 17, 3]
TOLERANCES = {torch.float32: 1e-4} | ({torch.bfloat16: 3e-2} if DEVICE == "cuda" else {})  # NumPy lacks bf16


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(
    ("tile_rows", "head_dim", "is_causal", "bias_shape", "has_alignment"),
    [
        (64, 64, False, None, False),
        (64, 36, False, (1, 41), False),
        (64, 128, False, (sum(ROW_COUNTS) + 5, 264), False),  # a bias for each row, from relative keys
        (16, 8, True, (1, 41), False),
        (16, 128, True, None, False),
        (16, 64, False, None, True),
    ],
)
def test_attention_kernel_matches_the_reference(
    dtype, tile_rows, head_dim, is_causal, bias_shape, has_alignment
):
    torch.manual_seed(0)
    row_offsets, key_offsets = np.cumsum([0, *ROW_COUNTS]), np.cumsum([0, *KEY_COUNTS])
    row_count, inner_dim = row_offsets[-1], HEADS * head_dim
    with torch.device(DEVICE):
        cache = torch.randn(SLOT_COUNT, 2, HEADS, head_dim, dtype=dtype)
        query = torch.randn(row_count + 5, 3 * inner_dim, dtype=dtype)[:, :inner_dim]  # strided, and padded
        slots, bias = torch.randperm(SLOT_COUNT, dtype=torch.int32), torch.randn(SLOT_COUNT)
        cache[slots[key_offsets[-1] :]] = torch.nan  # no sequence lists these
        position_bias = torch.randn(HEADS, *bias_shape) if bias_shape else None
        head_weights = torch.tensor([0.0, 0.7])

    def attend(module, tile_rows, dtype):
        tiles = torch.from_numpy(build_tiles(row_offsets, key_offsets[:-1], key_offsets[1:], tile_rows))
        alignment = torch.zeros(len(query), 150, device=DEVICE)
        options = AttentionOptions(head_dim**-0.5, is_causal, position_bias)
        if has_alignment:
            options = options._replace(alignment=alignment, head_weights=head_weights)
        metadata = TileMetadata(tiles.to(DEVICE), tile_rows, slots, bias)
        return module.attend(query.to(dtype), cache.to(dtype), metadata, options)[
            :row_count
        ].float(), alignment

    expected = attend(reference, 1000, torch.float32)
    torch.testing.assert_close(attend(kernels, tile_rows, dtype), expected, atol=TOLERANCES[dtype], rtol=0)
    assert float(expected[1].sum()) == pytest.approx(0.7 * row_count * has_alignment, rel=1e-4)


def test_write_kernel_copies_strided_rows_to_their_slots():
    with torch.device(DEVICE):
        cache, values, slots = (
            torch.zeros(6, 2, 3, 200),
            torch.randn(3, 1800)[:, 600:],
            torch.tensor([4, 1, 2]),
        )
    expected = cache.clone()
    expected[slots] = values.reshape(3, 2, 3, 200)
    kernels.write_cache(cache, slots, values)
    assert torch.equal(cache, expected)
