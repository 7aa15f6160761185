"""fairseq's speech-to-text tables. `audio` is a file or ZIP:OFFSET:SIZE, and holds audio or features."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from data_prep.corpora.corpus import Corpus, make_row
from data_prep.corpora.file_names import find_asr_language, find_language_pair, resolve_toolkit_split
from data_prep.corpora.utils.tsv import read_first_row, read_records
from st.audio.spans import Span, read_packed
from st.errors import AudioError, DataError
from st.languages import parse_language_cached
from st.manifest import MAX_FRAMES, Features, Row

_FEATURE_KIND = "fairseq-fbank"
_REQUIRED_COLUMNS = ("id", "audio", "n_frames", "tgt_text")
_ZIP_MEMBER = re.compile(r"(.+\.zip):(\d{1,18}):(\d{1,18})")
_TASK_SUFFIX = re.compile(r"_(st|asr)(?![a-z]).*")
_NPY_MAGIC = b"\x93NUMPY"


def recognises(corpus: Corpus) -> bool:
    return bool(_find_tables(corpus))


def read(corpus: Corpus) -> Iterator[Row]:
    """Yield the rows of each table. An ASR table that matches an ST table only supplies its transcripts."""
    tables = _find_tables(corpus)
    asr_tables = {table: _find_asr_table(table) for table in tables}
    for table in tables:
        if table not in asr_tables.values():
            yield from _read_table(corpus, table, asr_tables[table])


def _read_table(corpus: Corpus, table: Path, asr_table: Path | None) -> Iterator[Row]:
    """Yield the rows of `table`, with any missing transcripts from `asr_table`."""
    asr_records = read_records(asr_table, _REQUIRED_COLUMNS) if asr_table else ()
    transcripts = {record["id"]: record["tgt_text"] for record in asr_records}
    table_source, table_target = find_language_pair(table.stem, table.parent.name)
    table_source = find_asr_language(table.stem) or table_source
    split = resolve_toolkit_split(_TASK_SUFFIX.sub("", table.stem), is_given_directly=table == corpus.path)
    for record in read_records(table, _REQUIRED_COLUMNS):
        source = target = corpus.resolve_source(_parse_language_cell(record, "src_lang") or table_source)
        if "_asr" not in table.stem:
            target = corpus.resolve_target(_parse_language_cell(record, "tgt_lang") or table_target)
        member = _ZIP_MEMBER.fullmatch(record["audio"])
        path = corpus.resolve_audio_path(member[1] if member else record["audio"], table.parent, Path.cwd())
        span = Span(path, packed=member and (int(member[2]), int(member[3])))
        has_features = path.endswith(".npy") or _is_packed_array(span)
        yield make_row(
            source,
            {source: record.get("src_text") or transcripts.get(record["id"], ""), target: record["tgt_text"]},
            id=record["id"],
            split=split,
            speaker=record.get("speaker", ""),
            audio=None if has_features else span,
            features=_build_features(span, record, table) if has_features else None,
        )


def _parse_language_cell(record: dict[str, str], heading: str) -> str | None:
    return parse_language_cached(record[heading]) if record.get(heading) else None


def _find_tables(corpus: Corpus) -> list[Path]:
    files = corpus.find("*.tsv", "*/*.tsv")
    return [file for file in files if {*_REQUIRED_COLUMNS} <= {*read_first_row(file)}]


def _find_asr_table(table: Path) -> Path | None:
    """Return the SPLIT_asr.tsv with the transcripts of the `table` SPLIT_st.tsv, if there is one."""
    candidates = sorted(table.parent.glob(f"{_TASK_SUFFIX.sub('', table.stem)}_asr*.tsv"))
    if source := find_language_pair(table.stem)[0]:
        candidates = [file for file in candidates if find_asr_language(file.stem) in (None, source)]
    return candidates[0] if candidates and "_asr" not in table.stem else None


def _is_packed_array(span: Span) -> bool:
    """Return whether `span` is a member of an archive that holds a NumPy array."""
    if span.packed:
        with suppress(AudioError):  # the audio checks report it
            return read_packed(span.path, (span.packed[0], len(_NPY_MAGIC))) == _NPY_MAGIC
    return False


def _build_features(span: Span, record: dict[str, str], table: Path) -> Features:
    """Return a reference to the array at `span`. Raises DataError if `record` has an invalid n_frames."""
    if not (record["n_frames"].isdecimal() and float(record["n_frames"]) <= MAX_FRAMES):
        raise DataError(f"{table}: give {record['id']} a whole number of n_frames.")
    file = Path(span.path)
    byte_range = span.packed or (0, file.stat().st_size if file.exists() else 0)
    return Features(span.path, byte_range, int(float(record["n_frames"])), _FEATURE_KIND)
