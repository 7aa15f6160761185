"""The training loop.

Each batch is seeded from the run's seed, the epoch and its index, so a resumed run draws the same random
numbers as an uninterrupted one.
"""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from st.errors import Setting, StError
from st.training.checkpoints import CheckpointManager
from st.training.config import TASKS, TrainingConfig
from st.training.data.collator import Batch, BatchSeed, Collator, map_tensors
from st.training.data.dataset import TrainingDataset
from st.training.data.padding import round_up
from st.training.data.sampling import sample_batches
from st.training.distributed import DistributedContext
from st.training.modules.losses import LossAccumulator
from st.training.modules.trainable_model import TrainableModel
from st.training.optim.optimizer import ScheduledOptimizer
from st.training.summary import TensorBoardWriter
from st.training.vocoder import TrainableVocoder, VocoderBatch, VocoderCollator
from st.utils.progress import create_progress_bars
from st.utils.workers import map_in_threads

_MAX_NON_FINITE_STEPS = 10  # consecutive updates with non-finite gradients, after which the run has diverged
_LOSS_NAMES = (*TASKS, "ctc", "letters", "durations")  # in the order in which they are logged
_DEFAULT_GPU_WORKERS = 2
_LOG_POINTS_PER_EPOCH = 10  # of the training curves

log = logging.getLogger(__name__)


