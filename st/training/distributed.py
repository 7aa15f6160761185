"""Data-parallel training: this process's device and its rank among the processes that torchrun started."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import psutil
import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel

from st.engine.hardware import Hardware, has_fast_bf16
from st.errors import ConfigError
from st.training.config import LAUNCHER_PID_VARIABLE, TrainingConfig
from st.utils.workers import count_usable_cores

_ONEDNN_CACHE_CAPACITY = 2**14  # compiled kernels; the default 1,024 are too few for the shapes of one epoch
_COLLECTIVE_TIMEOUT = timedelta(days=1)  # the other ranks wait while one extracts a corpus's features
_LAUNCHER_POLL_INTERVAL_S = 0.5


@dataclass(frozen=True)
class DistributedContext:
    """The role of this process. Without torchrun, `rank` is 0 and `world_size` is 1."""

    rank: int
    world_size: int
    device: torch.device
    precision: str  # "bf16" for mixed precision, or "fp32"

    @property
    def is_main_process(self) -> bool:
        return self.rank == 0

    def autocast(self) -> AbstractContextManager[Any]:
        """Return the context in which a forward pass runs at `precision`."""
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bf16")

    def wrap_model(self, model: nn.Module) -> nn.Module:
        """Return `model`, wrapped to average its gradients over the processes if there are several."""
        if self.world_size == 1:
            return model
        for module in model.modules():
            if isinstance(module, nn.Embedding):
                module.sparse = False  # DDP would expect the whole gradient of a tied weight to be sparse
        # A batch leaves the parameters of the other tasks unused.
        return DistributedDataParallel(model, broadcast_buffers=False, find_unused_parameters=True)

    def all_gather[T](self, value: T) -> list[T]:
        """Return the `value` of every process, in rank order. Blocks until all have called this."""
        values = [value] * self.world_size
        if self.world_size > 1:
            distributed.all_gather_object(values, value)
        return values

    def wait_for_all(self) -> None:
        """Block until every process has reached this barrier."""
        self.all_gather(None)


@contextmanager
def init_distributed(config: TrainingConfig) -> Iterator[DistributedContext]:
    """Select this process's device and thread count, and join torchrun's process group if there is one."""
    rank, world_size, local_rank, local_world_size = (
        int(os.environ.get(name, default))
        for name, default in (("RANK", 0), ("WORLD_SIZE", 1), ("LOCAL_RANK", 0), ("LOCAL_WORLD_SIZE", 1))
    )
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", str(_ONEDNN_CACHE_CAPACITY))
    torch.set_num_threads(config.threads or max(1, count_usable_cores() // local_world_size))
    if Hardware.select(config.device).device == "cuda":
        if local_world_size > (gpu_count := torch.cuda.device_count()):
            raise ConfigError(
                f"This machine has {gpu_count} GPUs for {local_world_size} processes: "
                "start one process per GPU."
            )
        torch.cuda.set_device(device := torch.device("cuda", local_rank))
    else:
        device = torch.device("cpu")
    if launcher_pid := os.environ.get(LAUNCHER_PID_VARIABLE):
        threading.Thread(target=_exit_with_launcher, args=[int(launcher_pid)], daemon=True).start()
    if world_size > 1:
        distributed.init_process_group(
            "nccl" if device.type == "cuda" else "gloo", timeout=_COLLECTIVE_TIMEOUT
        )
    try:
        precision = config.precision or ("bf16" if has_fast_bf16(device.type) else "fp32")
        yield DistributedContext(rank, world_size, device, precision)
    finally:
        if world_size > 1:
            distributed.destroy_process_group()


def _exit_with_launcher(launcher_pid: int) -> None:
    """Exit when the process `launcher_pid` ends, so that no orphan keeps the output directory locked."""
    with suppress(psutil.NoSuchProcess):
        launcher = psutil.Process(launcher_pid)
        while launcher.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_LAUNCHER_POLL_INTERVAL_S)
    os._exit(1)
