"""Selects the device, the precision and the thread counts, and loads models on the matching backend."""

import shutil
from dataclasses import dataclass

from st.engine.backends.base import Backend
from st.engine.backends.ensemble import EnsembleBackend
from st.engine.loading.export_cache import ensure_exported
from st.engine.model_runner import ModelRunner
from st.errors import ConfigError, Setting
from st.models.checkpoint import Checkpoint
from st.models.family import ENSEMBLE_MODEL_TYPE, Model
from st.models.registry import open_model
from st.utils.workers import count_usable_cores

_MAX_WORKER_THREADS = 8  # more would only contend for the GIL


@dataclass(frozen=True)
class Hardware:
    device: str  # "cpu" or "cuda"
    precision: str  # "int8", "bf16" or "fp32"
    threads: int  # the number of CPU cores to use

    @classmethod
    def select(
        cls, device: str | None = None, precision: str | None = None, threads: int | None = None
    ) -> Hardware:
        """Fill in the best value for each argument that is None. Raise `ConfigError` if they cannot run."""
        if device is None:
            # The driver is checked first, because `_has_cuda` imports torch, which is slow.
            device = "cuda" if precision != "int8" and has_nvidia_driver() and _has_cuda() else "cpu"
        elif device == "cuda" and not _has_cuda():
            raise ConfigError(t"PyTorch finds no CUDA device: use {Setting('device', 'cpu')}.")
        if device == "cuda" and precision == "int8":
            raise ConfigError(
                t"int8 runs only on the CPU: use {Setting('precision', 'bf16')}, "
                t"or {Setting('device', 'cpu')}."
            )
        default_precision = "bf16" if device == "cuda" else "int8"
        return cls(device, precision or default_precision, threads or count_usable_cores())

    @property
    def worker_threads(self) -> int:
        """The scheduler's thread count.

        In int8 it is half of `threads`, and the rest are intra-op threads. PyTorch needs only one.
        """
        if self.precision != "int8":
            return 1
        return min(max(2, self.threads // 2), self.threads, _MAX_WORKER_THREADS)

    def load_runner(self, model: Model) -> ModelRunner:
        """Load the weights of `model`, or of each member if it is an ensemble."""
        if model.checkpoint.config["model_type"] == ENSEMBLE_MODEL_TYPE:
            members = [self._load_backend(open_model(part)) for part in model.checkpoint.list_parts()]
            return ModelRunner(model.architecture, EnsembleBackend(members, model.suppressed_tokens))
        return ModelRunner(model.architecture, self._load_backend(model))

    def prepare_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Do any one-time conversion of `checkpoint` now, so that loading it later is fast."""
        if self.precision == "int8":
            ensure_exported(checkpoint)

    def _load_backend(self, model: Model) -> Backend:
        """Load `model` into ONNX Runtime for int8, exporting it if necessary, or else into torch."""
        if self.precision == "int8":
            from st.engine.backends.onnx.backend import OnnxBackend

            intra_op_threads = 1 + self.threads - self.worker_threads  # includes the calling worker
            # Oversubscribing by one thread speeds up a single sentence, but would slow down a speech model.
            if self.worker_threads > 1 and not model.architecture.has_speech_input:
                intra_op_threads += 1
            # A FastConformer's live update is one long pass, during which the other worker often has no work.
            splits_rows = (
                intra_op_threads < self.worker_threads and model.architecture.conv_subsampling is not None
            )
            return OnnxBackend(model, ensure_exported(model.checkpoint), intra_op_threads, splits_rows)
        import torch

        from st.engine.loading.torch_backend import load_backend

        torch.set_num_threads(self.threads)
        return load_backend(model, self.device, self.precision)


def has_nvidia_driver() -> bool:
    return shutil.which("nvidia-smi") is not None


def has_fast_bf16(device: str) -> bool:
    """Return whether `device` has native bfloat16 instructions."""
    import torch

    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _has_cuda() -> bool:
    import torch

    return torch.cuda.is_available()
