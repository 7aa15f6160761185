"""Holds out training rows for new splits, and finds the training rows that overlap another split."""

import logging
import random
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence

from data_prep.pipeline.config import PreparationConfig
from data_prep.pipeline.row_metrics import get_primary_text, hash_audio_location, hash_sentence
from st.errors import ConfigError
from st.manifest import Row

log = logging.getLogger(__name__)

# The conditions for a split by speaker.
_MIN_SPEAKERS = 4
_MAX_SIZE_RATIO = 3  # between its actual and its requested size, in either direction
_MAX_OVERLAP_RATIO = 0.5  # training rows that are dropped for overlap, per held-out row


class Splitter:
    """Assigns the training rows to splits once all rows are known. It stores only their hashes."""

    def __init__(self, config: PreparationConfig) -> None:
        self._config = config
        # One entry per training row. A short phrase has a text hash, but its sentence hash is 0.
        self._speaker_hashes, self._audio_hashes = array("q"), array("q")
        self._text_hashes, self._sentence_hashes = array("q"), array("q")
        self._evaluation_splits: dict[int, str] = {}  # by the hash of a sentence or of audio in them

    def add_evaluation_row(self, row: Row) -> None:
        """Record the audio and sentences of `row`, which is in a split that is not for training."""
        texts = (row.transcript, *row.translations.values())
        for content_hash in (hash_audio_location(row), *map(hash_sentence, texts)):
            self._evaluation_splits.setdefault(content_hash, row.split)

    def add_training_row(self, row: Row) -> None:
        """Record `row`. If it has no speaker, its recording or else the row itself counts as one."""
        speaker = (
            row.speaker.casefold()
            or (row.audio and (row.audio.path, row.audio.packed))
            or len(self._speaker_hashes)
        )
        text = get_primary_text(row)
        self._speaker_hashes.append(hash(speaker))
        self._sentence_hashes.append(hash_sentence(text))
        self._audio_hashes.append(hash_audio_location(row))
        self._text_hashes.append(self._sentence_hashes[-1] or hash(text or self._audio_hashes[-1]))

    def assign_splits(self) -> Iterator[tuple[str, str]]:
        """Yield (new split, description of its overlap) for each training row. Both are empty if it stays."""
        self._evaluation_splits.pop(0, None)
        held_out = self._select_held_out_rows() if self._config.hold_out else {}
        for index, split in held_out.items():
            content_hashes = {self._sentence_hashes[index], self._audio_hashes[index]} - {0}
            self._evaluation_splits.update(dict.fromkeys(content_hashes, split))
        for index in range(len(self._audio_hashes)):
            yield (held_out[index], "") if index in held_out else ("", self._describe_overlap(index))

    def _describe_overlap(self, index: int) -> str:
        """Return how training row `index` overlaps an evaluation split, or "" if not or the filter is off."""
        if self._config.is_filter_enabled("overlap"):
            if split := self._evaluation_splits.get(self._audio_hashes[index]):
                return f"Its audio is in {split}."
            if split := self._evaluation_splits.get(self._sentence_hashes[index]):
                return f"Its sentence is in {split}."
        return ""

    def _select_held_out_rows(self) -> dict[int, str]:
        """Return the new split of each held-out row index. Raises ConfigError if the rows are too few."""
        indices = [index for index in range(len(self._audio_hashes)) if not self._describe_overlap(index)]
        if not indices:
            log.warning("Nothing is held out, as there are no training rows.")
            return {}
        row_counts = {
            split: size if size >= 1 else max(1, size * len(indices))
            for split, size in self._config.parse_hold_out_sizes().items()
        }
        unit, held_out = self._config.split_by, {}
        if unit != "sentence":
            held_out = self._sample_groups(indices, self._speaker_hashes, row_counts)
            requested_count = sum(row_counts.values())
            if not unit and (problem := self._find_speaker_split_problem(indices, held_out, requested_count)):
                log.warning("Splitting by sentence, not by speaker, as %s.", problem)
                unit = "sentence"
        if unit == "sentence":
            held_out = self._sample_groups(indices, self._text_hashes, row_counts)
        if len(held_out) == len(indices) or {*held_out.values()} != {*row_counts}:
            raise ConfigError(
                f"The {len(indices)} training rows have too few {unit or 'speaker'}s for these splits: "
                "hold out less."
            )
        return held_out

    def _sample_groups(
        self, indices: list[int], group_hashes: Sequence[int], row_counts: dict[str, float]
    ) -> dict[int, str]:
        """Return the split of each sampled row of `indices`. Rows with equal `group_hashes` stay together.

        In a seeded order, each split takes every group that brings it closer to its size in `row_counts`.
        If there is no such group, it takes the smallest.
        """
        # The groups start in corpus order, so the result does not depend on the process's hash seed.
        unassigned = list(Counter(group_hashes[index] for index in indices).items())
        random.Random(self._config.seed).shuffle(unassigned)
        splits_by_group: dict[int, str] = {}
        for split, requested_count in row_counts.items():
            missing_count = requested_count
            for group, count in unassigned:
                if count < 2 * missing_count:
                    splits_by_group[group] = split
                    missing_count -= count
            if unassigned and missing_count == requested_count:
                smallest_group, _ = min(unassigned, key=lambda item: item[1])
                splits_by_group[smallest_group] = split
            unassigned = [(group, count) for group, count in unassigned if group not in splits_by_group]
        return {
            index: splits_by_group[group]
            for index in indices
            if (group := group_hashes[index]) in splits_by_group
        }

    def _find_speaker_split_problem(
        self, indices: list[int], held_out: dict[int, str], requested_count: float
    ) -> str:
        """Return why `held_out` is a poor split of the rows `indices` by speaker, or an empty string."""
        if (speaker_count := len({self._speaker_hashes[index] for index in indices})) < _MIN_SPEAKERS:
            return f"there are too few speakers ({speaker_count})"
        if not requested_count / _MAX_SIZE_RATIO <= len(held_out) <= requested_count * _MAX_SIZE_RATIO:
            return "no set of speakers has about that many rows"
        held_out_sentences = {self._sentence_hashes[index] for index in held_out} - {0}
        overlap_count = sum(
            self._sentence_hashes[index] in held_out_sentences for index in indices if index not in held_out
        )
        if overlap_count > _MAX_OVERLAP_RATIO * len(held_out):
            return "the speakers read the same sentences"
        return ""
