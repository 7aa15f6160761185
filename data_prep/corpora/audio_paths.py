"""Finds the recordings that a corpus lists, even if it was written on Windows or has moved since."""

import os
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

from data_prep.corpora.file_names import AUDIO_EXTENSIONS
from st.errors import DataError

_MAX_PATH_DEPTH = 32


class AudioPathResolver:
    """Resolves the audio paths of one corpus, and caches directory listings."""

    def __init__(self) -> None:
        self._listed_paths_by_match: dict[str, str] = {}
        self._indexes_by_directory: dict[str, dict[str, str]] = {}

    def resolve(self, listed_path: str, roots: Sequence[Path]) -> str:
        """Return the file that `listed_path` names under one of `roots`, or else the first candidate.

        An absolute path that does not exist is retried without its leading directories. Raises DataError
        if two such paths resolve to the same file. An empty `listed_path` stays empty.
        """
        listed_path = listed_path.replace("\\", "/")
        is_absolute = listed_path.startswith("/") or listed_path[1:3] == ":/"
        parts = listed_path.rsplit("/", _MAX_PATH_DEPTH)
        suffixes = ["/".join(parts[index:]) for index in range(len(parts) if is_absolute else 1)]
        candidates = [os.path.join(root, suffix) for suffix in suffixes for root in roots]  # noqa: PTH118 (faster)
        inexact_matches = filter(None, map(self._find_inexact_match, candidates))
        match = next(chain(filter(os.path.isfile, candidates), inexact_matches), None)
        if match and is_absolute and match != candidates[0]:
            other_path = self._listed_paths_by_match.setdefault(match, listed_path)
            if other_path != listed_path:
                raise DataError(
                    f"Both {other_path} and {listed_path} would be {match}: "
                    "put the recordings in subdirectories with the listed names."
                )
        return listed_path and os.path.normpath(match or candidates[0])

    def _find_inexact_match(self, path: str) -> str | None:
        """Find `path` regardless of case and of a missing extension, which Windows hides."""
        directory, name = os.path.split(path)
        if directory not in self._indexes_by_directory:
            self._indexes_by_directory[directory] = _index_recordings(Path(directory))
        return self._indexes_by_directory[directory].get(name.casefold())


def _index_recordings(directory: Path) -> dict[str, str]:
    """Map each unambiguous case-folded file name and stem in `directory` to the path of its recording."""
    paths_by_key: dict[str, list[str]] = {}
    with suppress(OSError, ValueError):
        for file in directory.iterdir():
            if file.suffix.lower() in AUDIO_EXTENSIONS:
                for key in (file.name, file.stem):
                    paths_by_key.setdefault(key.casefold(), []).append(str(file))
    return {key: paths[0] for key, paths in paths_by_key.items() if len(paths) == 1}
