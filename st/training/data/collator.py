"""Collates examples into tensors, with the same prompts and tokenization that the model gets in inference."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from st.audio.features import MIN_LOG_POWER
from st.models.family import Model, SpeechModel, TextModel
from st.models.native import START, VOCABULARY_FILE, NativeModel
from st.text.normalization import strip_case_and_punctuation
from st.training.config import TrainingConfig
from st.training.data.dataset import ExampleType, TrainingDataset
from st.training.data.feature_cache import CachedRow
from st.training.data.padding import PaddedTensor, pad_sequences
from st.training.data.subword_sampling import SubwordSampler

IGNORE_INDEX = -100  # a label that is excluded from the loss
_BACK_TRANSLATION_TAG = "<BT>"  # as text, for a pretrained model, which has no unused token

type BatchSeed = Sequence[int]


class DecoderTarget(NamedTuple):
    """One task's teacher-forcing tensors."""

    input_ids: Tensor  # [batch, length]: the prompt, then the target tokens
    labels: Tensor  # [batch, length]: the token after each input, or IGNORE_INDEX
    tokens: PaddedTensor  # [batch, target_length]: the target tokens alone, for CTC


class Batch(NamedTuple):
    source: PaddedTensor  # [batch, mel_frames, mel_bins] of log-mel features, or [batch, length] of tokens
    targets: dict[str, DecoderTarget]  # by task
    characters: PaddedTensor | None  # [batch, characters] of the transcripts, for the character CTC loss

    @property
    def has_speech(self) -> bool:
        return self.source.values.is_floating_point()


