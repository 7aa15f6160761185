"""Paged attention on the CPU.

The code path of a sequence depends only on its own size, so its result is bit-identical in any batch.
"""

import threading

import numpy as np
from numpy.lib.stride_tricks import as_strided

from st.engine.backends.base import AttentionMetadata, PackedBatch
from st.engine.backends.onnx import kernels
from st.engine.backends.onnx.session import StagedSession
from st.models.architecture import StackConfig

# From this many query rows, and logits for each head, dense matmuls are faster than the paged kernel,
# although they need a contiguous copy of the keys and values.
_MIN_DENSE_ROWS, _MIN_DENSE_LOGITS = 10, 2000
_MAX_TILE_LOGITS = 2**18  # fits in one core's private cache
_MIN_SLOTS = 2**14
_EMPTY_TABLE = np.zeros((0, 0), np.float32)


class KVCache:
    """The bfloat16 cache of the encoder or the decoder, with the constants that its attention needs.

    Reads take no lock: a thread that reads while another grows the cache keeps reading the old arrays.
    """

    def __init__(
        self,
        config: StackConfig,
        scale: float,
        position_bias: np.ndarray | None,
        convolution_weights: np.ndarray | None,
        relative_keys: np.ndarray | None,
        session: StagedSession,
    ) -> None:
        self.config, self.scale, self.session = config, np.float32(scale), session
        self.relative_keys = relative_keys  # see `TransformerStack`
        self.position_bias = _EMPTY_TABLE if position_bias is None else position_bias
        self.convolution_weights = convolution_weights  # [layers, kernel size, d_model]
        self.layers = [  # each is [vectors, slots, heads, head_dim]
            np.empty((vector_count, 0, config.num_heads, config.head_dim), np.uint16)
            for vector_count in config.cache_vector_counts
        ]
        self._write_lock = threading.Lock()
        self._reserved_count = 0

    def reserve_slots(self, slot_count: int) -> None:
        """Grow to at least `slot_count` slots. A slot uses no physical memory until it is written."""
        with self._write_lock:
            for index, layer in enumerate(self.layers):
                if layer.shape[1] < slot_count:
                    capacity = max(4 * slot_count, _MIN_SLOTS)
                    grown = np.empty((len(layer), capacity, *layer.shape[2:]), np.uint16)
                    grown[:, : self._reserved_count] = layer[:, : self._reserved_count]
                    self.layers[index] = grown
            self._reserved_count = slot_count

    def write(self, layer: int, slots: np.ndarray, projections: np.ndarray, key_index: int) -> None:
        """Store each row's key and value in `slots`.

        A row of `projections` has several vectors of `inner_dim`: the key at `key_index`, then the value.
        """
        bits = projections.view(np.uint32).reshape(len(slots), -1, self.config.inner_dim)
        with self._write_lock:
            kernels.write_cache(self.layers[layer], slots, bits, key_index)


class PagedAttention:
    """The `Attention` of one forward pass.

    A decoder passes `memory` and the [layers, heads] `alignment_weights`. After the pass, `alignment` holds
    the weighted sum of the heads' cross-attention, as [rows, source positions].
    """

    def __init__(
        self,
        cache: KVCache,
        batch: PackedBatch,
        memory: AttentionMetadata | None = None,
        alignment_weights: np.ndarray | None = None,
    ) -> None:
        self._cache, self._row_slots, self._metadata = cache, batch.slots, batch.attention
        self._self_plan = _AttentionPlan(cache, batch.attention, cache.position_bias, memory is not None)
        self._zero_head_weights = np.zeros(cache.config.num_heads, np.float32)
        self.alignment = _EMPTY_TABLE
        if memory and alignment_weights is not None:
            self._cross_plan = _AttentionPlan(cache, memory, _EMPTY_TABLE, is_causal=False)
            self._alignment_weights = alignment_weights
            self.alignment = np.zeros((len(batch.slots), self._cross_plan.max_key_count), np.float32)

    def self_attention(self, layer: int, qkv: np.ndarray) -> np.ndarray:
        self._cache.write(layer, self._row_slots, qkv, key_index=1)
        return self._self_plan.attend(layer, qkv, self._zero_head_weights, self.alignment)

    def cross_attention(self, layer: int, query: np.ndarray) -> np.ndarray:
        return self._cross_plan.attend(layer, query, self._alignment_weights[layer], self.alignment)

    def depthwise_conv(self, layer: int, x: np.ndarray) -> np.ndarray:
        cache, metadata, output = self._cache, self._metadata, np.zeros_like(x)
        assert cache.config.convolution and cache.convolution_weights is not None
        cache_layer = cache.config.num_layers + layer  # the convolutions' inputs follow the attention layers
        cache.write(cache_layer, self._row_slots, x, key_index=0)
        kernels.apply_depthwise_conv(
            output,
            cache.layers[cache_layer],
            metadata.row_offsets,
            metadata.key_offsets,
            metadata.slots,
            cache.convolution_weights[layer],
            cache.config.convolution.left_context,
        )
        return output


