"""The stage cache, with which every command skips finished work and resumes after an interruption.

A stage is current if three things hold:

1. Its *key*, a hash of all its inputs and configuration (`compute_key`), is unchanged.
2. Its *record*, a typed JSON file that is written atomically after its outputs, exists and is valid.
3. Each *output file* that the record describes (`ExpectedFile`) is intact.

`StageCache` is a directory with one record per key. `RecordFile` is a single record at a fixed path, for
the formats that store their inputs themselves, such as training.json. Neither adds fields to a record, so
the record's type alone defines the stored format.

joblib.Memory and diskcache are not used because they store pickles, which run code when an untrusted
output directory is opened.
"""

import json
import shutil
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass, fields, is_dataclass
from functools import cache
from pathlib import Path, PurePath
from typing import Any, cast, get_origin

from filelock import FileLock
from pydantic import BaseModel, TypeAdapter
from pydantic_core import PydanticSerializationError

from st.utils.atomic_write import Commit, save_file
from st.utils.hashing import hash_file, hash_json

_LOCK_NAME = ".lock"


def compute_key(inputs: object) -> str:
    """Return the SHA-256 of `inputs`, which equals that of its stored JSON form.

    Besides JSON values, `inputs` may hold paths, sets, dataclasses and pydantic models. A path counts by
    its name: include `hash_file(path)` for its content. Raises TypeError for any other type.
    """
    return hash_json(inputs, default=_convert_to_json)


@dataclass(frozen=True)
class ExpectedFile:
    """An output of a stage. It must exist, and have the `size_bytes` and the `sha256` that are given."""

    path: Path
    size_bytes: int | None = None
    sha256: str | None = None

    def is_intact(self) -> bool:
        try:
            size_bytes = self.path.stat().st_size
            if self.size_bytes not in (None, size_bytes):
                return False
            return self.sha256 is None or (self.path.is_file() and hash_file(self.path) == self.sha256)
        except OSError, ValueError:  # ValueError: a stored name has a null byte
            return False


type OutputLister[T] = Callable[[T], Iterable[ExpectedFile]]


@dataclass(frozen=True)
class RecordFile[T]:
    """The JSON file at `path`, which holds one value of `record_type`, any type that pydantic validates."""

    path: Path
    record_type: type[T]

    @property
    def _adapter(self) -> TypeAdapter[T]:
        return _create_adapter(cast(Hashable, self.record_type))

    def read(self, list_outputs: OutputLister[T] | None = None) -> T | None:
        """Return the record, or None if it is missing or invalid, or one of its outputs is not intact."""
        try:
            # pydantic's own parser rejects the surrogates that represent undecodable file names.
            record = self._adapter.validate_python(json.loads(self.path.read_bytes()))
        except OSError, ValueError, RecursionError:
            return None
        outputs = list_outputs(record) if list_outputs else ()
        return record if all(output.is_intact() for output in outputs) else None

    def read_if_current(
        self, inputs: object, get_inputs: Callable[[T], object], list_outputs: OutputLister[T] | None = None
    ) -> T | None:
        """Like `read`, but also return None unless `get_inputs(record)` has the same key as `inputs`."""
        record = self.read(list_outputs)
        return (
            record if record is not None and compute_key(get_inputs(record)) == compute_key(inputs) else None
        )

    def write(self, record: T, commit: Commit = Path.replace, **dump_options: Any) -> None:
        """Write `record` atomically. `dump_options` are pydantic's, such as `exclude_none` and `indent`.

        Raises ConfigError if the file cannot be written.
        """
        try:
            content: str | bytes = self._adapter.dump_json(record, **dump_options)
        except PydanticSerializationError:  # surrogates, as in `read`
            indent = dump_options.pop("indent", None)
            content = json.dumps(
                self._adapter.dump_python(record, **dump_options), indent=indent, default=_convert_to_json
            )
        save_file(self.path, content, commit)


@dataclass(frozen=True)
class StageCache[T]:
    """A `directory` with a record of `record_type` for each key, in the file KEY + `suffix`.

    A key is a string without dots, normally from `compute_key`. The cache pickles, so worker processes can
    write to it. Only `prune` and `clear` need exclusive use of the directory.
    """

    directory: Path
    record_type: type[T]
    suffix: str = ".json"

    def get(self, key: str, list_outputs: OutputLister[T] | None = None) -> T | None:
        """Return the record of `key`, or None if there is none or one of its outputs is not intact."""
        return self._get_record_file(key).read(list_outputs)

    def put(self, key: str, record: T) -> None:
        """Mark the stage `key` as finished. Call this after its output files are complete."""
        self._get_record_file(key).write(record)

    def get_or_compute(
        self, key: str, compute: Callable[[], T], list_outputs: OutputLister[T] | None = None
    ) -> T:
        """Return the record of `key`, from `compute` if it is not current.

        A file lock lets only one process compute at a time, so `compute` may call `prune`. If `compute`
        fails, the artifacts of `key` are removed, because they may have filled the disk.
        """
        if (record := self.get(key, list_outputs)) is not None:
            return record
        self.directory.mkdir(parents=True, exist_ok=True)
        with FileLock(self.directory / _LOCK_NAME):
            if (record := self.get(key, list_outputs)) is None:
                try:
                    record = compute()
                    self.put(key, record)
                except BaseException:
                    self._remove_entries(lambda entry_key: entry_key == key)
                    raise
        return record

    def get_artifact_path(self, key: str, suffix: str) -> Path:
        """Return the path for an output that is pruned with `key`. `suffix` starts with a dot."""
        return self.directory / f"{key}{suffix}"

    def prune(self, keys_to_keep: Collection[str] = ()) -> None:
        """Remove the records and artifacts of all other keys, and the temporary files of killed processes."""
        self._remove_entries(lambda key: key not in keys_to_keep)

    def clear(self) -> None:
        """Remove the whole directory, if it exists."""
        shutil.rmtree(self.directory, ignore_errors=True)

    def _get_record_file(self, key: str) -> RecordFile[T]:
        return RecordFile(self.get_artifact_path(key, self.suffix), self.record_type)

    def _remove_entries(self, is_obsolete: Callable[[str], bool]) -> None:
        """Remove the files and directories whose key satisfies `is_obsolete`."""
        if self.directory.is_symlink() or not self.directory.is_dir():  # a symlink may point to user files
            return
        for path in list(self.directory.iterdir()):
            if path.name == _LOCK_NAME or not is_obsolete(path.name.partition(".")[0]):
                continue
            if path.is_dir(follow_symlinks=False):
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)


@cache
def _create_adapter(record_type: Any) -> TypeAdapter[Any]:
    # pydantic would write infinity as null. A model or dataclass accepts no config from outside.
    is_container = (get_origin(record_type) or record_type) in (dict, list)
    return TypeAdapter(record_type, config={"ser_json_inf_nan": "constants"} if is_container else None)


def _convert_to_json(value: object) -> object:
    """Convert a `value` that `json.dumps` cannot serialize into one that it can."""
    if isinstance(value, PurePath):
        return str(value)
    if isinstance(value, set | frozenset):
        return sorted(value)
    if isinstance(value, BaseModel):
        return value.model_dump()
    if is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    raise TypeError(f"A value of type {type(value).__name__} has no stable JSON form.")
