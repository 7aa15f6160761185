"""The output directory of training or combining: its up-to-date check, its lock, and publishing a model."""

import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel, Field

from st.errors import ConfigError, Setting
from st.models.checkpoint import TRAINING_RECORD_FILE, Checkpoint
from st.utils.atomic_write import convert_write_errors
from st.utils.output_files import ProtectedInputs, install_output, remove_output
from st.utils.stage_cache import ExpectedFile, RecordFile, compute_key

_CHECKPOINTS_DIRECTORY = "checkpoints"

_Minutes = Annotated[float, Field(ge=0, le=1e12)]


class _TrainingRecord(BaseModel):
    """The fields of training.json that are read back."""

    version: Literal[1] = 1
    command: str = ""  # "train" or "combine"
    files: list[str] = []  # the entries of the directory that the command owns
    inputs: dict[str, Any] | None = None  # None until a model is published
    device: str = ""
    processes: int = Field(default=1, ge=1, le=2**20)
    minutes: _Minutes = 0
    core_minutes: _Minutes = 0
    inherited: dict[Literal["training_core_min", "training_gpu_min"], _Minutes] = {}


class OutputDirectory:
    """The directory `path`, in which `command` builds a model from `inputs`, all that the model depends on.

    Each distinct `inputs` has its own `work_directory`, so an unfinished run survives a run with other
    inputs. The model is assembled in `staging_directory`, which `publish_model` moves into `path`.
    """

    def __init__(self, path: Path, command: str, inputs: dict[str, Any]) -> None:
        self.path, self._command, self._inputs = path, command, inputs
        self.key = compute_key(inputs)[:12]
        self.work_directory = path / _CHECKPOINTS_DIRECTORY / self.key
        self.staging_directory = self.work_directory / "model"

    @property
    def is_up_to_date(self) -> bool:
        """Whether the directory has a complete model that was built from the same inputs."""
        record = _get_record_file(self.path).read_if_current(
            self._inputs,
            get_inputs=lambda record: record.inputs,
            list_outputs=lambda record: [ExpectedFile(self.path / name) for name in record.files],
        )
        return record is not None

    def check_sources_outside(self, sources: Iterable[Checkpoint]) -> None:
        """Raise `ConfigError` if one of the models in `sources` is inside this directory."""
        for source in sources:
            if source.directory.is_relative_to(self.path.resolve()):
                raise ConfigError(
                    t"{source.name} would be replaced by the model that is made from it: "
                    t"give another {Setting('output')}."
                )

    def check_inputs_kept(self, input_paths: Iterable[Path]) -> None:
        """Raise `ConfigError` if publishing would replace one of `input_paths`."""
        ProtectedInputs(input_paths).check_outputs(self.path / name for name in _read_record(self.path).files)

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Create the work directory, and hold the lock of the output directory.

        Raises `ConfigError` if another process holds it, or the directory is neither empty nor this
        command's.
        """
        lock = FileLock(self.work_directory.with_name("lock"), timeout=0)
        with convert_write_errors(self.path):
            if not (self.path.exists() and any(self.path.iterdir())):
                self._write_record(self.path, files=[])
            if _read_record(self.path).command != self._command:
                raise ConfigError(
                    t"{self.path} holds other files: give {Setting('output')} a new or an empty directory."
                )
            self.work_directory.mkdir(parents=True, exist_ok=True)
            try:
                acquired_lock = lock.acquire()
            except Timeout:
                raise ConfigError(
                    f"Another process is writing {self.path}: wait for it, or stop it."
                ) from None
        with acquired_lock:
            yield

    def publish_model(self, record_fields: dict[str, Any]) -> None:
        """Replace the previous model with the staged one, and store `record_fields` in training.json.

        Everything is written before anything is removed, so a full disk leaves the previous model intact. The
        record is moved last, so after a kill the next run publishes again.
        """
        names = sorted(path.name for path in self.staging_directory.iterdir())
        replaced_names = {*names, *_read_record(self.path).files}
        with convert_write_errors(self.path):
            self._write_record(self.work_directory, files=names, inputs=self._inputs, **record_fields)
            self._write_record(self.path, files=sorted(replaced_names))
            for path in [entry for entry in self.path.iterdir() if entry.name in replaced_names]:
                remove_output(path)
            staged_files = [path for path in self.staging_directory.rglob("*") if path.is_file()]
            # A model opens only once it has its config.json, so those go last, the outermost at the very end.
            for path in sorted(staged_files, key=lambda path: (path.name == "config.json", -len(path.parts))):
                destination = self.path / path.relative_to(self.staging_directory)
                destination.parent.mkdir(parents=True, exist_ok=True)
                install_output(path, destination)
            (self.work_directory / TRAINING_RECORD_FILE).replace(self.path / TRAINING_RECORD_FILE)
            shutil.rmtree(self.work_directory)

    def _write_record(self, directory: Path, **fields: Any) -> None:
        record = {"version": 1, "command": self._command, **fields}
        RecordFile(directory / TRAINING_RECORD_FILE, dict).write(record, indent=1)


def read_training_cost(directory: Path) -> Counter[str]:
    """Return the core minutes and GPU minutes spent on a model, including the models that it started from."""
    record = _read_record(directory)
    cost: Counter[str] = Counter(record.inherited)
    if record.device == "cpu":
        cost.update({"training_core_min": record.core_minutes})
    elif record.device:
        cost.update({"training_gpu_min": record.minutes * record.processes})
    return cost


def _get_record_file(directory: Path) -> RecordFile[_TrainingRecord]:
    return RecordFile(directory / TRAINING_RECORD_FILE, _TrainingRecord)


def _read_record(directory: Path) -> _TrainingRecord:
    """Return the record in `directory`, or an empty one if it has no valid training.json."""
    return _get_record_file(directory).read() or _TrainingRecord()