class _AttentionPlan:
    """Splits a batch once for all layers: small sequences use the paged kernel, and large ones matmuls."""

    def __init__(
        self, cache: KVCache, metadata: AttentionMetadata, position_bias: np.ndarray, is_causal: bool
    ) -> None:
        self._cache, self._metadata = cache, metadata
        self._position_bias, self._is_causal = position_bias, is_causal
        row_counts = metadata.row_offsets[1:] - metadata.row_offsets[:-1]
        key_counts = metadata.key_offsets[1:] - metadata.key_offsets[:-1]
        allows_dense = not is_causal and not position_bias.size
        is_dense = (row_counts >= _MIN_DENSE_ROWS) & (row_counts * key_counts >= _MIN_DENSE_LOGITS)
        is_dense = is_dense & allows_dense | (cache.relative_keys is not None)  # the kernel has no such keys
        self._paged_sequences = (~is_dense).nonzero()[0]
        self._dense_sequences = is_dense.nonzero()[0].tolist()
        self._kernel = kernels.get_attention_kernel(cache.config.head_dim)
        self.max_key_count = max(key_counts.tolist())

    def attend(
        self, layer: int, projections: np.ndarray, head_weights: np.ndarray, alignment: np.ndarray
    ) -> np.ndarray:
        """Return the [rows, inner_dim] context for the queries, which begin each row of `projections`.

        Add each head's attention weights, times its entry in `head_weights`, to `alignment`.
        """
        layer_cache, metadata = self._cache.layers[layer], self._metadata
        head_shape = layer_cache.shape[2:]  # [heads, head_dim]
        context = np.empty((len(projections), *head_shape), np.float32)
        projections = projections.reshape(len(projections), -1, *head_shape)
        options = self._cache.scale, self._is_causal, self._position_bias, head_weights
        self._kernel(context, projections, layer_cache, self._paged_sequences, *metadata, *options, alignment)
        for sequence in self._dense_sequences:
            rows = slice(*metadata.row_offsets[sequence : sequence + 2])
            key_range = slice(*metadata.key_offsets[sequence : sequence + 2])
            self._attend_dense(
                context[rows], projections[rows, 0], layer, key_range, head_weights, alignment[rows]
            )
        return context.reshape(len(context), -1)

    def _attend_dense(
        self,
        context: np.ndarray,
        query: np.ndarray,
        layer: int,
        key_range: slice,
        head_weights: np.ndarray,
        alignment: np.ndarray,
    ) -> None:
        """Fill one sequence's [rows, heads, head_dim] `context` with matmuls, a few heads at a time."""
        row_count, num_heads, head_dim = query.shape
        session, layer_cache, relative_keys = (
            self._cache.session,
            self._cache.layers[layer],
            self._cache.relative_keys,
        )
        slots, bias = self._metadata.slots[key_range], self._metadata.bias[key_range]
        # A final 1 in each query multiplies the bias that `gather_keys_and_values` appends to each key.
        scaled_query = np.empty((num_heads, row_count, head_dim + 1), np.float32)
        scaled_query[..., head_dim] = 1
        np.multiply(query.swapaxes(0, 1), self._cache.scale, out=scaled_query[..., :head_dim])
        heads_per_tile = max(1, _MAX_TILE_LOGITS // (row_count * len(slots)))
        for first_head in range(0, num_heads, heads_per_tile):
            head_count = min(heads_per_tile, num_heads - first_head)
            heads = slice(first_head, first_head + head_count)
            keys, values = kernels.gather_keys_and_values(layer_cache, slots, bias, first_head, head_count)
            if relative_keys is None:
                tile_context, weights = session.attend_dense(scaled_query[heads], keys, values)
            else:
                logits = session.compute_logits(scaled_query[heads], keys)
                logits += self._compute_position_logits(
                    scaled_query[heads], relative_keys[layer, heads], len(slots)
                )
                tile_context, weights = session.attend_logits(logits, values)
            context[:, heads] = tile_context.swapaxes(0, 1)
            for head in head_weights[heads].nonzero()[0]:
                alignment[:, : len(slots)] += head_weights[first_head + head] * weights[head]

    def _compute_position_logits(
        self, query: np.ndarray, relative_keys: np.ndarray, key_count: int
    ) -> np.ndarray:
        """Return the [heads, rows, keys] products of each query with the relative key of each distance.

        The rows are the last of `key_count` positions. So the first key is `key_count - 1` before the last
        row, and each earlier row reads the same products from one column further right.
        """
        head_count, row_count, _ = query.shape
        center = relative_keys.shape[1] // 2
        logits = self._cache.session.compute_logits(
            query, relative_keys[:, center - key_count + 1 : center + row_count]
        )
        head_stride, row_stride, stride = logits.strides
        return as_strided(
            logits[:, :, row_count - 1 :],
            (head_count, row_count, key_count),
            (head_stride, row_stride - stride, stride),
        )
