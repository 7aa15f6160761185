"""Resolves the settings that name models into checkpoints and plug-ins.

A model's *setting key* is the name of its setting, or `mt de-fr` for the translator of one language pair.
"""

from st.asr.registry import find_recognizer_plugin
from st.errors import Setting
from st.models.checkpoint import Checkpoint, find_checkpoint
from st.mt.registry import find_translator_plugin, is_checkpoint_name
from st.mt.setting import format_mt
from st.pipeline.config import SystemConfig

MODEL_SETTINGS = ("model", "mt", "restorer", "vocoder")


def find_setting_checkpoint(setting: str, name: str, allow_download: bool = True) -> Checkpoint:
    """Return the checkpoint `name`. Raises a ModelError that refers to `setting` if there is none."""
    return find_checkpoint(name, Setting(setting), allow_download, needs_tokenizer=setting != "vocoder")


def find_configured_checkpoints(config: SystemConfig) -> dict[str, Checkpoint]:
    """Return the checkpoints that `config` names, by setting key. Plug-ins and services have none."""
    return {
        key: find_setting_checkpoint(key, name)
        for key, name in _get_model_names(config).items()
        if not _find_plugin_reference(key, name)
    }


def find_configured_plugins(config: SystemConfig) -> dict[str, str]:
    """Return the `package.module:Class` of each plug-in model in `config`, by the name that it has there."""
    return {
        name: reference
        for key, name in _get_model_names(config).items()
        if (reference := _find_plugin_reference(key, name))
    }


def rename_models(config: SystemConfig, names: dict[str, str]) -> SystemConfig:
    """Return `config` with the model `names`, which are given by setting key."""
    mt_names = {pair: names.get(_get_mt_key(pair), name) for pair, name in config.mt_names.items()}
    settings = {setting: names[setting] for setting in MODEL_SETTINGS if setting in names}
    return config.model_copy(update={**settings, "mt": format_mt(mt_names)})


def map_local_model_names(user_config: SystemConfig, local_config: SystemConfig) -> dict[str, str]:
    """Map each model's name in a worker's `local_config` to its name in `user_config`."""
    user_names = _get_model_names(user_config)
    return {name: user_names[key] for key, name in _get_model_names(local_config).items()}


def _get_model_names(config: SystemConfig) -> dict[str, str]:
    """Return the model names in `config` by setting key, if they are checkpoints or plug-ins."""
    names: dict[str, str] = {}
    for setting in MODEL_SETTINGS:
        if setting == "mt":
            names |= {
                _get_mt_key(pair): name
                for pair, name in config.mt_names.items()
                if is_checkpoint_name(name) or find_translator_plugin(name)
            }
        elif name := getattr(config, setting):
            names[setting] = name
    return names


def _get_mt_key(pair: str) -> str:
    return f"mt {pair}".strip()


def _find_plugin_reference(key: str, name: str) -> str | None:
    if key == "model":
        return find_recognizer_plugin(name)
    return find_translator_plugin(name) if key.partition(" ")[0] == "mt" else None