class Trainer:
    """Trains `model`, with checkpoints in `checkpoint_directory`. Resumes from the one that is there."""

    def __init__(
        self,
        config: TrainingConfig,
        model: TrainableModel | TrainableVocoder,
        train_set: TrainingDataset,
        valid_set: TrainingDataset,
        context: DistributedContext,
        checkpoint_directory: Path,
    ) -> None:
        self._config, self._context = config, context
        self._train_set, self._valid_set = train_set, valid_set
        self._train_collator, self._valid_collator = (
            model.create_collator(train_set),
            model.create_collator(valid_set),
        )
        self._loss_module = model.loss_module.to(context.device)
        self._parallel_module = context.wrap_model(self._loss_module)
        self._optimizer = ScheduledOptimizer(self._loss_module, config, context.precision)
        self._checkpoints = CheckpointManager(checkpoint_directory, self._optimizer)
        self._writer: TensorBoardWriter | None = None  # only the main process has one
        self._last_wall_s, self._last_cpu_s = time.monotonic(), time.process_time()
        self._non_finite_step_count = 0
        self.state = self._checkpoints.load_state()

    def train(self, tensorboard_directory: Path) -> dict[str, Any]:
        """Train until the last epoch or an early stop, and load the final weights into the model.

        Those are the average of the best epochs, or the single best epoch if it validates better. Returns
        their validation metrics, and their epochs under "averaged". Raises `StError` if training diverges.
        """
        state = self.state
        if state.batches or state.history:
            log.info("Resuming in epoch %d, after %d batches.", state.epoch, state.batches)
        if self._context.is_main_process:
            self._writer = TensorBoardWriter(tensorboard_directory, state.epoch - 1)
        while state.epoch <= self._config.epochs and not self._should_stop_early():
            self._train_epoch()
            self._finish_epoch()
        self._context.wait_for_all()  # until the main process has saved the last epoch
        best_epochs = state.rank_epochs()[: self._config.average]
        candidates = [best_epochs[:1], best_epochs] if len(best_epochs) > 1 else [best_epochs]
        results = [(self._validate_average(epochs), epochs) for epochs in candidates]
        metrics, epochs = max(results, key=lambda result: (result[0]["accuracy"], -result[0]["loss"]))
        self._checkpoints.load_average(epochs)
        self._context.wait_for_all()  # after this, the main process may delete the checkpoints
        return metrics | {"averaged": sorted(epochs)}

    def train_step(
        self,
        batches: Sequence[tuple[Batch | VocoderBatch, BatchSeed]],
        progress: float,
        accumulator: LossAccumulator,
    ) -> None:
        """Accumulate the gradients of `batches`, each with its seed, and update the parameters once.

        `progress` is the finished fraction of the run, which sets the learning rate.
        """
        for batch, seed in batches:
            torch.manual_seed(int(np.random.SeedSequence(seed).generate_state(1)[0]))
            defers_sync = batch is not batches[-1][0] and self._context.world_size > 1
            with self._parallel_module.no_sync() if defers_sync else nullcontext():  # type: ignore[operator]
                with self._context.autocast():
                    loss = self._parallel_module(batch, accumulator)
                (loss / len(batches)).backward()
        self._non_finite_step_count = 0 if self._optimizer.step(progress) else self._non_finite_step_count + 1
        if self._non_finite_step_count >= _MAX_NON_FINITE_STEPS:
            raise _create_divergence_error(self.state.epoch)

    def _train_epoch(self) -> None:
        """Train on the remaining batches of the current epoch, with a checkpoint every `save_minutes`."""
        config, context, state = self._config, self._context, self.state
        epoch_batches = sample_batches(self._train_set, config, state.epoch)
        batches_per_step = config.accumulate * context.world_size
        # The last step is filled up with the epoch's first batches.
        batch_count = state.batches + round_up(len(epoch_batches) - state.batches, batches_per_step)
        requests = [
            (epoch_batches[index % len(epoch_batches)], (config.seed, state.epoch, index))
            for index in range(state.batches + context.rank, batch_count, context.world_size)
        ]
        seeds = (seed for _, seed in requests)
        batches = zip(self._load_batches(self._train_collator, requests), seeds, strict=True)
        self._loss_module.train()
        accumulator = LossAccumulator()
        with create_progress_bars() as progress_bars:
            bar = progress_bars.add_task(
                f"Epoch {state.epoch} of {config.epochs}", total=batch_count, visible=context.is_main_process
            )
            while step_batches := list(islice(batches, config.accumulate)):
                state.batches += batches_per_step
                fractional_epoch = state.epoch - 1 + state.batches / batch_count
                self.train_step(step_batches, fractional_epoch / config.epochs, accumulator)
                progress_bars.update(bar, completed=state.batches)
                if (
                    state.batches * _LOG_POINTS_PER_EPOCH % batch_count
                    < batches_per_step * _LOG_POINTS_PER_EPOCH
                ):
                    self._log_training_losses(accumulator, fractional_epoch)
                    accumulator = LossAccumulator()
                if (
                    context.is_main_process
                    and time.monotonic() - self._last_wall_s >= 60 * config.save_minutes
                ):
                    self._record_elapsed_time()
                    self._checkpoints.save_state(state)

    def _log_training_losses(self, accumulator: LossAccumulator, fractional_epoch: float) -> None:
        """Write the mean losses in `accumulator` and the learning rate to TensorBoard."""
        if self._writer:
            losses = {
                f"train/{name}": float(total[0] / total[1]) for name, total in accumulator.totals.items()
            }
            learning_rate = self._optimizer.get_learning_rate(fractional_epoch / self._config.epochs)
            self._writer.add_scalars(losses | {"learning rate": learning_rate}, fractional_epoch)

    def _finish_epoch(self) -> None:
        """Validate the model, log its metrics, advance to the next epoch and save a checkpoint."""
        state, metrics = self.state, self._validate_model()
        if not np.isfinite(metrics["loss"]):
            raise _create_divergence_error(state.epoch)
        self._record_elapsed_time()
        state.history.append({"epoch": state.epoch, **metrics, "seconds": round(state.seconds, 1)})
        losses = ", ".join(f"{name} {loss:.3f}" for name, loss in metrics["losses"].items())
        log.info(
            "Epoch %d: validation accuracy %.1f%%, loss %s (%.1f min).",
            *(state.epoch, 100 * metrics["accuracy"], losses, state.seconds / 60),
        )
        if self._writer:
            scalars = {f"valid/{name}": loss for name, loss in metrics["losses"].items()}
            self._writer.add_scalars(scalars | {"valid/accuracy": metrics["accuracy"]}, state.epoch)
            self._writer.add_attention_plots(self._compute_attention_weights(), state.epoch)
        state.epoch, state.batches = state.epoch + 1, 0
        if self._context.is_main_process:
            self._checkpoints.save_epoch(state, keep_best=self._config.average)

    def _should_stop_early(self) -> bool:
        """Return whether `patience` epochs have passed since the best one."""
        epoch_count = len(self.state.history)
        return epoch_count > 0 and epoch_count - self.state.rank_epochs()[0] >= self._config.patience

    def _validate_average(self, epochs: list[int]) -> dict[str, Any]:
        """Load the average of the weights of `epochs`, and return its validation metrics."""
        self._checkpoints.load_average(epochs)
        return self._validate_model()

    def _validate_model(self) -> dict[str, Any]:
        """Return the first task's "accuracy" and "loss" on the validation set, and all "losses" by name."""
        context = self._context
        local_batches = sample_batches(self._valid_set, self._config, None)[
            context.rank :: context.world_size
        ]
        local_totals = self._evaluate_batches(local_batches).totals
        totals_by_rank = context.all_gather({name: total.cpu() for name, total in local_totals.items()})
        totals = {
            name: torch.stack(parts).sum(0).tolist()
            for name in _LOSS_NAMES
            if (
                parts := [rank_totals[name].double() for rank_totals in totals_by_rank if name in rank_totals]
            )
        }
        losses = {
            name: round(loss / max(1, token_count), 4) for name, (loss, token_count, _) in totals.items()
        }
        main_task = next(iter(self._config.task_weights))
        _, token_count, correct_count = totals[main_task]
        return {
            "accuracy": round(correct_count / token_count, 4),
            "loss": losses[main_task],
            "losses": losses,
        }

    def _compute_attention_weights(self) -> list[torch.Tensor]:
        """Return each decoder layer's cross-attention weights for the first validation example."""
        self._loss_module.attention_weights = []
        self._evaluate_batches([np.zeros(1, int)])
        weights, self._loss_module.attention_weights = self._loss_module.attention_weights, None
        return weights

    @torch.no_grad()
    def _evaluate_batches(self, batches: Sequence[np.ndarray]) -> LossAccumulator:
        """Return the loss totals of `batches`, which hold indices into the validation set."""
        self._loss_module.eval()
        accumulator = LossAccumulator()
        with self._context.autocast():
            for batch in self._load_batches(self._valid_collator, [(indices, None) for indices in batches]):
                self._loss_module(batch, accumulator)
        return accumulator

    def _load_batches(
        self, collator: Collator | VocoderCollator, requests: Sequence[tuple[np.ndarray, BatchSeed | None]]
    ) -> Iterator[Batch | VocoderBatch]:
        """Yield a batch on the device for each request, which has the example indices and the seed.

        Batches are prefetched by threads. PyTorch's `DataLoader` is not used, because its worker processes
        would have to fork: the collator's model cannot be pickled.
        """
        device, worker_count = self._context.device, self._config.workers
        is_cuda = device.type == "cuda"
        if worker_count is None:
            worker_count = _DEFAULT_GPU_WORKERS if is_cuda else 0

        def load_batch(request: tuple[np.ndarray, BatchSeed | None]) -> Batch | VocoderBatch:
            batch = collator.collate_batch(*request)
            return map_tensors(torch.Tensor.pin_memory, batch) if is_cuda else batch

        batches = (
            map_in_threads(load_batch, requests, worker_count) if worker_count else map(load_batch, requests)
        )
        return (map_tensors(lambda tensor: tensor.to(device, non_blocking=True), batch) for batch in batches)

    def _record_elapsed_time(self) -> None:
        """Add the wall-clock time and the CPU time since the previous call to the training state."""
        wall_s, cpu_s = time.monotonic(), time.process_time()
        self.state.seconds += wall_s - self._last_wall_s
        self.state.core_seconds += (cpu_s - self._last_cpu_s) * self._context.world_size
        self._last_wall_s, self._last_cpu_s = wall_s, cpu_s


def _create_divergence_error(epoch: int) -> StError:
    return StError(
        t"Training diverged in epoch {epoch}, as its loss is no longer finite: "
        t"lower {Setting('learning_rate')}, raise {Setting('warm_up')}, "
        t"or give {Setting('precision', 'fp32')}."
    )