class Collator:
    """Builds batches of `dataset` for `model`.

    `unit_model` is the model or the part whose vocabulary has the speech units. `alphabet` has the labels of
    the character CTC loss, and is empty if there is none.
    """

    def __init__(
        self,
        dataset: TrainingDataset,
        model: Model,
        unit_model: NativeModel | None,
        alphabet: str,
        config: TrainingConfig,
    ) -> None:
        self._dataset, self._model, self._unit_model = dataset, model, unit_model
        self._has_asr_task = "asr" in config.task_weights
        self._character_ids = {
            character: index for index, character in enumerate(alphabet, 1)
        }  # 0 is the blank
        self._subword_sampler = None
        if isinstance(model, NativeModel) and config.subword_sampling:
            self._subword_sampler = SubwordSampler(
                model.checkpoint.directory / VOCABULARY_FILE, config.subword_sampling
            )

    def collate_batch(self, indices: np.ndarray, seed: BatchSeed | None = None) -> Batch:
        """Load the examples `indices`, which must share their task, as one batch.

        `seed` drives subword sampling and the choice of speed. Without it, there is no augmentation.
        """
        rng = np.random.default_rng(seed) if seed else None
        examples = [self._dataset[index] for index in indices]
        batch_type = examples[0][0]
        rows, targets = [row for _, row in examples], {}
        if batch_type.task != "s2u" or batch_type.has_translation:
            pairs = [(example_type.source, example_type.target) for example_type, _ in examples]
            text_task = "st" if batch_type.task == "s2u" else batch_type.task
            targets[text_task] = self._build_text_target(rows, pairs, batch_type.has_speech, rng)
        if not batch_type.has_speech:
            sources = [self._tokenize_source(example_type, row, rng) for example_type, row in examples]
            return Batch(pad_sequences(sources, 0), targets, None)
        if batch_type.task != "asr" and batch_type.has_transcript and self._has_asr_task:
            targets["asr"] = self._build_text_target(
                rows, [(row.source, row.source) for row in rows], True, rng
            )
        if batch_type.task == "s2u":
            targets["s2u"] = self._build_unit_target(rows, batch_type.target)
        spectrograms = [row.features[rng.integers(len(row.features)) if rng else 0].load() for row in rows]
        characters = (
            self._encode_characters(rows) if self._character_ids and batch_type.has_transcript else None
        )
        return Batch(pad_sequences(spectrograms, MIN_LOG_POWER, np.float32), targets, characters)

    def _build_text_target(
        self,
        rows: list[CachedRow],
        pairs: list[tuple[str, str]],
        has_speech: bool,
        rng: np.random.Generator | None,
    ) -> DecoderTarget:
        """Return the target for the text of each of `rows` in the target language of its pair."""
        model = self._model
        prompts = [self._build_prompts(source, target)[1] for source, target in pairs]
        sequences = [
            self._sample_subwords(model.tokenize_target(self._dataset.get_text(row, target)), rng)
            for row, (_, target) in zip(rows, pairs, strict=True)
        ]
        return _build_decoder_target(
            model, prompts, sequences, [source for source, _ in pairs] if has_speech else []
        )

    def _build_unit_target(self, rows: list[CachedRow], lang: str) -> DecoderTarget:
        """Return the target for the units in `lang`, with repeats merged: the vocoder predicts durations."""
        model, source_langs = self._unit_model, [row.source for row in rows]
        assert model
        sequences = [[model.unit_tokens[unit] for unit, _ in groupby(row.units[lang].ids)] for row in rows]
        return _build_decoder_target(
            model, list(map(model.build_unit_prompt, source_langs)), sequences, source_langs
        )

    def _tokenize_source(
        self, example_type: ExampleType, row: CachedRow, rng: np.random.Generator | None
    ) -> list[int]:
        """Return the encoder input of a text example: prefix, back-translation tag, text and end token."""
        model, source, target = self._model, example_type.source, example_type.target
        text = model.training_metadata.normalize_source(row.texts[source], source, target)
        tokenize = model.tokenize if isinstance(model, TextModel) else model.tokenize_target
        tag = []
        if example_type.is_back_translated:
            tag = [START] if isinstance(model, NativeModel) else tokenize(_BACK_TRANSLATION_TAG)
        tokens = [*self._build_prompts(source, target)[0], *tag, *self._sample_subwords(tokenize(text), rng)]
        return [*tokens[: model.architecture.decoder.max_positions - 1], model.eos_token]

    def _build_prompts(self, source: str, target: str) -> tuple[list[int], list[int]]:
        """Return the prefix of a source text and the decoder's prompt, for a language pair."""
        if isinstance(self._model, SpeechModel):
            return [self._model.language_tags[source]], self._model.build_prompt(source, target)
        assert isinstance(self._model, TextModel)
        return self._model.build_prompt(source, target)

    def _sample_subwords(self, tokens: list[int], rng: np.random.Generator | None) -> list[int]:
        return (
            list(self._subword_sampler.split_tokens(tokens, rng)) if self._subword_sampler and rng else tokens
        )

    def _encode_characters(self, rows: list[CachedRow]) -> PaddedTensor:
        """Return the character ids of the normalized transcripts, without those outside the alphabet."""
        ids = self._character_ids
        transcripts = (strip_case_and_punctuation(row.texts[row.source]) for row in rows)
        return pad_sequences([[ids[char] for char in text if char in ids] for text in transcripts], 0)


def map_tensors(function: Callable[[Tensor], Tensor], value: Any) -> Any:
    """Apply `function` to each tensor in a batch, which is made of named tuples and dicts."""
    match value:
        case Tensor():
            return function(value)
        case tuple():
            return type(value)(*(map_tensors(function, field) for field in value))
        case dict():
            return {key: map_tensors(function, item) for key, item in value.items()}
    return value


def _build_decoder_target(
    model: Model, prompts: list[list[int]], sequences: list[list[int]], source_langs: list[str]
) -> DecoderTarget:
    """Return the teacher-forcing tensors for `sequences` after `prompts`, truncated to the decoder's length.

    For language identification, a multilingual speech model gets `source_langs` as its first labels.
    """
    input_ids, labels, truncated = [], [], []
    for prompt, tokens in zip(prompts, sequences, strict=True):
        max_tokens = model.architecture.decoder.max_positions - len(prompt)
        truncated.append(tokens[:max_tokens])
        input_ids.append([*prompt, *truncated[-1]])
        labels.append([*[IGNORE_INDEX] * (len(prompt) - 1), *[*tokens, model.eos_token][: max_tokens + 1]])
    if isinstance(model, SpeechModel) and len(model.languages) > 1:
        for example_labels, lang in zip(labels, source_langs, strict=False):
            example_labels[0] = model.languages[lang]
    return DecoderTarget(
        pad_sequences(input_ids, 0).values,
        pad_sequences(labels, IGNORE_INDEX).values,
        pad_sequences(truncated, 0),
    )
