"""A manifest's normalized texts and features, computed once and cached next to the manifest."""

import json
import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from functools import partial
from hashlib import sha256
from itertools import chain
from pathlib import Path
from typing import BinaryIO
from unicodedata import normalize

import numpy as np

from st.audio.features import LOG_MEL_KIND, MEL_BINS
from st.errors import AudioError, DataError
from st.manifest import Features, Row, Units, fingerprint_manifest, group_by_recording, read_manifest
from st.training.data.feature_extraction import FeatureConfig, extract_features
from st.utils.atomic_write import convert_write_errors, write_atomically
from st.utils.progress import create_progress_bars
from st.utils.stage_cache import ExpectedFile, StageCache, compute_key
from st.utils.workers import count_usable_cores, map_in_threads

_CACHE_DIRECTORY = ".train"

# A row's spectrograms, which are on disk already or newly computed, or the error in reading its audio.
type _RowFeatures = Sequence[Features | np.ndarray] | AudioError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CachedRow:
    source: str  # the source language
    texts: dict[str, str]  # the transcript and the translations, by language
    features: list[Features]  # one spectrogram for each speed; empty without usable audio
    units: dict[str, Units]  # by language


@dataclass(frozen=True)
class _CacheRecord:
    index_bytes: int
    shard_bytes: int


@dataclass(frozen=True)
class FeatureCache:
    """Reads rows from `index_path`, which has a JSON line for each. Their features are in a binary shard."""

    index_path: Path

    @classmethod
    def load_or_build(cls, manifest: Path, config: FeatureConfig | None) -> FeatureCache:
        """Return the cache of `manifest`, and build it first if it is missing or stale.

        If `config` is None, the cache has no features.
        """
        directory = manifest.absolute().parent / _CACHE_DIRECTORY / f"{manifest.name}-{_hash_config(config)}"
        cache, key = StageCache(directory, _CacheRecord), compute_key(fingerprint_manifest(manifest))[:12]
        index_path, shard_path = cache.get_artifact_path(key, ".jsonl"), cache.get_artifact_path(key, ".bin")

        def build_cache() -> _CacheRecord:
            cache.prune()
            _write_cache(manifest, config, index_path, shard_path)
            return _CacheRecord(index_path.stat().st_size, shard_path.stat().st_size)

        def list_outputs(record: _CacheRecord) -> list[ExpectedFile]:
            return [
                ExpectedFile(index_path, record.index_bytes),
                ExpectedFile(shard_path, record.shard_bytes),
            ]

        with convert_write_errors(directory.parent, "the manifest"):
            cache.get_or_compute(key, build_cache, list_outputs)
        return cls(index_path)

    def __iter__(self) -> Iterator[tuple[int, CachedRow]]:
        """Yield each row with its byte offset, which `read_row` takes."""
        with self.index_path.open("rb") as file:
            offset = 0
            for line in file:
                yield offset, self._parse_line(line)
                offset += len(line)

    def read_row(self, offset: int) -> CachedRow:
        with self.index_path.open("rb") as file:
            file.seek(offset)
            return self._parse_line(file.readline())

    def _parse_line(self, line: bytes) -> CachedRow:
        source, texts, stored_features, units = json.loads(line)
        directory = self.index_path.parent
        features = [Features(str(directory / path), *fields) for path, *fields in stored_features]
        return CachedRow(source, texts, features, {lang: Units(*fields) for lang, fields in units.items()})


def _hash_config(config: FeatureConfig | None) -> str:
    """Return the suffix of the cache directory for `config`.

    The hashed text is fixed: another name would leave existing caches on disk, with nothing to prune them.
    """
    template = "Rendering(speeds={}, keep_silence={}, mel_bins={}, of_units={})"
    return sha256((template.format(*astuple(config)) if config else "None").encode()).hexdigest()[:12]


def _write_cache(manifest: Path, config: FeatureConfig | None, index_path: Path, shard_path: Path) -> None:
    """Write the index and the shard of `manifest`. A row with unreadable audio keeps only its text.

    Raises `DataError` if no audio is readable.
    """
    rows = read_manifest(manifest)
    if config and config.use_unit_speech:
        rows = (unit_row for row in rows for unit_row in _split_by_unit_language(row))
    recordings = group_by_recording(rows)
    if config:
        results = map_in_threads(partial(_get_recording_features, config), recordings, count_usable_cores())
    else:
        results = ([(row, []) for row in recording_rows] for recording_rows in recordings)
    first_error, error_count = "", 0
    with (
        write_atomically(index_path) as index,
        shard_path.open("wb") as shard,
        create_progress_bars() as progress,
    ):
        bar = progress.add_task("Extracting features", total=None, visible=bool(config))
        for row, features in chain.from_iterable(results):
            if isinstance(features, AudioError):
                first_error, error_count, features = (
                    first_error or f"{row.id}: {features}",
                    error_count + 1,
                    [],
                )
            texts = {
                lang: normalize("NFC", " ".join(text.split()))
                for lang, text in {row.source: row.transcript, **row.translations}.items()
                if text.strip()
            }
            stored_features = [astuple(_store_features(each, shard, shard_path)) for each in features]
            units = {lang: (each.codebook, each.size, each.ids) for lang, each in row.units.items()}
            index.write(json.dumps([row.source, texts, stored_features, units]).encode() + b"\n")
            progress.advance(bar)
        shard.flush()
        if error_count and not shard.tell():
            raise DataError(f"No audio of {manifest} can be read. {first_error}")
    if error_count:
        log.warning("Rows of %s whose audio is left out: %d, such as %s", manifest, error_count, first_error)


def _split_by_unit_language(row: Row) -> Iterator[Row]:
    """Yield a row for each language in which `row` has units, with the speech in that language as audio."""
    for lang, units in row.units.items():
        yield Row(id=row.id, source=lang, audio=row.get_speech(lang), units={lang: units})


def _get_recording_features(config: FeatureConfig, rows: list[Row]) -> list[tuple[Row, _RowFeatures]]:
    """Pair the `rows` of one recording with their features, reusing those of `st prepare` where possible."""

    def get_prepared_features(row: Row) -> list[Features]:
        is_compatible = row.features and row.features.kind == LOG_MEL_KIND and config.mel_bins == MEL_BINS
        return [row.features] if row.features and is_compatible else []

    if not rows[0].audio or (config.matches_prepared_features and all(map(get_prepared_features, rows))):
        return [(row, get_prepared_features(row)) for row in rows]
    return list(zip(rows, extract_features([row.audio for row in rows if row.audio], config), strict=True))


def _store_features(features: Features | np.ndarray, shard: BinaryIO, shard_path: Path) -> Features:
    """Return a reference to `features`, after appending them to `shard` if they are not on disk yet.

    Its path is relative to the cache directory, so the cache can be moved together with the manifest.
    """
    if isinstance(features, Features):
        path = os.path.relpath(os.path.realpath(features.path), shard_path.parent.resolve())
        return replace(features, path=path)
    return Features.append_to_file(features, shard, shard_path.name)
