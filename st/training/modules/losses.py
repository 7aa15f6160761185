"""The CTC and cross-entropy losses, each summed over tokens, and their running totals."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import ctc_loss

from st.training.data.padding import PaddedTensor

_CPU_BLOCK_SIZE = 2**18  # logits; a block of this size fits in one core's cache


@dataclass
class LossAccumulator:
    """Totals over one or more batches. `totals` maps a loss's name to [loss sum, tokens, correct tokens]."""

    totals: dict[str, Tensor] = field(default_factory=dict)

    def add_loss(
        self, name: str, loss_sum: Tensor, token_count: Tensor, correct_count: Tensor | None = None
    ) -> Tensor:
        """Add one batch to the totals of `name`, and return its mean loss per token, with gradients."""
        correct_count = token_count * 0 if correct_count is None else correct_count
        batch_totals = torch.stack([loss_sum.detach(), token_count, correct_count])
        self.totals[name] = self.totals.get(name, 0) + batch_totals
        return loss_sum / token_count.clamp(min=1)


def compute_ctc_loss(logits: Tensor, frame_counts: Tensor, labels: PaddedTensor, blank: int) -> Tensor:
    """Return the summed CTC loss of `logits`, of shape [batch, frames, vocabulary].

    A sequence with too few frames for its labels contributes zero.
    """
    log_probs = logits.log_softmax(-1, dtype=torch.float32).transpose(0, 1)  # [frames, batch, vocabulary]
    return ctc_loss(log_probs, labels.values, frame_counts, labels.lengths, blank, "sum", zero_infinity=True)


def compute_cross_entropy(logits: Tensor, labels: Tensor, label_smoothing: float) -> Tensor:
    """Return the summed cross-entropy of the first `len(labels)` rows of `logits`, [rows, vocabulary].

    Overwrites `logits` with the gradient.
    """
    return _InPlaceCrossEntropy.apply(logits, labels, label_smoothing)


class _InPlaceCrossEntropy(torch.autograd.Function):
    """Computes the gradient in the forward pass, in the logits' memory.

    Unlike PyTorch's `cross_entropy`, it keeps no fp32 copy of the logits, which is large for a large
    vocabulary.
    """

    @staticmethod
    def forward(context: Any, logits: Tensor, labels: Tensor, label_smoothing: float) -> Tensor:
        gradient, vocabulary_size = logits.detach(), logits.shape[1]
        block_rows = len(labels) if logits.is_cuda else max(1, _CPU_BLOCK_SIZE // vocabulary_size)
        blocks = zip(
            gradient[: len(labels)].split(block_rows), labels[:, None].split(block_rows), strict=True
        )
        confidence, uniform = 1 - label_smoothing, label_smoothing / vocabulary_size
        loss = torch.zeros((), device=logits.device)
        for block, block_labels in blocks:  # [block_rows, vocabulary] and [block_rows, 1]
            log_probs = block.log_softmax(1, dtype=torch.float32)
            loss -= confidence * log_probs.gather(1, block_labels).sum() + uniform * log_probs.sum()
            # The gradient is the predicted distribution minus the smoothed target distribution.
            difference = log_probs.exp_().sub_(uniform)
            block.copy_(difference.scatter_(1, block_labels, difference.gather(1, block_labels) - confidence))
        gradient[len(labels) :] = 0
        context.gradient = gradient
        return loss

    @staticmethod
    def backward(context: Any, *output_gradients: Tensor) -> tuple[Tensor, None, None]:
        return context.gradient.mul_(output_gradients[0]), None, None
