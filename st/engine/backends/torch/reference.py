"""The functions of `kernels.py` in plain PyTorch, for devices on which Triton does not run."""

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from st.engine.backends.torch.tiles import AttentionOptions, TileMetadata


def write_cache(cache: Tensor, slots: Tensor, values: Tensor) -> None:
    """Copy row i of `values` into `cache[slots[i]]`."""
    cache.flatten(1)[slots] = values


def attend(query: Tensor, cache: Tensor, metadata: TileMetadata, options: AttentionOptions) -> Tensor:
    """Return the context of each row of `query`, one tile at a time."""
    context = torch.zeros_like(query)
    tile_count = int(metadata.tiles[0, 0])
    for first_row, row_count, first_key, end_key, query_position in metadata.tiles[
        1 : 1 + tile_count
    ].tolist():
        rows = slice(first_row, first_row + row_count)
        queries = query[rows].unflatten(1, cache.shape[2:]).transpose(0, 1)  # [heads, rows, head_dim]
        keys, values = cache.index_select(0, metadata.slots[first_key:end_key]).permute(1, 2, 0, 3)
        mask = metadata.bias[None, None, first_key:end_key]
        if options.is_causal or options.position_bias is not None:
            offsets = torch.arange(first_key - query_position, end_key - query_position, device=query.device)
            offsets = offsets - torch.arange(row_count, device=query.device)[:, None]
            if (bias := options.position_bias) is not None:
                columns = (offsets + bias.shape[2] // 2).clamp(0, bias.shape[2] - 1)
                mask = mask + bias.expand(-1, len(query), -1)[:, rows].take_along_dim(columns[None], 2)
            if options.is_causal:
                mask = torch.where(offsets > 0, -torch.inf, mask)
        attended = scaled_dot_product_attention(
            queries[None], keys[None], values[None], mask[None].to(query.dtype), scale=options.scale
        )
        context[rows] = attended[0].transpose(0, 1).flatten(1)
        if options.alignment is not None and options.head_weights is not None:
            weights = (queries.float() @ keys.float().mT * options.scale + mask).softmax(-1)
            options.alignment[rows, : end_key - first_key] += weights.permute(1, 2, 0) @ options.head_weights
    return context
