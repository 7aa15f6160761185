"""The `Attention` of inference: packed rows that read the paged KV cache in place."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType

import torch
from torch import Tensor

from st.engine.backends.torch.tiles import AttentionOptions, TileMetadata
from st.engine.kv_cache import SCRATCH_SLOT


@dataclass(frozen=True)
class KVCache:
    """The cache of the encoder or the decoder, with the constants that its attention needs."""

    layers: list[Tensor]  # [slots, vectors, heads, head_dim], following `cache_vector_counts`
    scale: float
    position_bias: Tensor | None  # a `RelativePositionBias` table, as [heads, 1, distances]
    alignment_weights: Mapping[int, Tensor]  # [heads], for each layer that has alignment heads
    convolution_weights: Tensor | None  # [layers, kernel size, d_model]
    # `TransformerStack.relative_keys`, split into the keys and their [layers, heads, distances, 1] biases.
    relative_keys: Sequence[Tensor] = ()


@dataclass(frozen=True)
class PagedAttention:
    """The `Attention` of one forward pass. A decoder's also attends to `memory`, and adds to `alignment`."""

    kernels: ModuleType  # `kernels` or `reference`
    cache: KVCache
    row_slots: Tensor  # [rows]: where each row's keys and values are written
    metadata: TileMetadata  # for self-attention
    memory: TileMetadata | None = None  # for cross-attention
    alignment: Tensor | None = None  # [rows, source positions]
    window_slots: Tensor | None = None  # [rows, kernel size]: the input slots of each row's convolution

    def self_attention(self, layer: int, qkv: Tensor) -> Tensor:
        cache, inner_dim = self.cache.layers[layer], qkv.shape[1] // 3
        self.kernels.write_cache(cache, self.row_slots, qkv[:, inner_dim:])
        query, position_bias = qkv[:, :inner_dim], self.cache.position_bias
        if self.cache.relative_keys:
            keys, biases = (table[layer].mT for table in self.cache.relative_keys)
            heads = query.unflatten(1, cache.shape[2:]).transpose(0, 1)  # [heads, rows, head_dim]
            position_bias = torch.baddbmm(biases, heads, keys, alpha=self.cache.scale)
        options = AttentionOptions(self.cache.scale, self.memory is not None, position_bias)
        return self.kernels.attend(query, cache, self.metadata, options)

    def cross_attention(self, layer: int, query: Tensor) -> Tensor:
        options = AttentionOptions(self.cache.scale)
        if (head_weights := self.cache.alignment_weights.get(layer)) is not None:
            options = options._replace(alignment=self.alignment, head_weights=head_weights)
        return self.kernels.attend(query, self.cache.layers[layer], self.memory, options)

    def depthwise_conv(self, layer: int, x: Tensor) -> Tensor:
        weights, slots = self.cache.convolution_weights, self.window_slots
        assert weights is not None and slots is not None
        cache = self.cache.layers[len(weights) + layer]
        self.kernels.write_cache(cache, self.row_slots, x)
        windows = torch.where(slots[..., None] == SCRATCH_SLOT, 0, cache.flatten(1)[slots])
        return (windows * weights[layer]).sum(1)
