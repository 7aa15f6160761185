"""Decodes every span once, to verify it, measure its duration and cache its features."""

import io
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from data_prep.utils.output_directory import OutputDirectory
from data_prep.utils.paths import compute_file_id, get_file_signature
from data_prep.utils.task_runner import TaskRunner
from st.audio.features import LOG_MEL_KIND, compute_log_mel
from st.audio.samples import NO_SAMPLES, SAMPLE_RATE, Samples
from st.audio.spans import Span, read_spans
from st.errors import AudioError
from st.manifest import Features
from st.utils.atomic_write import write_atomically
from st.utils.stage_cache import ExpectedFile, StageCache

_BOUNDARY_MODULUS = 64  # one recording in this many ends a batch
_MAX_BATCH_SPANS = 128  # exceeded only to keep the spans of a recording together

type _FeatureLocation = tuple[int, int, int]  # offset and size in bytes within the shard, frame count
type _StoredResult = tuple[str, float, int, _FeatureLocation | None]  # the fields of `AudioCheckResult`


class AudioCheckResult(NamedTuple):
    error: str  # empty if the span was decoded
    duration_s: float
    fingerprint: int  # a checksum of the samples, which is 0 for silence
    features: Features | None


class _BatchRecord(BaseModel, serialize_by_alias=True):
    """The stage record of one batch. The aliases are its stored keys."""

    results: list[_StoredResult] = Field(alias="sounds")
    shard_size_bytes: int = Field(alias="bytes")


class _Batch(NamedTuple):
    """The spans that one task decodes."""

    key: str
    spans_by_recording: list[list[Span]]
    feature_spans: set[Span]  # those whose features are written to the shard
    shard_path: Path | None

    def list_outputs(self, record: _BatchRecord) -> list[ExpectedFile]:
        return [ExpectedFile(self.shard_path, record.shard_size_bytes)] if self.shard_path else []


class AudioChecker:
    """Collects all spans before it decodes any, because those of a recording may be anywhere in a corpus."""

    def __init__(self, output: OutputDirectory, runner: TaskRunner) -> None:
        self._output, self._runner = output, runner
        runner.start_workers(_warm_up_worker)
        self._spans_by_recording: dict[Span, list[Span]] = defaultdict(list)
        self._feature_spans: set[Span] = set()

    def add_span(self, span: Span, needs_features: bool) -> None:
        is_whole_recording = span.duration_s is None and not span.start_s
        self._spans_by_recording[span if is_whole_recording else span.whole_recording].append(span)
        if needs_features:
            self._feature_spans.add(span)

    def check_spans(self) -> dict[Span, AudioCheckResult]:
        """Return the result of each added span. Batches that an earlier run finished are not decoded."""
        batches = list(map(self._create_batch, self._group_recordings()))
        self._spans_by_recording.clear()
        cache = self._output.get_stage_cache(_BatchRecord)
        records = {
            batch.key: record for batch in batches if (record := cache.get(batch.key, batch.list_outputs))
        }
        pending = {batch.key: (batch, cache) for batch in batches if batch.key not in records}
        records |= zip(
            pending, self._runner.run_tasks("Checking audio", _check_batch, [*pending.values()]), strict=True
        )
        results: dict[Span, AudioCheckResult] = {}
        for batch in batches:
            results |= _unpack_results(batch, records.pop(batch.key))
        return results

    def _group_recordings(self) -> Iterator[list[list[Span]]]:
        """Yield the spans of each batch, by recording.

        A hash of the recording's name sets the boundaries, so a new clip invalidates only its own batch.
        """
        group: list[list[Span]] = []
        span_count = 0
        for recording, spans in self._spans_by_recording.items():
            group.append(sorted(dict.fromkeys(spans), key=lambda span: span.start_s))
            span_count += len(group[-1])
            if (
                span_count >= _MAX_BATCH_SPANS
                or not zlib.crc32(ascii(recording).encode()) % _BOUNDARY_MODULUS
            ):
                yield group
                group, span_count = [], 0
        if group:
            yield group

    def _create_batch(self, spans_by_recording: list[list[Span]]) -> _Batch:
        """Return the batch of `spans_by_recording`, and claim its record and its feature shard."""
        feature_spans = {span for spans in spans_by_recording for span in spans} & self._feature_spans
        inputs = [
            (get_file_signature(spans[0].path), [(span, span in feature_spans) for span in spans])
            for spans in spans_by_recording
        ]
        key = compute_file_id(inputs)
        self._output.claim_cache_entry(key)
        shard_path = self._output.claim_file(f"features/{key}.bin") if feature_spans else None
        return _Batch(key, spans_by_recording, feature_spans, shard_path)


def _warm_up_worker() -> None:
    compute_log_mel(NO_SAMPLES)


def _check_batch(batch: _Batch, cache: StageCache[_BatchRecord]) -> _BatchRecord:
    """Decode the spans of `batch` and write its feature shard. Store its record in `cache`, and return it."""
    results: list[_StoredResult] = []
    with write_atomically(batch.shard_path) if batch.shard_path else nullcontext(io.BytesIO()) as shard:
        for spans in batch.spans_by_recording:
            for span, samples in zip(spans, read_spans(spans), strict=True):
                if isinstance(samples, AudioError):
                    results.append((str(samples), 0.0, 0, None))
                else:
                    location = _append_features(samples, shard) if span in batch.feature_spans else None
                    results.append(("", len(samples) / SAMPLE_RATE, _compute_fingerprint(samples), location))
        record = _BatchRecord(sounds=results, bytes=shard.tell())
    cache.put(batch.key, record)
    return record


def _unpack_results(batch: _Batch, record: _BatchRecord) -> Iterator[tuple[Span, AudioCheckResult]]:
    """Yield each span of `batch` with its result from `record`."""
    spans = (span for spans in batch.spans_by_recording for span in spans)
    for span, (error, duration_s, fingerprint, location) in zip(spans, record.results, strict=True):
        features = location and Features(str(batch.shard_path), location[:2], location[2], LOG_MEL_KIND)
        yield span, AudioCheckResult(error, duration_s, fingerprint, features)


def _append_features(samples: Samples, shard: BinaryIO) -> _FeatureLocation:
    """Append the float16 log-mel spectrogram of `samples` to `shard`, and return its location."""
    features = Features.append_to_file(compute_log_mel(samples).astype(np.float16), shard, "")
    return *features.packed, features.frames


def _compute_fingerprint(samples: Samples) -> int:
    """Return the length and the CRC-32 of `samples` as one number, or 0 if all samples are zero."""
    return len(samples) << 32 | zlib.crc32(samples.tobytes()) if samples.any() else 0
