"""Describes what a run depends on, so that it can be reused or reproduced, and the cost of its models."""

import math
import platform
import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from safetensors import safe_open

from st.batch.executors.base import WorkerContext
from st.batch.provenance import build_provenance
from st.decoding.policies import POLICIES
from st.evaluation.data.run import LiveSettings
from st.models.checkpoint import Checkpoint
from st.training.output_directory import read_training_cost
from st.utils.code_hash import hash_plugin
from st.utils.compression import check_zip_size

_EMBEDDING_SUFFIXES = ("shared.weight", "embed_tokens.weight")
_OUTPUT_PROJECTION_SUFFIXES = ("lm_head.weight", "proj_out.weight")


def build_run_provenance(context: WorkerContext, checkpoints: Sequence[Checkpoint]) -> dict[str, Any]:
    """Return the system's provenance, plus the machine and the thread count, on which the costs depend.

    The nodes of a cluster may differ, so there only the requested thread count is recorded.
    """
    provenance = build_provenance(context, checkpoints, "st.evaluation.runners")
    hardware = context.system.hardware
    if threads := context.config.threads if context.is_remote else hardware.threads:
        provenance["config"] |= {"threads": threads}
    if context.is_remote:
        return provenance | {"machine": "a Ray cluster"}
    return provenance | {"machine": f"{_get_device_name(hardware.device)}, {platform.system()}"}


def add_live_provenance(provenance: dict[str, Any], live: LiveSettings) -> dict[str, Any]:
    """Return `provenance` with the `live` settings. A plug-in policy is listed with a hash of its code."""
    provenance = provenance | {"config": provenance["config"] | live._asdict()}
    if reference := POLICIES.find_plugin_reference(live.policy):
        policy = {"name": live.policy, "revision": f"code:{hash_plugin(reference)}"}
        provenance["models"] = [*provenance["models"], policy]
    return provenance


def get_processor_name() -> str:
    """Return the CPU's model name on Linux, where `platform.processor` lacks it, or else the architecture."""
    cpuinfo = Path("/proc/cpuinfo")
    match = re.search(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return match[1] if match else platform.machine()


def _get_device_name(device: str) -> str:
    if device == "cpu":
        return get_processor_name()
    import torch

    return torch.cuda.get_device_name()


def compute_model_cost(checkpoints: Sequence[Checkpoint]) -> dict[str, float]:
    """Return the total parameter count and training time of `checkpoints`, by results.json key."""
    parts = (part for checkpoint in checkpoints for part in (checkpoint, *checkpoint.list_parts()))
    training_cost = sum((read_training_cost(part.directory) for part in parts), Counter())
    return {"parameters_m": sum(map(count_parameters, checkpoints)) / 1e6, **training_cost}


@cache
def count_parameters(checkpoint: Checkpoint) -> int:
    """Return the parameter count of `checkpoint` and its parts. Tied embeddings count only once."""
    shapes = {
        name: shape
        for file in checkpoint.list_weight_files()
        for name, shape in _read_tensor_shapes(file).items()
    }
    has_tied_output = checkpoint.config.get("tie_word_embeddings", True)
    tied_suffixes = _EMBEDDING_SUFFIXES + (_OUTPUT_PROJECTION_SUFFIXES if has_tied_output else ())
    tied_shapes = {shape for name, shape in shapes.items() if name.endswith(tied_suffixes)}
    other_shapes = [shape for name, shape in shapes.items() if not name.endswith(tied_suffixes)]
    own_count = sum(map(math.prod, [*tied_shapes, *other_shapes]))
    return own_count + sum(map(count_parameters, checkpoint.list_parts()))


def _read_tensor_shapes(file: Path) -> dict[str, tuple[int, ...]]:
    """Return the shape of each tensor in a safetensors or PyTorch `file`, without loading its values."""
    if file.suffix == ".bin":
        import torch

        check_zip_size(file)
        return {
            name: tuple(tensor.shape) for name, tensor in torch.load(file, "meta", weights_only=True).items()
        }
    with safe_open(file, "numpy") as tensors:
        return {name: tuple(tensors.get_slice(name).get_shape()) for name in list(tensors.keys())}
