"""The slot allocator, and the CPU backend's KV cache and paged attention."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings, strategies

from st.engine.backends.base import AttentionMetadata, PackedBatch
from st.engine.backends.onnx.attention import KVCache, PagedAttention
from st.engine.kv_cache import EMPTY_SLOT_TABLE, SCRATCH_SLOT, SlotAllocator
from st.models.architecture import StackConfig

ACTIONS = strategies.tuples(
    strategies.sampled_from(["extend", "truncate", "release"]),
    strategies.integers(0),
    strategies.integers(1, 400),
)


@settings(derandomize=True, deadline=None)
@given(strategies.lists(ACTIONS, max_size=60))
def test_slot_is_never_allocated_while_a_table_references_it(actions):
    reserved = [0]
    allocator, tables = SlotAllocator(reserved.append), [EMPTY_SLOT_TABLE]
    for action, index, count in actions:
        table = tables[index % len(tables)]
        if action == "extend":
            (extended,), new_slots = allocator.allocate([table], [count])
            assert set(new_slots).isdisjoint([SCRATCH_SLOT, *np.concatenate([live.slots for live in tables])])
            assert len(set(new_slots)) == count
            assert new_slots.max() < max(reserved)
            assert extended.slots.tolist() == [*table.slots, *new_slots]
            tables.append(extended)
        elif action == "truncate":
            tables.append(table.get_prefix(count))
        elif table is not EMPTY_SLOT_TABLE:
            tables.remove(table)


def attend_dense(query, keys, values):
    weights = torch.from_numpy(query @ keys.swapaxes(1, 2)).softmax(-1).numpy()
    return weights @ values, weights


SESSION = SimpleNamespace(attend_dense=attend_dense)


def test_kv_cache_keeps_its_contents_when_it_grows():
    kv_cache = KVCache(StackConfig(1, 1, 2, 0, 0, 0), 1, None, None, None, SESSION)
    kv_cache.reserve_slots(10)
    kv_cache.write(0, np.array([9]), np.array([[1, 2, 3, -4]], np.float32), 0)
    kv_cache.reserve_slots(100_000)
    assert kv_cache.layers[0].shape[1] >= 100_000
    assert (kv_cache.layers[0][:, 9].astype(np.uint32) << 16).view(np.float32).ravel().tolist() == [
        1,
        2,
        3,
        -4,
    ]


@pytest.mark.parametrize(
    ("row_count", "past_count"), [(1, 0), (1, 6), (3, 130), (40, 0), (40, 333), (300, 900)]
)
@pytest.mark.parametrize("is_causal", [False, True])
def test_paged_attention_matches_pytorch(row_count, past_count, is_causal):
    rng, count = np.random.default_rng(row_count + past_count), past_count + row_count
    kv_cache = KVCache(StackConfig(1, 3, 16, 0, 0, 0), 0.25, None, None, None, SESSION)
    kv_cache.reserve_slots(5000)
    qkv = torch.tensor(rng.normal(0, 2, (count, 3 * 48))).bfloat16().float()
    slots, bias = rng.permutation(5000)[:count], rng.normal(size=count).astype(np.float32)
    kv_cache.write(0, slots, qkv.numpy(), 1)
    metadata = AttentionMetadata(np.array([0, row_count]), np.array([0, count]), slots, bias)
    decoder_arguments = (metadata, np.zeros((1, 3), np.float32)) if is_causal else ()
    actual = PagedAttention(
        kv_cache, PackedBatch(np.arange(row_count), slots[past_count:], metadata), *decoder_arguments
    ).self_attention(0, qkv[past_count:].numpy())

    mask = torch.tensor(bias) + (torch.full((count, count), -torch.inf).triu(1) if is_causal else 0)
    heads = qkv.view(count, 3, 3, 16).permute(1, 2, 0, 3)
    expected = torch.nn.functional.scaled_dot_product_attention(*heads, mask, scale=0.25)
    np.testing.assert_allclose(actual, expected.transpose(0, 1).flatten(1)[past_count:], atol=1e-4)
