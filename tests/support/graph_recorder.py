"""Replaces CUDA graphs on a CPU: it replays the same operations on the same memory, and no Python."""

from contextlib import contextmanager, nullcontext
from functools import partial
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes, _get_current_dispatch_mode

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
SYNCHRONIZING = ("_local_scalar_dense", "nonzero", "lift_fresh", "masked_select", "is_nonzero")


class RecordedGraph(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        assert operation.overloadpacket.__name__ not in SYNCHRONIZING
        result = operation(*arguments, **keywords or {})
        if not (operation.is_view or operation.overloadpacket.__name__ == "_unsafe_view"):
            self.operations.append((partial(operation, *arguments, **keywords or {}), result))
        return result

    def replay(self):
        for operation, result in self.operations:
            pairs = zip(*(r if isinstance(r, tuple) else [r] for r in (result, operation())), strict=True)
            for old, new in pairs:
                if old is not None:
                    old.copy_(new)


def install_recorder(monkeypatch, kernels):
    """Patch `torch.cuda`, and return `kernels` wrapped so that each call is recorded as one launch."""

    @contextmanager
    def capture(graph, pool, stream, capture_error_mode):
        with graph:
            yield

    def launch(kernel, *arguments):
        graph = _get_current_dispatch_mode()
        with _disable_current_modes():
            result = kernel(*arguments)
        if graph:
            graph.operations.append((partial(kernel, *arguments), result))
        return result

    def attend(query, cache, metadata, options):
        """A captured launch holds only pointers, so it may read past the lengths that it first had."""
        whole = {name: expand_to_storage(getattr(metadata, name)) for name in ("tiles", "slots", "bias")}
        return launch(kernels.attend, query, cache, metadata._replace(**whole), options)

    monkeypatch.setattr(torch.cuda, "CUDAGraph", RecordedGraph)
    monkeypatch.setattr(torch.cuda, "graph", capture)
    monkeypatch.setattr(torch.cuda, "stream", nullcontext)
    for name in ("graph_pool_handle", "Stream", "synchronize"):
        monkeypatch.setattr(torch.cuda, name, lambda: None)
    return SimpleNamespace(attend=attend, write_cache=partial(launch, kernels.write_cache))


def expand_to_storage(view):
    """Return `view` with its first dimension extended to the end of its storage."""
    length = view.untyped_storage().nbytes() // view.element_size() // view.stride(0)
    return view.as_strided((length, *view.shape[1:]), view.stride())
