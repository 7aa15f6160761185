"""Muon (Jordan et al., 2024): orthogonalized Nesterov momentum, scaled to the size of AdamW's updates.

`torch.optim.Muon` is not used, because it always computes in bf16, which makes a step several times slower
on a CPU without bf16 instructions.
"""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor, nn

_MOMENTUM = 0.95
_NEWTON_SCHULZ_STEPS = 5
_A, _B, _C = 3.4445, -4.7750, 2.0315  # of the quintic that maps each singular value to about 1
_ADAMW_UPDATE_RMS = 0.2


class Muon(torch.optim.Optimizer):
    """Optimizes `matrices`, and orthogonalizes in `dtype`. The caller sets "lr" in the parameter group."""

    def __init__(self, matrices: Iterable[nn.Parameter], weight_decay: float, dtype: torch.dtype) -> None:
        super().__init__(matrices, {"lr": 0.0, "weight_decay": weight_decay})
        self._dtype = dtype

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        """Update each matrix that has a gradient. Matrices of one shape are orthogonalized as a batch."""
        (group,), matrices_by_shape = self.param_groups, defaultdict(list)
        for matrix in group["params"]:
            if matrix.grad is not None:
                matrices_by_shape[matrix.shape].append(matrix)
        for shape, matrices in matrices_by_shape.items():
            directions = torch.stack([self._apply_momentum(matrix).to(self._dtype) for matrix in matrices])
            for matrix, update in zip(matrices, _orthogonalize_matrices(directions), strict=True):
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                matrix.sub_(update, alpha=group["lr"] * _ADAMW_UPDATE_RMS * max(shape) ** 0.5)

    def _apply_momentum(self, matrix: Tensor) -> Tensor:
        """Update the momentum buffer of `matrix`, and return its gradient with Nesterov momentum."""
        gradient, state = matrix.grad, self.state[matrix]
        assert gradient is not None
        if not state:
            state["momentum"] = torch.zeros_like(matrix)
        return gradient.lerp(state["momentum"].lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM)


def _orthogonalize_matrices(matrices: Tensor) -> Tensor:
    """Approximately orthogonalize `matrices`, of shape [count, rows, columns], by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalize_matrices(matrices.mT.contiguous()).mT
    x = matrices / torch.linalg.matrix_norm(matrices, keepdim=True).clamp(min=1e-7)
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = x @ x.mT  # [count, rows, rows]
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=_B, alpha=_C), x, beta=_A)
    return x
