"""Divides the cores and GPUs of a cluster's nodes among workers."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from st.pipeline.config import SystemConfig

Node = Mapping[str, Any]  # an element of `ray.nodes()`

_MAX_CORES_PER_WORKER = 16  # one process cannot keep more busy


class WorkerPlacement(NamedTuple):
    node_id: str
    host: str
    index_on_node: int
    core_count: int


def choose_device(nodes: Iterable[Node], config: SystemConfig) -> str:
    """Return the device of all workers. They share one, because the output depends on it."""
    has_gpu = any(plan_placements(nodes, "cuda", None))
    return config.device or ("cuda" if has_gpu and config.precision != "int8" else "cpu")


def plan_placements(nodes: Iterable[Node], device: str, threads: int | None) -> Iterator[WorkerPlacement]:
    """Yield a placement for each GPU, or on the CPU for each `threads` cores, of the live `nodes`."""
    for node in nodes:
        core_count, gpu_count = (
            int(node["Resources"].get(kind, 0)) * node["Alive"] for kind in ("CPU", "GPU")
        )
        if device == "cuda":
            worker_count = min(gpu_count, core_count // (threads or 1))
        else:
            worker_count = core_count // threads if threads else math.ceil(core_count / _MAX_CORES_PER_WORKER)
        for index in range(worker_count):
            cores_per_worker = threads or core_count // worker_count
            yield WorkerPlacement(node["NodeID"], node["NodeManagerHostname"], index, cores_per_worker)
