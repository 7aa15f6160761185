import pytest
import torch

from st.engine.loading.onnx_graph import quantize_weight


@pytest.mark.parametrize("input_count", [64, 65])
def test_no_pair_of_int8_products_overflows_16_bits(input_count):
    weight = torch.randn(500, input_count, generator=torch.Generator().manual_seed(0))
    weight[0], weight[1], weight[2] = 1, -1, 0
    quantized, scale = quantize_weight(weight, bounds_pairs=True)
    pairs = quantized[:64].T.int().unflatten(1, (-1, 2))
    assert 255 * max(pairs.clamp(min=0).sum(2).max(), -pairs.clamp(max=0).sum(2).min()) < 2**15
    assert ((quantized.T * scale[:, None] - weight).abs() <= 0.501 * scale[:, None]).all()
    assert quantized[:, 3:].abs().amax(0).min() >= 64
