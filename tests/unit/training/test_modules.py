"""The custom loss, dropout and optimizer agree with their textbook definitions."""

import pytest
import torch

from st.training.modules.dropout import Dropout
from st.training.modules.losses import compute_cross_entropy
from st.training.optim.muon import Muon


def test_cross_entropy_and_its_gradient_match_pytorch():
    torch.manual_seed(0)
    inputs, labels = torch.randn(12, 60_000, requires_grad=True), torch.randint(60_000, (9,))
    expected = torch.nn.functional.cross_entropy(inputs[:9] * 2, labels, reduction="sum", label_smoothing=0.1)
    actual = compute_cross_entropy(inputs * 2, labels, 0.1)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(torch.autograd.grad(loss / 3, inputs) for loss in (actual, expected)))


def test_dropout_preserves_the_mean_and_draws_independent_masks():
    torch.manual_seed(0)
    dropout = Dropout(0.25)
    first, second = (dropout(torch.ones(1500, 1000)) for _ in range(2))
    assert (float(first.mean()), float((first == 0).float().mean())) == pytest.approx((1, 0.25), abs=0.005)
    assert float(((first == 0) & (second == 0)).float().mean()) == pytest.approx(0.25**2, abs=0.005)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_muon_updates_match_pytorch(dtype):
    torch.manual_seed(0)
    initial = [torch.randn(shape) / 10 for shape in ((16, 40), (40, 16), (16, 40))]
    actual, expected = ([torch.nn.Parameter(matrix.clone()) for matrix in initial] for _ in range(2))
    optimizers = (
        Muon(actual, 0.5, dtype),
        torch.optim.Muon(expected, 0.01, 0.5, adjust_lr_fn="match_rms_adamw"),
    )
    optimizers[0].param_groups[0]["lr"] = 0.01
    for _ in range(3):
        for matrix, reference in zip(actual, expected, strict=True):
            matrix.grad = reference.grad = torch.randn_like(matrix)
        for optimizer in optimizers:
            optimizer.step()
    for start, matrix, reference in zip(initial, actual, expected, strict=True):
        assert (matrix - reference).norm() < 0.05 * (reference - start).norm()  # PyTorch computes in bf16
