"""The test set: the sentences that systems are scored on."""

import hashlib
import json
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from st.audio.spans import Span, check_regular_file, read_packed
from st.errors import AudioError
from st.manifest import Row
from st.utils.hashing import hash_file

UNKNOWN_SOURCE = "und"


class Talk(NamedTuple):
    """A whole recording, and the sentences that it contains."""

    name: str  # unique in its test set
    recording: Span
    sentence_indices: list[int]  # into the rows of the test set, in order of start time


@dataclass(frozen=True)
class TestSet:
    """One row for each sentence. All rows have the same source language, and all or none have audio."""

    __test__ = False  # stops pytest from collecting the class

    rows: Sequence[Row]
    target: str
    skipped_indices: frozenset[int] = frozenset()  # of the rows in the original data that have no reference
    extra_references: Sequence[Sequence[str]] = ()  # further reference sets, each with a text per row
    script_target: str | None = None  # the target with its script, if the user selected one, as in zh-TW

    @property
    def source(self) -> str:
        return self.rows[0].source

    @property
    def output_lang(self) -> str:
        """The language code that systems are asked to write."""
        return self.script_target or self.target

    @property
    def has_audio(self) -> bool:
        return self.rows[0].audio is not None

    @cached_property
    def references(self) -> list[str]:
        return [row.get_text(self.target) for row in self.rows]

    @property
    def reference_sets(self) -> list[Sequence[str]]:
        return [self.references, *self.extra_references]

    @cached_property
    def transcripts(self) -> list[str]:
        return [row.transcript for row in self.rows]

    @cached_property
    def spans(self) -> list[Span]:
        return [row.audio for row in self.rows if row.audio]

    @cached_property
    def talks(self) -> list[Talk]:
        """One `Talk` per recording, with a unique name and its sentence indices in order of start time."""
        indices_by_recording: dict[Span, list[int]] = {}
        for index, span in enumerate(self.spans):
            indices_by_recording.setdefault(span.whole_recording, []).append(index)
        stem_counts = Counter(Path(recording.path).stem for recording in indices_by_recording)
        talks = []
        for number, (recording, indices) in enumerate(indices_by_recording.items(), 1):
            stem = Path(recording.path).stem
            name = stem if stem_counts[stem] == 1 else f"{stem}-{number}"
            talks.append(Talk(name, recording, sorted(indices, key=lambda index: self.spans[index].start_s)))
        return talks

    @property
    def original_row_count(self) -> int:
        """The number of rows in the data, including the skipped ones."""
        return len(self.rows) + len(self.skipped_indices)

    def drop_skipped[T](self, items: list[T]) -> list[T]:
        """Remove the items of skipped rows, if `items` has one for each row of the original data."""
        if len(items) != self.original_row_count:
            return items
        return [item for index, item in enumerate(items) if index not in self.skipped_indices]

    def group_by_input(self, whole_talks: bool) -> list[list[int]]:
        """Return the sentence indices of each input that a system gets: a whole talk, or one sentence."""
        if whole_talks:
            return [talk.sentence_indices for talk in self.talks]
        return [[index] for index in range(len(self.rows))]

    def compute_remaining_talk_ms(self) -> list[float]:
        """Return the time from each sentence's start to the end of the last sentence of its talk."""
        remaining_ms = [0.0] * len(self.rows)
        for talk in self.talks:
            spans = {index: self.spans[index] for index in talk.sentence_indices}
            end_ms = max(
                1000 * span.start_s + 1000 * (span.duration_s or math.inf) for span in spans.values()
            )
            for index, span in spans.items():
                remaining_ms[index] = end_ms - 1000 * span.start_s
        return remaining_ms

    def get_audio_key(self, span: Span) -> tuple[str, int | None, float, float | None]:
        """Return a key for the audio of `span` that depends on the file's content and not on its path."""
        digest = self._recording_digests[span.whole_recording]
        return digest, span.channel, float(span.start_s), span.duration_s

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the languages, the texts and the audio."""
        digest = hashlib.sha256(f"{self.source} {self.output_lang}".encode())
        for row, reference in zip(self.rows, self.references, strict=True):
            audio_key = row.audio and self.get_audio_key(row.audio)
            digest.update(json.dumps([row.transcript, reference, audio_key]).encode())
        for references in self.extra_references:
            digest.update(json.dumps(references).encode())
        return digest.hexdigest()

    @cached_property
    def _recording_digests(self) -> dict[Span, str]:
        return {talk.recording: _hash_recording(talk.recording) for talk in self.talks}


def _hash_recording(recording: Span) -> str:
    """Return the SHA-256 of `recording`, or its file name if it is unreadable.

    Another toolkit's text can be scored without the audio, so a missing file is not an error.
    """
    try:
        if recording.packed:
            return hashlib.sha256(read_packed(recording.path, recording.packed)).hexdigest()
        check_regular_file(recording.path)
        return hash_file(Path(recording.path))
    except OSError, AudioError:
        return Path(recording.path).name
