"""The output directory of `st prepare`, which records the files that it owns and changes no others."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from st.errors import ConfigError
from st.utils.atomic_write import OUTPUT_SETTING, convert_write_errors, write_atomically
from st.utils.output_files import ProtectedInputs, remove_output
from st.utils.stage_cache import StageCache

_WORK_DIRECTORY = ".prepare"
_CACHE_DIRECTORIES = (_WORK_DIRECTORY, "audio", "features", "wav")  # their files are named by their inputs


class OutputDirectory:
    """The directory at `path`. Its files are identified by *name*, which is their path relative to it.

    A file is *owned* if any run has claimed it, and .prepare/written.txt lists those. An owned file that the
    current run does not claim is stale.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.work_directory = path, path / _WORK_DIRECTORY
        self._ownership_file = self.work_directory / "written.txt"
        listing = self._ownership_file.read_text("utf-8") if self._ownership_file.exists() else ""
        self._owned_names = set(listing.split("\n")) - {""}
        self._claimed_names: set[str] = set()

    def claim_file(self, name: str) -> Path:
        """Return the path at which this run may write `name`. Raises ConfigError if a user's file is there.

        Ownership is recorded before the file is written, so that a killed run leaves no unlisted file.
        """
        path = self.path / name
        if name not in self._owned_names:
            if os.path.lexists(path) and not name.startswith(_WORK_DIRECTORY):
                raise ConfigError(
                    t"{path} was not made by st prepare: move it, or give {OUTPUT_SETTING} another directory."
                )
            with self._ownership_file.open("a", encoding="utf-8") as file:
                file.write(f"\n{name}")
            self._owned_names.add(name)
        self._claimed_names.add(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def get_stage_cache[T](self, record_type: type[T]) -> StageCache[T]:
        """Return the cache for records of `record_type`. Call `claim_cache_entry` for each key in use.

        All stages share its directory with the ownership list and the lock, so it must not be pruned:
        `remove_stale_files` removes the unclaimed entries.
        """
        return StageCache(self.work_directory, record_type, suffix="")

    def claim_cache_entry(self, key: str, *artifact_suffixes: str) -> None:
        """Claim the stage cache's record for `key`, and its artifacts with `artifact_suffixes`."""
        for suffix in ("", *artifact_suffixes):
            self.claim_file(f"{_WORK_DIRECTORY}/{key}{suffix}")

    def retain_file(self, path: str) -> None:
        """Keep an earlier run's file at the absolute `path`, because a row still refers to it."""
        self._claimed_names.add(path.removeprefix(f"{self.path}{os.sep}"))

    def check_input(self, corpus_path: Path) -> None:
        """Raise ConfigError if writing this directory could overwrite the corpus at `corpus_path`."""
        corpus_path, directory = corpus_path.resolve(), self.path.resolve()
        if corpus_path == directory or (
            corpus_path.is_relative_to(directory)
            and any((directory / name).is_relative_to(corpus_path) for name in self._owned_names)
        ):
            raise ConfigError(t"{corpus_path} would be overwritten: give {OUTPUT_SETTING} another directory.")
        ProtectedInputs([corpus_path]).check_outputs(self._list_editable_files())

    def remove_stale_files(self) -> None:
        """Remove stale files, temporary files and emptied directories. An edited file becomes a backup."""
        directories = {(self.path / name).parent for name in self._owned_names}
        stale_files = [self.path / name for name in self._owned_names - self._claimed_names]
        partial_files = [file for directory in directories for file in directory.glob(".st-*.partial")]
        editable_files = set(self._list_editable_files())
        for path in stale_files + partial_files:
            if not path.parent.resolve().is_relative_to(self.path.resolve()):  # the list may be untrusted
                continue
            if path in editable_files and path.is_file():
                remove_output(path)
            else:
                path.unlink(missing_ok=True)
        for directory in sorted({*directories, *(child.parent for child in directories)}, reverse=True):
            if self.path in directory.parents:
                with suppress(OSError):  # it is not empty
                    directory.rmdir()
        with write_atomically(self._ownership_file) as file:
            file.write("\n".join(sorted(self._owned_names & self._claimed_names)).encode())

    def _list_editable_files(self) -> Iterator[Path]:
        """Yield the owned files that users may edit, which are those outside the cache directories."""
        for name in self._owned_names:
            if name.partition("/")[0] not in _CACHE_DIRECTORIES:
                yield self.path / name


@contextmanager
def open_output_directory(path: Path, corpus_paths: Iterable[Path]) -> Iterator[OutputDirectory]:
    """Create and lock the directory `path`.

    Raises ConfigError if it is locked, cannot be written, or would overwrite one of `corpus_paths`.
    """
    with convert_write_errors(path):
        for corpus_path in corpus_paths:
            OutputDirectory(path).check_input(corpus_path)
        (path / _WORK_DIRECTORY).mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(path / _WORK_DIRECTORY / "lock", blocking=False):
                yield OutputDirectory(path)
        except Timeout:
            raise ConfigError(
                t"Another st prepare is writing {path}: wait, or give {OUTPUT_SETTING} another directory."
            ) from None
