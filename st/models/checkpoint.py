"""Finds a model in the Hugging Face layout, in a local directory or on the hub."""

import json
import os
import re
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any

from st.errors import ModelError, Setting
from st.models import hub
from st.utils.hashing import hash_file

WHISPER_SIZES = ("tiny", "base", "small", "medium", "large-v2", "large-v3", "large-v3-turbo")

TRAINING_RECORD_FILE = "training.json"
PART_PREFIX = "part-"  # of the subdirectories that hold a model's parts

_HUB_NAMES = {
    **{size: f"openai/whisper-{size}" for size in WHISPER_SIZES},
    **{f"{size}.en": f"openai/whisper-{size}.en" for size in WHISPER_SIZES[:4]},
    **{
        f"distil-{size}": f"distil-whisper/distil-{size}"
        for size in ("small.en", "medium.en", "large-v2", "large-v3")
    },
    "large-v1": "openai/whisper-large",
    "large": "openai/whisper-large-v3",
    "turbo": "openai/whisper-large-v3-turbo",
    "parakeet": "nvidia/parakeet-tdt-0.6b-v3",
    "canary": "nvidia/canary-1b-v2",
}
_CONFIG_PATTERNS = ["*.json", "*.model", "*.spm"]
_WEIGHT_PATTERNS_BY_FORMAT = (  # in order of preference
    ["model.safetensors", "model-*-of-*.safetensors"],
    ["pytorch_model.bin", "pytorch_model-*-of-*.bin"],
)
_TOKENIZER_FILES = ("tokenizer.json", "vocab.json", "spiece.model", "vocabulary.model")
_MODEL_SETTING = Setting("model")


@dataclass(frozen=True)
class Checkpoint:
    """The files of one model, in a local directory."""

    name: str  # as the user gave it
    directory: Path

    @cached_property
    def config(self) -> dict[str, Any]:
        """The content of config.json."""
        return self.read_json("config.json")

    @cached_property
    def revision(self) -> str:
        """The commit hash of a hub snapshot, or else a hash of the files and the parts."""
        if self.directory.parent.name == "snapshots" and re.fullmatch("[0-9a-f]{40}", self.directory.name):
            return self.directory.name
        digests = [*map(hash_file, self.list_files()), *(part.revision for part in self.list_parts())]
        return "sha256:" + sha256("".join(digests).encode()).hexdigest()

    def has_file(self, file_name: str) -> bool:
        return (self.directory / file_name).is_file()

    def read_json(self, file_name: str) -> dict[str, Any]:
        return json.loads((self.directory / file_name).read_bytes())

    def read_optional_json(self, file_name: str) -> dict[str, Any]:
        """Return the content of `file_name`, or an empty dict if it does not exist."""
        return self.read_json(file_name) if self.has_file(file_name) else {}

    def list_files(self) -> list[Path]:
        """Return the config, tokenizer and weight files, sorted, without those of the parts."""
        return sorted(self.list_config_files() + self.list_weight_files())

    def list_config_files(self) -> list[Path]:
        """Return the config and tokenizer files."""
        paths = (path for pattern in _CONFIG_PATTERNS for path in self.directory.glob(pattern))
        return [path for path in paths if path.name != TRAINING_RECORD_FILE]

    def list_weight_files(self) -> list[Path]:
        """Return the weight files in the preferred format that exists, or none if a shard is missing."""
        for patterns in _WEIGHT_PATTERNS_BY_FORMAT:
            if paths := sorted(path for pattern in patterns for path in self.directory.glob(pattern)):
                _, is_sharded, shard_count = paths[0].stem.partition("-of-")
                return paths if not is_sharded or shard_count.lstrip("0") == str(len(paths)) else []
        return []

    def list_parts(self) -> list[Checkpoint]:
        """Return the nested models: an ensemble's members, or a multi-decoder's second model."""
        config_paths = sorted(self.directory.glob(f"{PART_PREFIX}*/config.json"))
        return [Checkpoint(f"{self.name}/{path.parent.name}", path.parent) for path in config_paths]

    def is_complete(self, needs_tokenizer: bool = True) -> bool:
        """Return whether it has a config, and either its own weights and tokenizer, or complete parts."""
        has_tokenizer = not needs_tokenizer or any(map(self.has_file, _TOKENIZER_FILES))
        has_own_model, parts = has_tokenizer and bool(self.list_weight_files()), self.list_parts()
        return (
            self.has_file("config.json")
            and (has_own_model or bool(parts))
            and all(part.is_complete() for part in parts)
        )


