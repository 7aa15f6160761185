"""The `Attention` implementation for training: whole padded sequences, with gradients and no KV cache."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from st.models.architecture import StackConfig
from st.models.convolution import apply_depthwise_conv
from st.models.transformer import TransformerStack

_MASKED_LOGIT = -3e4  # finite, so that the softmax of a fully masked row is finite too
# cuDNN's backend is excluded, because it is slow to plan each new shape.
_SDPA_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def convert_mask_to_bias(mask: Tensor) -> Tensor:
    """Return an additive attention bias that blocks the positions at which the boolean `mask` is false."""
    return torch.where(mask, 0.0, _MASKED_LOGIT)


class BatchAttention:
    """The attention of one forward pass of `stack` over [batch, length, d_model].

    `key_bias`, of shape [batch or 1, length], is added to the logits of each key. With a `chunk_size`, a
    position attends to no later chunk, so 1 gives a causal mask. For a decoder, `memory` holds the
    cross-attention keys and values of each layer in turn, and their key bias.
    """

    def __init__(
        self,
        stack: TransformerStack,
        scale: float,
        key_bias: Tensor,
        chunk_size: int | None = None,
        memory: tuple[Sequence[Tensor], Tensor] | None = None,
    ) -> None:
        self._config, self._scale, self._memory = stack.config, scale, memory
        self.cross_attention_weights: list[Tensor] | None = None  # if a list, each layer appends its weights
        positions = torch.arange(key_bias.shape[1], device=key_bias.device)
        self._bias = key_bias[:, None, None]  # broadcasts to [batch, heads, queries, keys]
        if chunk_size:
            self._bias = self._bias + convert_mask_to_bias(
                positions // chunk_size <= positions[:, None] // chunk_size
            )
        if stack.distances is not None:
            max_distance = stack.distances.max_distance
            offsets = (positions - positions[:, None]).clamp(-max_distance, max_distance) + max_distance
            self._bias = self._bias + stack.distances.compute_table()[:, offsets]
        if torch.is_autocast_enabled(key_bias.device.type):
            self._bias = self._bias.to(torch.get_autocast_dtype(key_bias.device.type))
        if stack.config.convolution:
            self._kernels = stack.kernels.unbind()
            self._frame_mask = (key_bias > _MASKED_LOGIT)[..., None]  # [batch, length, 1]

    def self_attention(self, layer: int, qkv: Tensor) -> Tensor:
        """Map `qkv`, [batch, length, 3 * heads * head_dim], to [batch, length, heads * head_dim]."""
        query, keys, values = split_heads(qkv, self._config)
        return self._compute_attention(query, keys, values, self._bias)

    def cross_attention(self, layer: int, query: Tensor) -> Tensor:
        """Attend from `query`, [batch, length, heads * head_dim], to the memory of `layer`."""
        assert self._memory
        keys_and_values, key_bias = self._memory
        (query,), (keys, values) = (
            split_heads(query, self._config),
            keys_and_values[2 * layer : 2 * layer + 2],
        )
        bias = key_bias[:, None, None].to(query.dtype)
        if self.cross_attention_weights is not None:
            self.cross_attention_weights.append(self._compute_weights(query, keys, bias))
        return self._compute_attention(query, keys, values, bias)

    def depthwise_conv(self, layer: int, x: Tensor) -> Tensor:
        """Convolve `x`, [batch, length, d_model], over time, with its padding set to zero."""
        assert self._config.convolution
        return apply_depthwise_conv(x * self._frame_mask, self._kernels[layer], self._config.convolution)

    def _compute_attention(self, query: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
        """Return the context vectors, [batch, queries, heads * head_dim]."""
        if query.is_cuda:
            with sdpa_kernel(_SDPA_BACKENDS):
                context = scaled_dot_product_attention(query, keys, values, bias, scale=self._scale)
        else:  # on a CPU, plain matmuls have a much faster backward pass than the fused kernel
            context = self._compute_weights(query, keys, bias) @ values
        return context.transpose(1, 2).flatten(2)

    def _compute_weights(self, query: Tensor, keys: Tensor, bias: Tensor) -> Tensor:
        """Return the attention probabilities, [batch, heads, queries, keys]."""
        return torch.add(bias, query @ keys.mT, alpha=self._scale).softmax(-1)


def split_heads(projected: Tensor, config: StackConfig) -> Sequence[Tensor]:
    """Split [batch, length, count * heads * head_dim] into `count` of [batch, heads, length, head_dim]."""
    parts = projected.unflatten(2, (-1, config.num_heads, config.head_dim))
    return parts.permute(2, 0, 3, 1, 4).contiguous().unbind()
