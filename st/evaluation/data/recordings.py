"""Reads and validates the audio of a test set."""

from collections.abc import Container, Iterator
from contextlib import closing, suppress

from st.audio.samples import Clip
from st.audio.spans import Span, read_spans
from st.errors import AudioError, DataError
from st.evaluation.data.test_set import TestSet
from st.manifest import Row


def read_input_audio(
    test_set: TestSet, whole_talks: bool, input_indices: Container[int]
) -> Iterator[tuple[int, Span | Clip]]:
    """Yield the index and the audio of each input in `input_indices`.

    An input that is a whole recording stays a `Span`. The others become clips, decoding each talk only once.
    """
    for talk_index, talk in enumerate(test_set.talks):
        if whole_talks:
            if talk_index in input_indices:
                yield talk_index, talk.recording
            continue
        indices = [index for index in talk.sentence_indices if index in input_indices]
        if [test_set.spans[index] for index in talk.sentence_indices] == [talk.recording]:
            yield from ((index, talk.recording) for index in indices)
            continue
        spans = [test_set.spans[index] for index in indices]
        for index, samples in zip(indices, read_spans(spans), strict=True):
            if isinstance(samples, AudioError):
                raise _make_row_error(test_set.rows[index], samples)
            yield index, Clip(samples)


def check_recordings(test_set: TestSet) -> None:
    """Raise `DataError` for a missing or truncated recording, which would otherwise abort a long run."""
    for talk in test_set.talks:
        last_index = talk.sentence_indices[-1]
        last_span = test_set.spans[last_index]
        try:
            end_s = last_span.start_s + (last_span.duration_s or 0)
            may_be_truncated = _read_declared_duration_s(talk.recording) < end_s
            if may_be_truncated and isinstance(samples := next(read_spans([last_span])), AudioError):
                raise samples
        except AudioError as error:
            raise _make_row_error(test_set.rows[last_index], error) from None


def compute_reference_coverage(test_set: TestSet) -> float:
    """Return the fraction of the readable recordings' duration that the sentences cover."""
    covered_s = total_s = 0.0
    for talk in test_set.talks:
        with suppress(AudioError):
            duration_s = _read_declared_duration_s(talk.recording)
            total_s += duration_s
            covered_s += sum(
                test_set.spans[index].duration_s or duration_s for index in talk.sentence_indices
            )
    return covered_s / total_s if total_s else 1


def _read_declared_duration_s(whole_recording: Span) -> float:
    """Return the duration that the file's header states, without decoding it."""
    with closing(whole_recording.open_recording()) as recording:
        return recording.duration_s


def _make_row_error(row: Row, error: AudioError) -> DataError:
    return DataError(t"Row {row.id}: {error} Preparing the corpus drops such rows.")
