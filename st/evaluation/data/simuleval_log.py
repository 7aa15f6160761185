"""Reads and writes SimulEval's instances.log, which OmniSTEval also accepts."""

import json
import logging
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from statistics import fmean
from typing import Annotated, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from st.errors import DataError, Setting, describe_validation_error
from st.evaluation.data.run import Run
from st.evaluation.data.test_set import Talk, TestSet
from st.evaluation.metrics.output import SystemOutput
from st.evaluation.metrics.units import is_unspaced, normalize_text, split_units
from st.text.lines import read_numbered_lines

_MAX_MEAN_SENTENCE_MS = 60_000  # a log with longer inputs is taken to hold whole talks
_END_TOKEN = "</s>"

_TimeMs = Annotated[float, Field(ge=-1e15, le=1e15)]  # bounded so that no sum overflows

log = logging.getLogger(__name__)


def _get_first_item(value: object) -> object:
    """Return the first item if `value` is a list. SimulEval lists the audio's properties after its path."""
    return value[0] if isinstance(value, list) and value else value


class _LogEntry(BaseModel):
    """One line of the log. The field names are its keys, except `line_number`."""

    model_config = ConfigDict(allow_inf_nan=False)

    line_number: int = 0
    index: int | None = None
    source: Annotated[str, BeforeValidator(_get_first_item)] = ""
    source_length: _TimeMs | None = None
    prediction: str
    reference: str | None = None
    delays: list[_TimeMs] | None = None
    elapsed: list[_TimeMs] | None = None
    wall_clock: bool = False  # set by st: `elapsed` is the time at which a viewer would see each word

    @model_validator(mode="after")
    def _remove_end_token(self) -> Self:
        if self.prediction.endswith(_END_TOKEN):
            self.prediction = self.prediction.removesuffix(_END_TOKEN).rstrip()
            word_count = len(self.prediction.split())
            self.delays, self.elapsed = (
                times[:-1] if times and len(times) == word_count + 1 else times
                for times in (self.delays, self.elapsed)
            )
        return self


def format_log(run: Run, test_set: TestSet) -> str:
    """Return the content of instances.log for the live `run`."""
    talk_names = {index: talk.name for talk in test_set.talks for index in talk.sentence_indices}
    inputs, lines = test_set.group_by_input(run.whole_talks), []
    for input_index, (output, sentence_indices) in enumerate(zip(run.outputs, inputs, strict=True)):
        entry = {
            "index": input_index,
            "prediction": ("" if is_unspaced(test_set.target) else " ").join(output.text.split()),
            "delays": output.delays_ms,
            "elapsed": output.elapsed_ms,
            "prediction_length": len(output.delays_ms or ()),
            "reference": " ".join(test_set.references[index] for index in sentence_indices),
            "source": [f"{talk_names[sentence_indices[0]]}.wav"],
            "source_length": output.duration_ms,
            "wall_clock": True,
        }
        lines.append(json.dumps(entry) + "\n")
    return "".join(lines)


def is_simuleval_log(path: Path) -> bool:
    """Return whether the first non-blank line of `path` starts a JSON object."""
    return next((line for _, line in read_numbered_lines(path) if line.strip()), "").lstrip().startswith('{"')


def read_log_references(path: Path) -> list[str]:
    """Return the references in the log. Raises `DataError` if it lacks one, or holds whole talks."""
    entries = _read_entries(path) if path.is_file() and is_simuleval_log(path) else []
    if not entries or not all(entry.reference for entry in entries):
        raise DataError(t"{path} has no references: give a manifest, or {Setting('references')}.")
    if fmean(entry.source_length or 0 for entry in entries) > _MAX_MEAN_SENTENCE_MS:
        raise DataError(
            t"{path} is of whole talks: "
            t"give a manifest, or {Setting('references')} and {Setting('segments')}."
        )
    return [entry.reference or "" for entry in entries]


