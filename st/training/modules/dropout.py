"""Dropout through forward hooks, so that the network that inference uses has no dropout modules."""

import torch
from torch import Tensor, nn

from st.models.transformer import ResidualBlock, TokenEmbedding

_MASK_PERIOD = 2**20 + 7  # a prime, so that the periodic mask never aligns with a tensor's rows


class Dropout:
    """Dropout at `rate`.

    On a CPU, sampling a mask as `nn.Dropout` does takes longer than the layer itself. So the mask is a slice
    of one precomputed periodic mask, at a random offset.
    """

    def __init__(self, rate: float) -> None:
        self._rate = rate
        is_kept = torch.rand(_MASK_PERIOD, generator=torch.Generator().manual_seed(0)) >= rate
        self._scaled_mask = is_kept / is_kept.float().mean()

    def __call__(self, x: Tensor) -> Tensor:
        if x.is_cuda:
            return nn.functional.dropout(x, self._rate)
        if len(self._scaled_mask) < _MASK_PERIOD + x.numel() or self._scaled_mask.dtype != x.dtype:
            period = self._scaled_mask[:_MASK_PERIOD].to(x.dtype)
            self._scaled_mask = period.repeat(2 + x.numel() // _MASK_PERIOD)
        offset = int(torch.randint(_MASK_PERIOD, ()))
        return x * self._scaled_mask[offset : offset + x.numel()].view(x.shape)


def add_dropout(network: nn.Module, rate: float) -> None:
    """Add dropout after each token embedding, and before and after each block's output projection."""
    if not rate:
        return
    # Under autocast the two have different dtypes, so each keeps its own mask.
    embedding_dropout, block_dropout = Dropout(rate), Dropout(rate)
    for module in network.modules():
        if isinstance(module, TokenEmbedding):
            module.register_forward_hook(lambda layer, _, y: embedding_dropout(y) if layer.training else y)
        elif isinstance(module, ResidualBlock):
            module.down.register_forward_pre_hook(
                lambda layer, x: block_dropout(x[0]) if layer.training else x
            )
            module.down.register_forward_hook(lambda layer, _, y: block_dropout(y) if layer.training else y)
