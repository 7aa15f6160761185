"""Loads a test set from manifests, corpora, reference files or a SimulEval log."""

import logging
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from importlib.metadata import entry_points
from itertools import zip_longest
from pathlib import Path
from unicodedata import normalize

from st.audio.spans import Span
from st.errors import DataError, Setting
from st.evaluation.data.simuleval_log import read_log_references
from st.evaluation.data.test_set import UNKNOWN_SOURCE, TestSet
from st.languages import format_languages
from st.manifest import Row, is_training_split, read_manifest
from st.text.lines import count_lines, read_sentences
from st.text.segment_list import read_segment_list

_TEST_SPLITS = ("test", "tst-COMMON")

log = logging.getLogger(__name__)


def load_test_set(
    paths: Sequence[Path],
    source: str | None,
    target: str | None,
    split: str | None,
    layout: str | None = None,
) -> TestSet:
    """Load the rows of the manifests or corpora at `paths` that have a reference in `target`.

    `source`, `target` and `split` may be None if the data has only one. Raises `DataError` otherwise.
    `layout` names the corpus layout, which is detected by default.
    """
    data_name = " and ".join(map(str, paths))
    rows = [row for path in dict.fromkeys(paths) for row in _read_split(path, source, target, split, layout)]
    sources = {row.source for row in rows if not target or row.get_text(target)}
    source = _select_value("source", source, sources, data_name)
    rows = [row for row in rows if row.source == source]
    targets = {lang for row in rows for lang, text in row.translations.items() if text}
    target = target or _select_value("target", None, targets or {source}, data_name)
    scored_rows = [row for row in rows if row.get_text(target)]
    if skipped := frozenset(index for index, row in enumerate(rows) if not row.get_text(target)):
        first_id = rows[min(skipped)].id
        log.info("Rows with no %s text are skipped: %d, such as %s.", target, len(skipped), first_id)
    if len({row.audio is None for row in scored_rows}) > 1:
        raise DataError(f"Only some rows of {data_name} have audio: score speech and text separately.")
    return TestSet([_normalize_unicode(row) for row in scored_rows], target, skipped)


def load_reference_files(
    references: Path,
    segments: Path | None,
    source: str | None,
    target: str,
    extra_references: Sequence[Path] = (),
) -> TestSet:
    """Load a test set from a file with one reference per line. No system can be run on it.

    `segments` gives the times of the sentences. Each of `extra_references` is another reference set.
    """
    paths = [references, *extra_references]
    if segments:
        spans = [Span(each.recording, each.start_s, each.duration_s) for each in read_segment_list(segments)]
        count, count_label = len(spans), f"segments in {segments}"
    else:
        count, longest_path = max((count_lines(path)[1], path) for path in paths)
        spans, count_label = [], f"sentences in {longest_path}"
    first, *others = (
        _build_test_set(path, read_sentences(path, count, count_label), spans, source, target)
        for path in paths
    )
    return replace(first, extra_references=[other.references for other in others])


def load_log_references(path: Path, source: str | None, target: str) -> TestSet:
    """Load a test set from the references in the SimulEval log at `path`."""
    return _build_test_set(path, read_log_references(path), [], source, target)


def _build_test_set(
    path: Path, references: Sequence[str], spans: Sequence[Span], source: str | None, target: str
) -> TestSet:
    """Return a test set with a row for each of `references`. `path` is their file, for error messages."""
    if not any(references):
        raise DataError(f"{path} has no text: give a reference on each line.")
    rows = []
    for number, (text, span) in enumerate(zip_longest(references, spans), 1):
        row = Row(id=f"Line {number}", source=source or UNKNOWN_SOURCE, audio=span)
        rows.append(
            replace(row, transcript=text) if source == target else replace(row, translations={target: text})
        )
    return TestSet(list(map(_normalize_unicode, rows)), target)


def _read_split(
    path: Path, source: str | None, target: str | None, split: str | None, layout: str | None
) -> list[Row]:
    """Return the rows of `split`, or by default those of the test split or the only split.

    A large corpus is mostly training rows, so those are kept in memory only if there are no others.
    """
    rows_by_split: dict[str, list[Row]] = {}
    for row in _read_rows(path, source, target, layout):
        split_rows = rows_by_split.setdefault(row.split, [])
        if row.split == split or not (split or is_training_split(row.split)):
            split_rows.append(row)
    if not rows_by_split:
        raise DataError(f"{path} has no rows.")
    default_split = next((name for name in _TEST_SPLITS if name in rows_by_split), None)
    selected_split = _select_value("split", split or default_split, rows_by_split, str(path))
    return rows_by_split[selected_split] or list(_read_rows(path, source, target, layout))


def _read_rows(path: Path, source: str | None, target: str | None, layout: str | None) -> Iterator[Row]:
    """Read a manifest, or else a corpus through the reader that data_prep registers."""
    if path.suffix.lower() == ".jsonl" and not layout:
        return read_manifest(path)
    (reader,) = entry_points(group="st.readers", name="corpus")
    return reader.load()(path, source, [target] if target else [], layout=layout)


def _select_value(setting: str, requested: str | None, available: Collection[str], data_name: str) -> str:
    """Return the `requested` value of `setting`, or else the only `available` one. Raises `DataError`."""
    if not available:
        raise DataError(t"{data_name} has no text in that language: check {Setting('target')}.")
    if requested and requested not in available:
        raise DataError(
            t"{data_name} has nothing to score for {Setting(setting, requested)}: "
            t"choose from {format_languages(available)}."
        )
    if not requested and len(available) > 1:
        raise DataError(
            t"{data_name} has several {setting}s: "
            t"give {Setting(setting)} one of {format_languages(available)}."
        )
    return requested or next(iter(available))


def _normalize_unicode(row: Row) -> Row:
    """Return `row` with its texts in NFC, so that composed and decomposed accents score the same."""
    translations = {lang: normalize("NFC", text) for lang, text in row.translations.items()}
    return replace(row, transcript=normalize("NFC", row.transcript), translations=translations)
