"""The training examples of a set of manifests. Only their offsets and lengths are kept in memory."""

import logging
from array import array
from collections.abc import Container, Iterator, Sequence
from pathlib import Path
from string.templatelib import Template
from typing import NamedTuple

import numpy as np

from st.audio.features import HOP_LENGTH, MEL_BINS
from st.audio.samples import SAMPLE_RATE
from st.errors import DataError, Setting
from st.languages import parse_language
from st.text.normalization import strip_case_and_punctuation
from st.training.config import TrainingConfig
from st.training.data.feature_cache import CachedRow, FeatureCache
from st.training.data.feature_extraction import FeatureConfig

MEL_FRAME_S = HOP_LENGTH / SAMPLE_RATE
_MAX_DURATION_S = 30
_MAX_CHARACTERS = 1500

_TASK_REQUIREMENTS: dict[str, str | Template] = {
    "st": "audio and a translation, in the requested languages",
    "asr": "audio and a transcript, in the requested language",
    "mt": "a transcript and a translation, in the requested languages",
    "restore": "a transcript, in the requested language",
    "s2u": t"audio and the units of its translation, from `st units`; "
    t"with {Setting('two_pass')}, also its text",
    "vocoder": "speech and its units, from `st units`",
}

log = logging.getLogger(__name__)


class ExampleType(NamedTuple):
    """The task and the language pair of an example, and the auxiliary targets that it has."""

    task: str
    source: str
    target: str
    has_transcript: bool = True  # an st or s2u example then also trains asr and CTC, in the same encoder pass
    is_back_translated: bool = False
    has_translation: bool = False  # an s2u example then also trains st

    @property
    def has_speech(self) -> bool:
        return self.task in ("st", "asr", "s2u", "vocoder")

    @property
    def task_and_pair(self) -> tuple[str, str, str]:
        return self.task, self.source, self.target


class CodebookInfo(NamedTuple):
    lang: str
    name: str
    size: int


