"""The optimizers of a run, with gradient clipping and the learning rate schedule."""

import torch
from torch import Tensor, nn

from st.training.config import TrainingConfig
from st.training.optim.muon import Muon

_MAX_GRADIENT_NORM = 5.0  # the global norm, over all parameters
_MIN_LEARNING_RATE_RATIO = 0.02  # relative to the peak


class ScheduledOptimizer:
    """Optimizes the trainable parameters of `model`.

    Muon, if `config` selects it, updates the layers' matrices. AdamW updates all other parameters.
    """

    def __init__(self, model: nn.Module, config: TrainingConfig, precision: str) -> None:
        self.parameters = {name: p for name, p in model.named_parameters() if p.requires_grad}
        default_rate = (1e-3 if config.lora else 2e-4) if config.start_from else 2e-3
        self._peak_rate, self._warm_up = config.learning_rate or default_rate, config.warm_up
        matrices = [p for name, p in self.parameters.items() if p.ndim == 2 and ".layers." in name]
        others = [p for name, p in self.parameters.items() if p.ndim != 2 or ".layers." not in name]
        adamw_groups = [{"params": others, "weight_decay": 0.0}]
        self._optimizers: list[torch.optim.Optimizer] = []
        if (config.optimizer or ("adamw" if config.start_from else "muon")) == "muon":
            dtype = torch.bfloat16 if precision == "bf16" else torch.float32
            self._optimizers.append(Muon(matrices, config.weight_decay, dtype))
        else:
            adamw_groups.append({"params": matrices, "weight_decay": config.weight_decay})
        self._optimizers.append(torch.optim.AdamW(adamw_groups, betas=(0.9, 0.98), fused=True))

    def get_learning_rate(self, progress: float) -> float:
        """Return the rate after the fraction `progress` of the run: linear warm-up, then linear decay."""
        if progress < self._warm_up:
            return self._peak_rate * progress / self._warm_up
        return self._peak_rate * max(_MIN_LEARNING_RATE_RATIO, (1 - progress) / max(1e-9, 1 - self._warm_up))

    def step(self, progress: float) -> bool:
        """Clip, apply and clear the gradients, at the learning rate for `progress`.

        Returns whether the gradients were finite. If they were not, the update is skipped.
        """
        norm = nn.utils.clip_grad_norm_(self.parameters.values(), _MAX_GRADIENT_NORM, foreach=True)
        is_finite = bool(norm.isfinite())
        for optimizer in self._optimizers:
            for group in optimizer.param_groups:
                group["lr"] = self.get_learning_rate(progress)
            if is_finite:
                optimizer.step()
            optimizer.zero_grad()
        return is_finite

    def state_dict(self) -> dict[str, Tensor]:
        """Return the optimizers' state as a flat dict, with keys of the form "PARAMETER/BUFFER"."""
        return {
            f"{name}/{buffer_name}": buffer
            for name, parameter in self.parameters.items()
            for optimizer in self._optimizers
            for buffer_name, buffer in optimizer.state.get(parameter, {}).items()
        }

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        optimizer_by_parameter = {
            parameter: optimizer
            for optimizer in self._optimizers
            for group in optimizer.param_groups
            for parameter in group["params"]
        }
        for key, buffer in state.items():
            name, buffer_name = key.split("/")
            parameter = self.parameters[name]
            parameter_state = optimizer_by_parameter[parameter].state[parameter]
            parameter_state[buffer_name] = buffer.to(parameter.device, copy=True)
