"""Lists the files that a command's system, glossary and voice options name, so no output overwrites them."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from st.models.checkpoint import TRAINING_RECORD_FILE, Checkpoint
from st.pipeline.config import SYSTEM_KINDS, SystemConfig, read_config

_PATH_SETTINGS = ("model", "mt", "restorer", "vocoder", "glossary")
# A model directory may also hold JSON results, which a rerun must be able to replace.
_MODEL_JSON_NAME = re.compile("config|token|vocab|index")


def list_system_inputs(
    systems: Iterable[str | None], settings: Mapping[str, Any], voices: Iterable[str]
) -> Iterator[Path]:
    """Yield the files of `systems`, of the glossaries and local models that they name, and of `voices`.

    `settings` override those of each system. Only those that name files are read.
    """
    path_settings = {name: settings.get(name) for name in _PATH_SETTINGS}
    for system in list(filter(None, systems)) or ["auto"]:
        if system.lower() not in SYSTEM_KINDS:
            yield from (Path(system), Path(system, "system.yaml"))
        yield from _list_config_inputs(read_config(system, **path_settings))
    for voice in map(_expand_home, voices):
        for model in [voice, *voice.rglob("*.onnx")]:
            yield from (model, Path(f"{model}.json"))


def list_model_files(name: str) -> Iterator[Path]:
    """Yield the files of the model `name`, if it is a local directory and not a hub name or a plug-in."""
    checkpoint = Checkpoint(name, _expand_home(name))
    if not checkpoint.directory.is_dir():
        return
    yield checkpoint.directory / TRAINING_RECORD_FILE
    yield from (
        file
        for file in checkpoint.list_files()
        if file.suffix != ".json" or _MODEL_JSON_NAME.search(file.stem)
    )
    for part in checkpoint.list_parts():
        yield from list_model_files(str(part.directory))


def _list_config_inputs(config: SystemConfig) -> Iterator[Path]:
    if config.glossary:
        yield _expand_home(config.glossary)
    for name in filter(None, [config.model, *config.mt_names.values(), config.restorer, config.vocoder]):
        yield from list_model_files(name)


def _expand_home(name: str) -> Path:
    return Path(os.path.expanduser(name))  # noqa: PTH111 (pathlib raises for an unknown user)