class TrainingDataset:
    """The examples of `manifests` for the tasks and languages of `config`.

    With a `train_set`, this is its validation set: it has no speed perturbation, and only the tasks and
    language pairs of `train_set`. Raises `DataError` if a required task has no example.
    """

    def __init__(
        self,
        manifests: Sequence[Path],
        config: TrainingConfig,
        mel_bins: int = MEL_BINS,
        train_set: TrainingDataset | None = None,
    ) -> None:
        self._config, self._tasks = config, list(config.task_weights)
        self._source_langs, self._target_langs, self.unpunctuated_langs = (
            list(map(parse_language, langs)) for langs in (config.source, config.target, config.plain)
        )
        is_training = train_set is None
        feature_config = _build_feature_config(config, mel_bins, is_training)
        self._caches = [FeatureCache.load_or_build(manifest, feature_config) for manifest in manifests]
        if is_training:
            self._caches += [
                FeatureCache.load_or_build(manifest, None) for manifest in config.back_translated
            ]
        self.languages: set[str] = set()  # those for which a model of this data needs a tag
        self.codebook: CodebookInfo | None = train_set.codebook if train_set else None  # shared by all units
        self.example_types: list[ExampleType] = []
        allowed = {each.task_and_pair for each in train_set.example_types} if train_set else None
        # Each is [examples]. Lengths are in mel frames for speech, and in characters for text.
        self.type_indices, self._cache_indices, self._offsets, self.lengths = self._build_index(
            manifests, allowed
        ).T
        for task in self._tasks if is_training else self._tasks[:1]:
            if not self.get_language_pairs(task):
                raise DataError(
                    t"{_format_paths(manifests)} has no row for {Setting('task', task)}, "
                    t"which needs {_TASK_REQUIREMENTS[task]}."
                )

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: int) -> tuple[ExampleType, CachedRow]:
        row = self._caches[self._cache_indices[index]].read_row(self._offsets[index])
        return self.example_types[self.type_indices[index]], row

    @property
    def max_duration_s(self) -> float:
        """The duration of the longest example with speech."""
        has_speech = np.array([each.has_speech for each in self.example_types])[self.type_indices]
        return round(float(self.lengths[has_speech].max(initial=0)) * MEL_FRAME_S, 2)

    def iter_rows(self) -> Iterator[CachedRow]:
        """Yield every row of the manifests, including those that provide no example."""
        return (row for cache in self._caches for _, row in cache)

    def get_text(self, row: CachedRow, lang: str) -> str:
        """Return the text of `row` in `lang`, without case and punctuation if `config.plain` lists `lang`."""
        text = row.texts[lang]
        return strip_case_and_punctuation(text) if lang in self.unpunctuated_langs else text

    def get_selected_languages(self, row: CachedRow) -> list[str]:
        """Return the languages of the texts in `row` that `config.source` and `config.target` select.

        The task is ignored, so that the models of one recipe train the same vocabulary.
        """
        if self._source_langs and row.source not in self._source_langs:
            return []
        return [lang for lang in row.texts if lang == row.source or self._is_selected_target(lang)]

    def get_language_pairs(self, task: str) -> list[tuple[str, str]]:
        """Return the (source, target) pairs in which `task` is trained, also as an auxiliary task."""
        if task == "asr":
            langs = (each.source for each in self.example_types if each.has_speech and each.has_transcript)
            return [(lang, lang) for lang in dict.fromkeys(langs)] if task in self._tasks else []
        types = (
            each
            for each in self.example_types
            if each.task == task or (task == "st" and each.has_translation)
        )
        return list(dict.fromkeys((each.source, each.target) for each in types))

    def _is_selected_target(self, lang: str) -> bool:
        return not self._target_langs or lang in self._target_langs

    def _build_index(
        self, manifests: Sequence[Path], allowed: Container[tuple[str, str, str]] | None
    ) -> np.ndarray:
        """Return each example's type index, cache index, offset and length, as [examples, 4].

        Also fills `example_types`, `languages` and `codebook`. `allowed` restricts the tasks and pairs.
        """
        type_indices: dict[ExampleType, int] = {}
        index, too_long_count = array("q"), 0
        for cache_index, cache in enumerate(self._caches):
            for offset, row in cache:
                if langs := self.get_selected_languages(row):
                    self.languages.update([row.source, *langs])
                for example_type in self._find_example_types(
                    row, is_back_translated=cache_index >= len(manifests)
                ):
                    if allowed is not None and example_type.task_and_pair not in allowed:
                        continue
                    if example_type.task in ("s2u", "vocoder"):
                        self._record_codebook(example_type, row)
                    if (length := _measure_length(row, example_type)) is None:
                        too_long_count += 1
                    else:
                        type_index = type_indices.setdefault(example_type, len(type_indices))
                        index.extend((type_index, cache_index, offset, length))
        if too_long_count:
            log.warning(
                "Examples of %s that are left out, being over %d s or %d characters: %d.",
                *(_format_paths(manifests), _MAX_DURATION_S, _MAX_CHARACTERS, too_long_count),
            )
        self.example_types += type_indices
        return np.array(index).reshape(-1, 4)

    def _record_codebook(self, example_type: ExampleType, row: CachedRow) -> None:
        """Record the codebook and languages of a unit example. Raise `DataError` for a second codebook."""
        units = row.units[example_type.target]
        codebook = CodebookInfo(example_type.target, units.codebook, units.size)
        self.languages.update([example_type.source, example_type.target])
        self.codebook = self.codebook or codebook
        if codebook.lang != self.codebook.lang:
            raise DataError(
                t"The data has units in {self.codebook.lang} and {codebook.lang}: "
                t"give one {Setting('target')}."
            )
        if codebook != self.codebook:
            raise DataError(
                t"The data has units of two codebooks: "
                t"run `st units` on all of it with one {Setting('codebook')}."
            )

    def _find_example_types(self, row: CachedRow, is_back_translated: bool) -> Iterator[ExampleType]:
        """Yield the type of each example that `row` provides."""
        langs, source, tasks = self.get_selected_languages(row), row.source, self._tasks
        targets, has_transcript = [lang for lang in langs if lang != source], source in langs
        if unit_types := list(self._find_unit_example_types(row)):
            yield from unit_types
            text_only_targets = (
                set(targets) - {each.target for each in unit_types} if "st" in tasks else set()
            )
            yield from (
                ExampleType("st", source, target, has_transcript) for target in sorted(text_only_targets)
            )
        elif row.features and "st" in tasks and targets:
            if has_transcript or not self._config.multi_decoder:
                yield from (ExampleType("st", source, target, has_transcript) for target in targets)
        elif row.features and "asr" in tasks and has_transcript:
            yield ExampleType("asr", source, source)
        if has_transcript and "mt" in tasks:
            for target in targets:
                pair = (target, source) if self._config.reverse else (source, target)
                yield ExampleType("mt", *pair, is_back_translated=is_back_translated)
        if has_transcript and "restore" in tasks and not is_back_translated:
            yield ExampleType("restore", source, source)

    def _find_unit_example_types(self, row: CachedRow) -> Iterator[ExampleType]:
        """Yield the type of each vocoder or speech-to-unit example that `row` provides."""
        source, tasks = row.source, self._tasks
        langs = [lang for lang in row.units if row.features and self._is_selected_target(lang)]
        if "vocoder" in tasks:
            yield from (ExampleType("vocoder", lang, lang) for lang in langs)
        if "s2u" in tasks and source in (self._source_langs or [source]):
            for lang in langs:
                has_translation = "st" in tasks and lang in row.texts
                if lang != source and (has_translation or not self._config.two_pass):
                    yield ExampleType(
                        "s2u", source, lang, source in row.texts, has_translation=has_translation
                    )


def _format_paths(paths: Sequence[Path]) -> str:
    return " and ".join(map(str, paths))


def _build_feature_config(config: TrainingConfig, mel_bins: int, is_training: bool) -> FeatureConfig | None:
    """Return the features that the tasks of `config` need, or None if they read only text."""
    if config.is_vocoder:
        return FeatureConfig((1.0,), True, MEL_BINS, use_unit_speech=True)
    if config.has_speech_input:
        return FeatureConfig(config.speeds if is_training else (1.0,), config.keep_silence, mel_bins)
    return None


def _measure_length(row: CachedRow, example_type: ExampleType) -> int | None:
    """Return the example's length in mel frames, or in characters if it has no speech. None if too long."""
    characters = max(len(row.texts.get(lang, "")) for lang in (example_type.source, example_type.target))
    mel_frames = max(features.frames for features in row.features) if example_type.has_speech else 0
    if characters > _MAX_CHARACTERS or mel_frames * MEL_FRAME_S > _MAX_DURATION_S:
        return None
    return mel_frames or characters
