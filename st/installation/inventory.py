"""Lists and cleans the models and voices that have been downloaded to this machine."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from st.engine.loading.export_cache import get_export_directory, remove_outdated_exports
from st.models import hub
from st.models.checkpoint import Checkpoint, find_cached_checkpoint
from st.models.registry import FAMILIES, SPEECH_FAMILIES
from st.tts.voices import VOICES_REPOSITORY, list_cached_voices


@dataclass(frozen=True)
class DownloadedModel:
    name: str
    setting: str  # the one that takes it: model, mt or voice
    files: list[Path]
    export_directory: Path | None = None  # of its int8 export, which may not exist yet


def list_downloaded_models() -> Iterator[DownloadedModel]:
    """Yield the complete checkpoints and the voices in the hub's cache."""
    for checkpoint in filter(Checkpoint.is_complete, _list_supported_checkpoints()):
        setting = "model" if checkpoint.config["model_type"] in SPEECH_FAMILIES else "mt"
        yield DownloadedModel(
            checkpoint.name, setting, checkpoint.list_files(), get_export_directory(checkpoint)
        )
    for name, files in list_cached_voices().items():
        yield DownloadedModel(name, "voice", files)


def clean_caches() -> None:
    """Remove outdated int8 exports, and the unfinished downloads of the models that st supports."""
    remove_outdated_exports()
    for repository in [*(checkpoint.name for checkpoint in _list_supported_checkpoints()), VOICES_REPOSITORY]:
        hub.remove_partial_downloads(repository)


def list_models_with_damaged_config() -> list[str]:
    """Return their names. They may be other programs' models, because their family cannot be read."""
    return [
        checkpoint.name
        for checkpoint in _list_cached_checkpoints()
        if not hub.is_intact(checkpoint.directory / "config.json")
    ]


def _list_cached_checkpoints() -> Iterator[Checkpoint]:
    return filter(None, map(find_cached_checkpoint, hub.list_cached_repositories()))


def _list_supported_checkpoints() -> Iterator[Checkpoint]:
    """Yield the cached checkpoints of the families that st runs. Other programs share the hub's cache."""
    for checkpoint in _list_cached_checkpoints():
        with suppress(OSError, ValueError, LookupError, TypeError):  # its config may have any form
            if checkpoint.config["model_type"] in FAMILIES:
                yield checkpoint