def read_log(
    path: Path, test_set: TestSet, whole_talks: bool, keep_elapsed: bool
) -> tuple[list[SystemOutput], bool]:
    """Return the log's outputs in the order of `test_set`, and whether they are for whole talks.

    The entry count decides that, and `whole_talks` only if there are as many talks as sentences. Unless
    `keep_elapsed` is set, cumulative compute times in a log of whole talks are corrected.
    """
    entries, talks = test_set.drop_skipped(_read_entries(path)), test_set.talks
    for entry in entries:
        _check_time_counts(path, entry, test_set.target)
    whole_talks = len(entries) != len(test_set.rows) or (whole_talks and len(entries) == len(talks))
    if whole_talks and len(entries) != len(talks):
        expected = f"{len(test_set.rows)} sentences" + (f" in {len(talks)} talks" if talks else "")
        raise DataError(
            t"{path} has {len(entries)} entries for {expected}: give one for each sentence, "
            t"or one for each talk with a manifest or {Setting('segments')}."
        )
    if whole_talks:
        entries = _order_by_talk(path, entries, talks)
    elif _is_shuffled(entries, test_set.references):
        raise DataError(
            f"{path} has the same references in another order: put the test set in the log's order."
        )
    if any(entry.elapsed for entry in entries) and not any(any(entry.elapsed or ()) for entry in entries):
        log.info("%s counts its delays in words of text, so it gets no lag.", path)
        return [SystemOutput(entry.prediction) for entry in entries], whole_talks
    if whole_talks and not keep_elapsed and all(map(_has_cumulative_compute_time, entries)):
        log.info(
            "%s adds up compute time, which is corrected as in OmniSTEval (or give %s).",
            path,
            Setting("keep_elapsed"),
        )
        entries = [entry.model_copy(update={"elapsed": _correct_elapsed_times(entry)}) for entry in entries]
    outputs = [
        SystemOutput(entry.prediction, entry.source_length, entry.delays, entry.elapsed) for entry in entries
    ]
    return outputs, whole_talks


def _read_entries(path: Path) -> list[_LogEntry]:
    """Parse the log. The entries are sorted by their `index` if all have one."""
    entries = []
    for number, line in read_numbered_lines(path):
        try:
            if line.strip():
                entries.append(_LogEntry.model_validate_json(line).model_copy(update={"line_number": number}))
        except ValidationError as error:
            is_field_error = error.errors()[0]["loc"]
            reason = (
                describe_validation_error(error, ()) if is_field_error else "it is not a whole JSON object."
            )
            raise DataError(t"{path}, line {number}: {reason}") from None
    indices = [entry.index for entry in entries if entry.index is not None]
    if len(set(indices)) < len(indices):
        raise DataError(f"{path} has an index twice: give one entry for each sentence or talk.")
    return sorted(entries, key=lambda entry: entry.index or 0) if len(indices) == len(entries) else entries


def _check_time_counts(path: Path, entry: _LogEntry, lang: str) -> None:
    """Raise `DataError` unless `entry` has one time for each unit of its prediction."""
    count, unit = len(split_units(entry.prediction, lang)), "characters" if is_unspaced(lang) else "words"
    for name, times in (("delays", entry.delays), ("elapsed times", entry.elapsed)):
        if times is not None and len(times) != count:
            raise DataError(
                f"{path}, line {entry.line_number}: it has {len(times)} {name} for {count} {unit}."
            )


def _order_by_talk(path: Path, entries: Sequence[_LogEntry], talks: Sequence[Talk]) -> list[_LogEntry]:
    """Return the entry for each of `talks`, matched by the stem of its source file."""
    entries_by_name = {Path(entry.source.replace("\\", "/")).stem: entry for entry in entries}
    if missing := next((talk.name for talk in talks if talk.name not in entries_by_name), None):
        raise DataError(f"{path} has no entry whose source is the recording {missing}.")
    return [entries_by_name[talk.name] for talk in talks]


def _is_shuffled(entries: Sequence[_LogEntry], references: Sequence[str]) -> bool:
    """Return whether `entries` hold mostly the same `references`, but in another order.

    References that merely differ are accepted: a log may have placeholders, or another edition.
    """
    logged = [normalize_text(entry.reference or "") for entry in entries]
    expected = list(map(normalize_text, references))
    shared_count = (Counter(logged) & Counter(expected)).total()
    in_position_count = sum(map(str.__eq__, logged, expected, strict=False))
    return shared_count > len(expected) / 2 and in_position_count < 0.9 * shared_count


def _has_cumulative_compute_time(entry: _LogEntry) -> bool:
    """Return whether elapsed minus delay never decreases in `entry`.

    SimulEval adds all the compute time so far to each delay, as if the speaker had waited for the system.
    """
    if entry.wall_clock or entry.delays is None or entry.elapsed is None:
        return False
    compute_ms = [elapsed - delay for elapsed, delay in zip(entry.elapsed, entry.delays, strict=True)]
    return all(before <= after + 1e-3 for before, after in pairwise(compute_ms))


def _correct_elapsed_times(entry: _LogEntry) -> list[float]:
    """Return elapsed times in which each word includes only the compute time since the previous word."""
    delays: Sequence[float] = entry.delays or []
    steps = (after - before for before, after in pairwise([0, *(entry.elapsed or [])]))
    return list(accumulate((step + delay for step, delay in zip(steps, [0, *delays], strict=False)), max))
