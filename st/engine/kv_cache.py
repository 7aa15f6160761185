"""Slot allocation for the paged KV cache.

A slot holds the keys and values of one position. The backend owns the tensors, and this module only tracks
slot indices. Each slot is written once, so a `SlotTable` is immutable: rolling back to an earlier token, or
sharing a prefix among beams, copies slot indices and no tensors.
"""

import threading
from collections.abc import Callable, Sequence

import numpy as np

SCRATCH_SLOT = 0  # never allocated, so padding rows can read and write it
_MIN_FREE_SLOTS = 128  # a free slot takes memory too: 150 kB for Parakeet


class SlotTable:
    """The slots of one sequence, in position order. They stay allocated until this object is destroyed."""

    __slots__ = ("_live_tables", "slots")

    def __init__(self, slots: np.ndarray, live_tables: dict[int, np.ndarray]) -> None:
        """Register `slots` in `live_tables`, the allocator's record of the tables that still exist."""
        self.slots, self._live_tables = slots, live_tables
        live_tables[id(self)] = slots

    def __del__(self) -> None:
        del self._live_tables[id(self)]

    def __len__(self) -> int:
        return len(self.slots)

    def get_prefix(self, length: int) -> SlotTable:
        """Return a table that shares the first `length` slots."""
        return self if length >= len(self.slots) else SlotTable(self.slots[:length], self._live_tables)


EMPTY_SLOT_TABLE = SlotTable(np.zeros(0, np.int64), {})


class SlotAllocator:
    """A thread-safe allocator that reclaims unreferenced slots when its free list is too short."""

    def __init__(self, reserve_slots: Callable[[int], None]) -> None:
        """`reserve_slots(count)` must grow the backend's KV cache to at least `count` slots."""
        self._reserve_slots = reserve_slots
        self._lock = threading.Lock()
        self._live_tables: dict[int, np.ndarray] = {}
        self._free_slots = EMPTY_SLOT_TABLE.slots
        self.capacity = SCRATCH_SLOT + 1

    def allocate(
        self, prefixes: Sequence[SlotTable], counts: Sequence[int]
    ) -> tuple[list[SlotTable], np.ndarray]:
        """Append `counts[i]` new slots to `prefixes[i]`. Return the new tables, and all the new slots."""
        total, tables, offset = sum(counts), [], 0
        with self._lock:
            if len(self._free_slots) < total:
                self._refill_free_slots(total)
            new_slots, self._free_slots = self._free_slots[:total], self._free_slots[total:]
            for prefix, count in zip(prefixes, counts, strict=True):
                slots = np.concatenate([prefix.slots, new_slots[offset : offset + count]])
                tables.append(SlotTable(slots, self._live_tables))
                offset += count
        return tables, new_slots

    def _refill_free_slots(self, required_count: int) -> None:
        """Reclaim the slots that no table lists, and grow the cache until `required_count` are free."""
        is_used = np.zeros(self.capacity, bool)
        is_used[np.concatenate([[SCRATCH_SLOT], *self._live_tables.copy().values()])] = True
        used_count = int(is_used.sum())
        headroom = max(_MIN_FREE_SLOTS, used_count // 8)  # keeps refills rare
        capacity = max(self.capacity, used_count + required_count + headroom)
        self._reserve_slots(capacity)
        self._free_slots = np.concatenate([np.flatnonzero(~is_used), np.arange(self.capacity, capacity)])
        self.capacity = capacity
