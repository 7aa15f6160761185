"""Checkpoints: the state from which a run resumes, and the best epochs' weights for averaging."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from pydantic import TypeAdapter
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from torch import Tensor

from st.errors import ModelError
from st.training.optim.optimizer import ScheduledOptimizer
from st.training.tensor_file import save_tensors

_STATE_FILE = "state.safetensors"


@dataclass
class TrainingState:
    """The progress of a run. The field names are keys in the checkpoint's metadata."""

    epoch: int = 1  # the current epoch, counted from 1
    batches: int = 0  # batches of the current epoch that all processes together have finished
    seconds: float = 0  # wall-clock time
    core_seconds: float = 0  # CPU time of all processes
    history: list[dict[str, Any]] = field(default_factory=list)  # the validation metrics of each epoch

    def rank_epochs(self) -> list[int]:
        """Return the finished epochs, best first: by validation accuracy, then by validation loss."""
        ranked = sorted(self.history, key=lambda metrics: (-metrics["accuracy"], metrics["loss"]))
        return [metrics["epoch"] for metrics in ranked]


class CheckpointManager:
    """Saves and loads the parameters and the state of `optimizer`, in `directory`."""

    def __init__(self, directory: Path, optimizer: ScheduledOptimizer) -> None:
        self._directory, self._optimizer, self._parameters = directory, optimizer, optimizer.parameters

    def load_state(self) -> TrainingState:
        """Restore the parameters and the optimizer from the checkpoint, and return its training state.

        Returns the initial state if there is no checkpoint. Raises `ModelError` if it is corrupt.
        """
        path = self._directory / _STATE_FILE
        if not path.exists():
            return TrainingState()
        try:
            self._load_parameters(tensors := load_file(path))
            self._optimizer.load_state_dict({name: tensor for name, tensor in tensors.items() if "/" in name})
            with safe_open(path, "pt") as file:
                return TypeAdapter(TrainingState).validate_json(file.metadata()["progress"])
        except SafetensorError, KeyError, RuntimeError, TypeError, ValueError:
            raise ModelError(
                f"The checkpoint in {self._directory} is damaged: delete that directory."
            ) from None

    def save_state(self, state: TrainingState) -> None:
        """Replace the checkpoint with the current parameters, the optimizer's state and `state`."""
        tensors = {**self._parameters, **self._optimizer.state_dict()}
        save_tensors(self._directory / _STATE_FILE, tensors, {"progress": json.dumps(asdict(state))})

    def save_epoch(self, state: TrainingState, keep_best: int) -> None:
        """Save `state` at the end of an epoch, and keep the weights of only the `keep_best` best epochs.

        Files are deleted last, so that the state on disk never ranks a missing epoch among the best.
        """
        best_paths = list(map(self._get_epoch_path, state.rank_epochs()[:keep_best]))
        if (latest_path := self._get_epoch_path(state.history[-1]["epoch"])) in best_paths:
            save_tensors(latest_path, self._parameters)
        self.save_state(state)
        for path in set(self._directory.glob("epoch-*.safetensors")) - set(best_paths):
            path.unlink()

    def load_average(self, epochs: list[int]) -> None:
        """Set the parameters to the mean of their saved values in `epochs`."""
        sums = load_file(self._get_epoch_path(epochs[0]))
        for epoch in epochs[1:]:
            weights = load_file(self._get_epoch_path(epoch))
            sums = {name: sums[name] + tensor for name, tensor in weights.items()}
        self._load_parameters({name: tensor / len(epochs) for name, tensor in sums.items()})

    @torch.no_grad()
    def _load_parameters(self, tensors: dict[str, Tensor]) -> None:
        for name, parameter in self._parameters.items():
            parameter.copy_(tensors[name])

    def _get_epoch_path(self, epoch: int) -> Path:
        return self._directory / f"epoch-{epoch}.safetensors"
