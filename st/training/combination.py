"""Copies trained models into one self-contained system: a cascade, an ensemble, or a cascade of ensembles."""

import json
import logging
import shutil
from collections.abc import Sequence
from pathlib import Path

from st.errors import ConfigError, Setting
from st.models.checkpoint import PART_PREFIX, TRAINING_RECORD_FILE, Checkpoint, find_checkpoint
from st.models.family import ENSEMBLE_MODEL_TYPE, Model, SpeechModel
from st.models.registry import open_model, wrap_load_errors
from st.models.training_metadata import TRAINING_METADATA_KEY
from st.models.vocoder import VocoderConfig, check_vocoder
from st.pipeline.config import SystemConfig
from st.training.config import CombinationConfig
from st.training.output_directory import OutputDirectory
from st.utils.atomic_write import convert_write_errors, save_file

log = logging.getLogger(__name__)


def combine_models(config: CombinationConfig) -> None:
    """Build the system of `config` in `config.output`, unless it is up to date.

    Raises `ConfigError` if a model does not suit its role, or the members of an ensemble are incompatible.
    """
    search_settings: dict[str, float] = {"beam": config.beam}
    if config.ctc_weight is not None:
        search_settings["ctc_weight"] = config.ctc_weight
    SystemConfig().with_settings(**search_settings)  # validates them
    checkpoints_by_role = _find_checkpoints(config)
    revisions = {
        role: [member.revision for member in members] for role, members in checkpoints_by_role.items()
    }
    output = OutputDirectory(config.output, "combine", {**revisions, **search_settings})
    output.check_sources_outside(member for members in checkpoints_by_role.values() for member in members)
    if output.is_up_to_date:
        log.info("%s is up to date.", config.output)
        return
    with output.acquire_lock(), convert_write_errors(config.output):
        for role, members in checkpoints_by_role.items():
            _copy_members(members, output.staging_directory / role)
        settings = {"version": 1, **{role: role for role in checkpoints_by_role}, **search_settings}
        system_yaml = "".join(f"{key}: {value}\n" for key, value in settings.items())
        save_file(output.staging_directory / "system.yaml", system_yaml)
        output.publish_model({})
    log.info("Saved %s.", config.output)


def _find_checkpoints(config: CombinationConfig) -> dict[str, list[Checkpoint]]:
    """Return the validated checkpoints of each role that `config` fills."""
    names_by_role = {"model": config.model, "mt": config.mt, "restorer": config.restorer}
    models_by_role = {role: _open_members(role, names) for role, names in names_by_role.items() if names}
    if not models_by_role:
        raise ConfigError(t"Name the models to combine, with {Setting('model')} and {Setting('mt')}.")
    checkpoints = {role: [model.checkpoint for model in models] for role, models in models_by_role.items()}
    if config.vocoder:
        checkpoints["vocoder"] = [_find_vocoder(config.vocoder, models_by_role.get("model", []))]
    return checkpoints


def _open_members(role: str, names: Sequence[str]) -> list[Model]:
    """Open the models `names`, and check that they suit `role` and can form an ensemble."""
    first, *others = members = [open_model(find_checkpoint(name, Setting(role))) for name in names]
    if isinstance(first, SpeechModel) != (role == "model"):
        raise ConfigError(
            t"{first.name} does not suit {Setting(role)}: "
            t"speech models go to {Setting('model')}, and text models to {Setting('mt')}."
        )
    for other in others:
        if not first.is_trainable:
            raise ConfigError(f"{first.name} cannot be a member of an ensemble.")
        if first.checkpoint.list_parts() or other.checkpoint.list_parts():
            raise ConfigError(
                "An ensemble, a multi-decoder or a two-pass model cannot be a member of an ensemble."
            )
        other_properties = _get_ensemble_properties(other)
        for name, value in _get_ensemble_properties(first).items():
            if other_properties[name] != value:
                raise ConfigError(
                    f"{first.name} and {other.name} differ in their {name}, so they cannot form an ensemble."
                )
    return members


def _find_vocoder(names: Sequence[str], speech_models: Sequence[Model]) -> Checkpoint:
    """Return the checkpoint of the single vocoder in `names`, which must match the speech model's units."""
    if len(names) > 1 or not speech_models:
        raise ConfigError(t"Give one {Setting('vocoder')}, and the {Setting('model')} whose units it is for.")
    with wrap_load_errors(checkpoint := find_checkpoint(names[0], Setting("vocoder"), needs_tokenizer=False)):
        check_vocoder(VocoderConfig.from_checkpoint(checkpoint), checkpoint.name, speech_models[0])
    return checkpoint


def _get_ensemble_properties(model: Model) -> dict[str, object]:
    """Return what the members of an ensemble must share, since they read one input in the same chunks."""
    arch, metadata = model.architecture, model.training_metadata
    tokens = range(arch.decoder.vocab_size)
    return {
        "family": (type(model), arch.mel_bins),
        "vocabulary": (len(tokens), model.vocabulary.decode(tokens), model.language_tags),
        "tasks and languages": (set(metadata.pairs), set(metadata.unpunctuated_langs)),
        "units": (set(metadata.s2u_pairs), metadata.codebook),
        "streaming setting": arch.encoder.is_streaming,
        "maximum lengths": (arch.encoder.max_positions, arch.decoder.max_positions),
    }


def _copy_members(members: Sequence[Checkpoint], directory: Path) -> None:
    """Copy a single model into `directory`, or several as the parts of an ensemble."""
    if len(members) == 1:
        _copy_checkpoint(members[0], directory)
        return
    ensemble_config = {"model_type": ENSEMBLE_MODEL_TYPE, TRAINING_METADATA_KEY: {"version": 1}}
    save_file(directory / "config.json", json.dumps(ensemble_config) + "\n")
    for number, member in enumerate(members, 1):
        _copy_checkpoint(member, directory / f"{PART_PREFIX}{number}")


def _copy_checkpoint(checkpoint: Checkpoint, directory: Path) -> None:
    """Copy the configuration, the weights, the training record and the parts of `checkpoint`."""
    directory.mkdir(parents=True, exist_ok=True)
    for path in [
        *checkpoint.list_config_files(),
        *checkpoint.list_weight_files(),
        *checkpoint.directory.glob(TRAINING_RECORD_FILE),
    ]:
        shutil.copyfile(path, directory / path.name)
    for part in checkpoint.list_parts():
        _copy_checkpoint(part, directory / part.directory.name)