def find_checkpoint(
    name: str, setting: Setting = _MODEL_SETTING, allow_download: bool = True, needs_tokenizer: bool = True
) -> Checkpoint:
    """Return the checkpoint for `name`: a short name, a directory or a hub repository.

    Raise `ModelError` if it is unavailable or incomplete. The message tells the user to change `setting`.
    """
    # Unlike their pathlib equivalents, these two `os.path` functions accept any string without raising.
    directory = Path(os.path.expanduser(name))  # noqa: PTH111
    is_local = (directory / "config.json").is_file() if name in _HUB_NAMES else os.path.isdir(directory)  # noqa: PTH112
    if is_local:
        checkpoint = Checkpoint(name, directory.resolve())
    else:
        checkpoint = _find_hub_checkpoint(name, setting, allow_download, needs_tokenizer)
    if not checkpoint.is_complete(needs_tokenizer):
        raise ModelError(
            t"{name} lacks config.json{', its tokenizer' if needs_tokenizer else ''} or its weights: "
            t"give {setting} a whole model in the Hugging Face layout."
        )
    return checkpoint


def resolve_hub_name(name: str) -> str:
    """Expand a short `name`, such as a Whisper size, to its hub repository. Others are unchanged."""
    return _HUB_NAMES.get(name, name)


def find_cached_checkpoint(name: str) -> Checkpoint | None:
    """Return the hub cache's copy of `name`, which may be incomplete, or None if it has no config.json."""
    config_path = hub.find_cached_file(resolve_hub_name(name), "config.json")
    return Checkpoint(name, config_path.parent) if config_path else None


def _find_hub_checkpoint(
    name: str, setting: Setting, allow_download: bool, needs_tokenizer: bool
) -> Checkpoint:
    """Return the cached copy of `name`. Use the network only if that is incomplete or corrupt."""
    cached = find_cached_checkpoint(name)
    cached_revision = None  # a repair must download the same revision, and not a newer model
    if cached and cached.is_complete(needs_tokenizer):
        if all(map(hub.is_intact, cached.list_files())):
            return cached
        cached_revision = cached.directory.name
    if not allow_download:
        raise ModelError(t"The server lacks {name}: its operator can add it with {Setting('languages')}.")
    try:
        return _download_checkpoint(name, cached_revision)
    except hub.FetchError as error:
        problem = "has a damaged file" if cached_revision else "is not a directory"
        raise ModelError(
            t"{name} {problem} and could not be fetched from the Hugging Face hub ({error.reason}): "
            t"{error.advice}, or give {setting} another model or a directory."
        ) from error


def _download_checkpoint(name: str, revision: str | None) -> Checkpoint:
    """Download the config files of `name`, and its weights in the first format that the repository has."""
    repository = resolve_hub_name(name)
    hub.check_repository(repository, revision)
    # The weights come last, so that an interrupted download never looks complete.
    hub.download_snapshot(repository, _CONFIG_PATTERNS, revision)
    for patterns in _WEIGHT_PATTERNS_BY_FORMAT:
        directory = hub.download_snapshot(repository, _CONFIG_PATTERNS + patterns, revision)
        checkpoint = Checkpoint(name, directory)
        if any(path.match(pattern) for path in checkpoint.list_weight_files() for pattern in patterns):
            break
    return checkpoint
