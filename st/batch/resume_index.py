"""Records which recordings have current outputs, so that `st translate` skips them when it runs again."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from st.batch.input_files import InputFile
from st.batch.model_settings import find_setting_checkpoint
from st.errors import ModelError
from st.utils.hashing import hash_file
from st.utils.stage_cache import ExpectedFile, StageCache, compute_key

_DIRECTORY_NAME = ".st-receipts"


@dataclass(frozen=True)
class _CompletionRecord:
    """The stored record of one finished recording."""

    results: list[str]  # the SHA-256 of each output file
    models: dict[str, str]  # the revision of each default model that was used, by its name


class ResumeIndex:
    """A recording is finished while its bytes, the `settings` and its outputs are all unchanged."""

    def __init__(self, output_directory: Path, settings: object) -> None:
        self._cache = StageCache(output_directory / _DIRECTORY_NAME, _CompletionRecord)
        self._settings = settings
        self._pending_keys: dict[InputFile, str] = {}
        self._find_revision = cache(_find_model_revision)

    def is_pending(self, input_file: InputFile, label: str, outputs: Sequence[Path]) -> bool:
        """Return whether `input_file` must be translated. If so, call `record_outcome` afterwards.

        `label` is the name by which the `outputs` refer to the recording, if they do.
        """
        if input_sha256 := _hash_regular_file(input_file.path):
            key = compute_key((self._settings, input_file.output_stem, label, input_sha256))
            if self._is_current(key, outputs):
                return False
            self._pending_keys[input_file] = key
        return True

    def record_outcome(
        self, input_file: InputFile, outputs: Sequence[Path], default_revisions: dict[str, str]
    ) -> None:
        """Record `input_file` as finished, unless `outputs` is empty, which means that it failed."""
        key = self._pending_keys.pop(input_file, None)
        digests = list(filter(None, map(_hash_regular_file, outputs)))
        if key and outputs and len(digests) == len(outputs):
            self._cache.put(key, _CompletionRecord(digests, default_revisions))

    def _is_current(self, key: str, outputs: Sequence[Path]) -> bool:
        def list_outputs(record: _CompletionRecord) -> list[ExpectedFile]:
            pairs = zip(outputs, record.results, strict=False)
            return [ExpectedFile(path, sha256=sha256) for path, sha256 in pairs]

        record = self._cache.get(key, list_outputs)
        if record is None or len(record.results) != len(outputs):
            return False
        return all(self._find_revision(name) in (used, None) for name, used in record.models.items())


def _hash_regular_file(path: Path) -> str | None:
    """Return None for an unreadable file, and for a pipe, which hashing would consume."""
    try:
        return hash_file(path) if path.is_file() else None
    except OSError:
        return None


def _find_model_revision(name: str) -> str | None:
    """Return None if this machine lacks the model `name`, as the head node of a cluster may."""
    try:
        return find_setting_checkpoint("mt", name, allow_download=False).revision
    except ModelError:
        return None
