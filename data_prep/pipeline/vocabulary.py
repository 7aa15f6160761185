"""Trains SentencePiece models, on the training text only."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import sentencepiece

from data_prep.pipeline.config import PreparationConfig
from data_prep.utils.output_directory import OutputDirectory
from data_prep.utils.paths import ST_VERSION
from data_prep.utils.task_runner import TaskRunner
from st.errors import ConfigError, Setting
from st.manifest import read_manifest
from st.text.tokenizers.subword_training import train_sentencepiece
from st.utils.atomic_write import save_file
from st.utils.hashing import hash_file
from st.utils.output_files import write_output
from st.utils.stage_cache import ExpectedFile, StageCache, compute_key

log = logging.getLogger(__name__)

_MODEL_SUFFIX = ".model"


@dataclass(frozen=True)
class _VocabularyRecord:
    model_sha256: str


def save_vocabularies(
    training_manifests: Sequence[Path],
    languages: Sequence[str],
    config: PreparationConfig,
    output: OutputDirectory,
    runner: TaskRunner,
) -> None:
    """Write one model for all `languages`, or one for each. Raises ConfigError if there are none."""
    if not languages:
        raise ConfigError(
            t"There is no training text for a vocabulary: drop {Setting('vocabulary')}, or add a train split."
        )
    languages_by_file = {"vocabulary.model": languages}
    if config.separate_vocabularies:
        languages_by_file = {f"vocabulary.{lang}.model": [lang] for lang in languages}
    options = (config.vocabulary, config.vocabulary_size, config.seed)
    manifest_hashes = list(map(hash_file, training_manifests))
    cache = output.get_stage_cache(_VocabularyRecord)
    keys_by_file, pending = {}, []
    for file_name, model_languages in languages_by_file.items():
        key = compute_key(["vocabulary", ST_VERSION, manifest_hashes, model_languages, options])
        keys_by_file[file_name] = key
        output.claim_cache_entry(key, _MODEL_SUFFIX)
        if not _is_cached(cache, key):
            pending.append((cache, key, training_manifests, model_languages, *options))
    runner.run_tasks("Training the vocabulary", _train_model, pending)
    for file_name, key in keys_by_file.items():
        model = cache.get_artifact_path(key, _MODEL_SUFFIX).read_bytes()
        write_output(output.claim_file(file_name), model)
        log.info("%s has %d pieces.", file_name, len(sentencepiece.SentencePieceProcessor(model_proto=model)))


def _is_cached(cache: StageCache[_VocabularyRecord], key: str) -> bool:
    """Return whether `cache` has an intact model for `key`."""
    path = cache.get_artifact_path(key, _MODEL_SUFFIX)
    return cache.get(key, lambda record: [ExpectedFile(path, sha256=record.model_sha256)]) is not None


def _train_model(
    cache: StageCache[_VocabularyRecord],
    key: str,
    manifests: Sequence[Path],
    languages: Sequence[str],
    model_type: str,
    max_piece_count: int,
    seed: int,
) -> None:
    """Train a model on the texts in `languages` of `manifests`, and store it in `cache` under `key`."""
    path = cache.get_artifact_path(key, _MODEL_SUFFIX)
    save_file(
        path, train_sentencepiece(_read_sentences(manifests, languages), model_type, max_piece_count, seed)
    )
    cache.put(key, _VocabularyRecord(hash_file(path)))


def _read_sentences(manifests: Sequence[Path], languages: Sequence[str]) -> Iterator[str]:
    rows = (row for manifest in manifests for row in read_manifest(manifest))
    return filter(None, (row.get_text(lang) for row in rows for lang in languages))
