"""Runs a pass eagerly, or replays it as a CUDA graph: one launch in place of hundreds."""

import math
from collections.abc import Callable, Hashable, Sequence

import torch
from torch import Tensor

_MIN_BUFFER_SIZE = 2**20  # elements
_MIN_ROWS, _ROW_STEP = 16, 256


def round_to_bucket(count: int) -> int:
    """Round up to a power of two, or to a multiple of `_ROW_STEP` for large counts."""
    return 1 << (count - 1).bit_length() if count <= _ROW_STEP else -(-count // _ROW_STEP) * _ROW_STEP


class EagerRunner:
    """Runs each forward pass directly, with no padding and no persistent buffers."""

    def __init__(self, device: torch.device) -> None:
        self._device = device

    def pad_row_count(self, row_count: int) -> int:
        """Return the number of rows to which a batch of `row_count` must be padded."""
        return row_count

    def get_buffer(self, name: str, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
        """Return an uninitialized tensor, which is valid until the next call with that `name`."""
        return torch.empty(shape, dtype=dtype, device=self._device)

    def run(self, key: Hashable, forward: Callable[[], None]) -> None:
        """Run `forward`. `key` identifies its shapes."""
        forward()

    def invalidate(self) -> None:
        """Discard all captured graphs. Call this when a tensor that they use is reallocated."""


class GraphRunner(EagerRunner):
    """Captures a graph for each `key` at its first use.

    A pass must be idempotent, must take its inputs and leave its outputs in buffers from `get_buffer`, and
    must launch the same kernels whenever its `key` is the same.
    """

    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        self._buffers: dict[str, Tensor] = {}
        # cuBLAS keeps a workspace for each stream, which another model's graphs must not share.
        self._stream = torch.cuda.Stream()
        self.invalidate()

    def pad_row_count(self, row_count: int) -> int:
        return max(_MIN_ROWS, round_to_bucket(row_count))

    def get_buffer(self, name: str, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
        size = math.prod(shape)
        if name not in self._buffers or len(self._buffers[name]) < size:
            if name in self._buffers:
                self.invalidate()
            self._buffers[name] = torch.zeros(
                max(_MIN_BUFFER_SIZE, 4 * size), dtype=dtype, device=self._device
            )
        return self._buffers[name][:size].view(shape)

    def run(self, key: Hashable, forward: Callable[[], None]) -> None:
        if key not in self.graphs:
            self.graphs[key] = self._capture_graph(forward)
        self.graphs[key].replay()

    def invalidate(self) -> None:
        self.graphs: dict[Hashable, torch.cuda.CUDAGraph] = {}
        self._pool = torch.cuda.graph_pool_handle()

    def _capture_graph(self, forward: Callable[[], None]) -> torch.cuda.CUDAGraph:
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream):
            forward()  # libraries initialize and compile on first use, which a capture does not allow
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
            forward()
        return graph
