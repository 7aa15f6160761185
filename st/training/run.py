"""Runs a training job from the manifests to the published model."""

import logging
from collections import Counter
from contextlib import ExitStack
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from st.audio.features import MEL_BINS
from st.errors import ConfigError, Setting
from st.manifest import find_manifests, fingerprint_manifest
from st.models.checkpoint import Checkpoint, find_checkpoint
from st.training.checkpoints import TrainingState
from st.training.config import RUNTIME_FIELDS, TrainingConfig
from st.training.data.dataset import TrainingDataset
from st.training.distributed import DistributedContext, init_distributed
from st.training.initialization.builder import open_base_model
from st.training.modules.trainable_model import TrainableModel
from st.training.output_directory import OutputDirectory, read_training_cost
from st.training.trainer import Trainer
from st.training.vocoder import TrainableVocoder
from st.utils.atomic_write import convert_write_errors, save_file
from st.utils.hashing import hash_file

_BEAM_SIZE = 4  # in the trained system's system.yaml
_VALIDATION_SPLITS = ("valid", "validation", "dev")  # in order of preference

log = logging.getLogger(__name__)


def train_model(config: TrainingConfig) -> None:
    """Train the model of `config` into `config.output`, unless it is up to date. Resumes an interrupted run.

    Under torchrun, every process calls this, and the main process writes the output.
    """
    config = _resolve_manifests(config)
    pretrained = _find_pretrained_checkpoints(config)
    output = OutputDirectory(config.output, "train", _describe_inputs(config, pretrained))
    output.check_sources_outside(pretrained.values())
    output.check_inputs_kept([config.vocabulary] if config.vocabulary else [])
    with init_distributed(config) as context, ExitStack() as exit_stack:
        if not context.is_main_process:
            logging.getLogger("st").setLevel(logging.ERROR)
        if all(context.all_gather(output.is_up_to_date)):
            log.info("%s is up to date.", config.output)
            return
        if context.is_main_process:
            exit_stack.enter_context(output.acquire_lock())
        context.wait_for_all()
        if not all(context.all_gather(output.work_directory.is_dir())):
            raise ConfigError(
                t"Give every machine the same options and data, and an {Setting('output')} that they share."
            )
        with convert_write_errors(config.output):
            model, trainer = _build_model_and_trainer(config, output, context)
            result = trainer.train(config.output / "tensorboard" / output.key)
            if not context.is_main_process:
                return
            model.save_weights()
        save_file(output.staging_directory / "system.yaml", _format_system_yaml(config))
        pretrained_directories = {checkpoint.directory for checkpoint in pretrained.values()}
        inherited_cost = sum(map(read_training_cost, pretrained_directories), Counter())
        output.publish_model(
            _describe_run(config, context, trainer.state) | {"inherited": inherited_cost, "result": result}
        )
    epochs, accuracy = ", ".join(map(str, result["averaged"])), 100 * result["accuracy"]
    log.info("Saved %s, from epochs %s: validation accuracy %.1f%%.", config.output, epochs, accuracy)


def _build_model_and_trainer(
    config: TrainingConfig, output: OutputDirectory, context: DistributedContext
) -> tuple[TrainableModel | TrainableVocoder, Trainer]:
    """Load the training and validation sets, and build the model and the trainer that uses them."""
    base = open_base_model(config)
    mel_bins = base.architecture.mel_bins if base else MEL_BINS
    train_set = TrainingDataset(config.data, config, mel_bins)
    valid_set = TrainingDataset(config.valid, config, mel_bins, train_set=train_set)
    directory = (
        output.staging_directory
        if context.is_main_process
        else output.work_directory / f"rank-{context.rank}"
    )
    model = (TrainableVocoder if config.is_vocoder else TrainableModel)(config, train_set, directory)
    parameter_count = sum(p.numel() for p in model.loss_module.parameters() if p.requires_grad)
    log.info(
        "Training %.1f M parameters on %d examples, on the %s in %s.",
        *(parameter_count / 1e6, len(train_set), context.device.type, context.precision),
    )
    return model, Trainer(config, model, train_set, valid_set, context, output.work_directory)


def _describe_run(
    config: TrainingConfig, context: DistributedContext, state: TrainingState
) -> dict[str, Any]:
    """Return the fields of training.json that document the settings, the hardware and the progress."""
    return {
        "settings": asdict(config),
        "software": {name: version(name) for name in ("st-toolkit", "torch")},
        "device": context.device.type,
        "precision": context.precision,
        "processes": context.world_size,
        "minutes": round(state.seconds / 60, 3),
        "core_minutes": round(state.core_seconds / 60, 3),
        "history": state.history,
    }


def _resolve_manifests(config: TrainingConfig) -> TrainingConfig:
    """Return `config` with each directory in `data` replaced by its training manifests.

    If `valid` is empty, it gets the validation manifest that is next to each entry of `data`.
    """
    data, valid = [], list(config.valid)
    for path in config.data:
        data += find_manifests(path, training_only=True)
        directory = path if path.is_dir() else path.parent
        candidates = (directory / f"{split}.jsonl" for split in _VALIDATION_SPLITS)
        valid += [] if config.valid else [candidate for candidate in candidates if candidate.is_file()][:1]
    if not valid and all(map(Path.exists, data)):
        raise ConfigError(
            t"There is nothing to validate on: give {Setting('valid')}, "
            t"or prepare the data with {Setting('hold_out', 'valid=5%')}."
        )
    return replace(config, data=tuple(dict.fromkeys(data)), valid=tuple(dict.fromkeys(valid)))


def _find_pretrained_checkpoints(config: TrainingConfig) -> dict[str, Checkpoint]:
    """Return the checkpoints that initialize the model, by the name of the setting that gives each."""
    checkpoints = {}
    for name in ("start_from", "encoder_from", "decoder_from"):
        model = getattr(config, name)
        if isinstance(model, Path) and not model.is_dir():
            raise ConfigError(t"There is no directory {model}: check {Setting(name)}.")
        if model:
            checkpoints[name] = find_checkpoint(str(model), Setting(name))
    return checkpoints


def _describe_inputs(config: TrainingConfig, pretrained: dict[str, Checkpoint]) -> dict[str, Any]:
    """Return all that the trained weights depend on. It is stored in training.json, so its form is fixed.

    Files count by content, so they can be moved. Defaults are left out, so a new setting invalidates no
    model.
    """
    inputs = {
        name: value
        for name, value in asdict(config).items()
        if name not in RUNTIME_FIELDS and value != getattr(TrainingConfig, name, None)
    }
    for name in inputs.keys() & {"data", "valid", "back_translated"}:
        inputs[name] = list(map(fingerprint_manifest, inputs[name]))
    if config.vocabulary and config.vocabulary.is_file():
        inputs["vocabulary"] = hash_file(config.vocabulary)
    return inputs | {name: checkpoint.revision for name, checkpoint in pretrained.items()}


def _format_system_yaml(config: TrainingConfig) -> str:
    """Return the system.yaml that makes the output directory loadable as a system."""
    if config.is_vocoder:
        return "version: 1\nvocoder: .\n"
    role = "model" if config.has_speech_input else "mt" if "mt" in config.task_weights else "restorer"
    return f"version: 1\n{role}: .\nbeam: {_BEAM_SIZE}\n"
