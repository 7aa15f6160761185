"""Transfers a system to a node: its config, its glossary, its models and the allowed plug-in imports."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from st.audio.recording import Recording
from st.audio.spans import Span
from st.batch.executors.base import WorkerContext
from st.batch.executors.remote_files import CHUNK_BYTES, RemoteFiles
from st.batch.model_settings import find_configured_checkpoints, find_setting_checkpoint, rename_models
from st.errors import ConfigError, ModelError
from st.models.checkpoint import TRAINING_RECORD_FILE, Checkpoint
from st.pipeline.config import SystemConfig
from st.pipeline.system import System
from st.text.glossary.entries import Glossary
from st.text.glossary.reader import read_glossary
from st.utils.atomic_write import remove_partial_files, write_atomically
from st.utils.cache_directory import get_cache_directory
from st.utils.code_hash import hash_code
from st.utils.registry import allow_import, get_allowed_imports


class SystemBundle:
    """Created on the command's machine. It is small, because a node requests only the files that it lacks.

    The code of a plug-in is not transferred: its package must be installed on each node.
    """

    def __init__(self, config: SystemConfig) -> None:
        self._config, self._code_hash = config, hash_code("st")
        self._allowed_imports = get_allowed_imports()  # Ray's processes do not inherit the environment
        self._glossary_rows = read_glossary(config.glossary).rows if config.glossary else ()
        self._models = [
            BundledModel.from_checkpoint(setting, checkpoint)
            for setting, checkpoint in find_configured_checkpoints(config).items()
        ]
        self._remote_files = RemoteFiles()

    def unpack(self, device: str, threads: int) -> WorkerContext:
        """Build the system on this node. Raises ConfigError if the node has different code."""
        if hash_code("st") != self._code_hash:
            raise ConfigError("A node has another version of st: install the same on each.")
        for reference in self._allowed_imports:
            allow_import(reference)
        local_names = {model.setting: model.ensure_local_copy(self._remote_files) for model in self._models}
        node_settings = {"device": device, "threads": threads, "glossary": None}
        system = System(rename_models(self._config, local_names).model_copy(update=node_settings))
        system.glossary = Glossary(self._glossary_rows)
        return WorkerContext(system, self._config, self._open_recording, is_remote=True)

    def _open_recording(self, span: Span) -> Recording:
        return Recording(span.path, self._remote_files.open(span.path, span.packed), span.channel)


@dataclass(frozen=True)
class BundledModel:
    """The model of one `setting`. `directory` and `files` are paths on the command's machine."""

    setting: str
    name: str
    revision: str
    directory: Path
    files: list[Path]

    @classmethod
    def from_checkpoint(cls, setting: str, checkpoint: Checkpoint) -> BundledModel:
        files = list(_list_files_with_parts(checkpoint))
        return cls(setting, checkpoint.name, checkpoint.revision, checkpoint.directory, files)

    def ensure_local_copy(self, remote_files: RemoteFiles) -> str:
        """Return the model's name on this node.

        That is `name` if it has the same revision here, and otherwise the path of a copy in st's cache.
        """
        with suppress(ModelError):
            checkpoint = find_setting_checkpoint(self.setting, self.name, allow_download=False)
            if checkpoint.revision == self.revision:
                return self.name
        # `Checkpoint.revision` recognizes a commit by the hub's snapshots/COMMIT layout.
        copy_directory = get_cache_directory() / "models" / "snapshots" / self.revision.replace(":", "-")
        try:
            copy_directory.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(copy_directory.with_suffix(".lock")):
                self._copy_missing_files(copy_directory, remote_files)
        except OSError as error:
            raise ModelError(
                f"A node cannot write to {copy_directory.parent} ({error.strerror}): "
                "set ST_CACHE there to a directory with free space."
            ) from error
        return str(copy_directory)

    def _copy_missing_files(self, copy_directory: Path, remote_files: RemoteFiles) -> None:
        """Complete the copy in `copy_directory`. Raises ModelError if it then has another revision."""
        remove_partial_files(copy_directory)
        for file in self.files:
            if not (destination := copy_directory / file.relative_to(self.directory)).exists():
                destination.parent.mkdir(parents=True, exist_ok=True)
                with remote_files.open(str(file)) as source, write_atomically(destination) as target:
                    shutil.copyfileobj(source, target, CHUNK_BYTES)
        if Checkpoint(self.name, copy_directory).revision != self.revision:
            shutil.rmtree(copy_directory)
            raise ModelError(f"{self.name} changed while it was being copied: run the command again.")


def _list_files_with_parts(checkpoint: Checkpoint) -> Iterator[Path]:
    yield from checkpoint.list_files()
    yield from checkpoint.directory.glob(TRAINING_RECORD_FILE)
    for part in checkpoint.list_parts():
        yield from _list_files_with_parts(part)
