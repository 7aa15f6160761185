"""CoVoST 2: covost_v2.SRC_TGT.tsv with Common Voice's validated.tsv, or the split tables made from them."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from data_prep.corpora.common_voice import find_clip_directory, find_release_directory, read_validated_clips
from data_prep.corpora.corpus import Corpus, make_row, warn_once
from data_prep.corpora.utils.tsv import read_first_row, read_records
from st.audio.spans import Span
from st.languages import parse_language, parse_language_cached
from st.manifest import Row

_TABLE_NAME = re.compile(r"covost_v2\.([A-Za-z-]+)_([A-Za-z-]+)(?:\.(train|dev|test))?\.tsv")
_SPLIT_COLUMNS = ("path", "translation")


class _Table(NamedTuple):
    path: Path
    source_tag: str
    target_tag: str
    split: str | None  # None for the table of all splits


def recognises(corpus: Corpus) -> bool:
    return bool(_find_tables(corpus))


def read(corpus: Corpus) -> Iterator[Row]:
    """Yield a row for each clip of the requested language pairs."""
    for table in _find_tables(corpus):
        if corpus.is_requested(parse_language(table.source_tag), [parse_language(table.target_tag)]):
            read_table = _read_split_table if table.split else _join_validated_clips
            yield from read_table(corpus, table)


def _find_tables(corpus: Corpus) -> list[_Table]:
    """Return each language pair's full table, or its split tables if the full one cannot be joined.

    The split tables repeat the rows of the full table, so a pair never uses both.
    """
    matches = {
        file: _TABLE_NAME.fullmatch(file.name) for file in corpus.find("covost_v2.*.tsv", "*/covost_v2.*.tsv")
    }
    tables = [_Table(file, match[1], match[2], match[3]) for file, match in matches.items() if match]
    selected = []
    for pair in dict.fromkeys((table.source_tag, table.target_tag) for table in tables):
        pair_tables = [table for table in tables if (table.source_tag, table.target_tag) == pair]
        full_tables = [table for table in pair_tables if not table.split]
        split_tables = [
            table
            for table in pair_tables
            if table.split and {*_SPLIT_COLUMNS} <= {*read_first_row(table.path)}
        ]
        selected += (
            full_tables
            if full_tables and (not split_tables or _has_validated_table(corpus, full_tables[0]))
            else split_tables
        )
    return selected


def _has_validated_table(corpus: Corpus, table: _Table) -> bool:
    clip_directory = find_clip_directory(corpus, table.path.parent, table.source_tag)
    return (clip_directory.parent / "validated.tsv").is_file()


def _join_validated_clips(corpus: Corpus, table: _Table) -> Iterator[Row]:
    """Yield the rows of `table` whose clips are in validated.tsv, and report the others as dropped.

    The official script does the same inner join, so published scores cover only those clips.
    """
    release_directory = find_release_directory(corpus, table.path.parent, table.source_tag)
    validated, clip_directory = read_validated_clips(release_directory), release_directory / "clips"
    missing_count = 0
    for record in read_records(table.path, ("path", "translation", "split")):
        sentence, speaker = validated.get(record["path"], ("", ""))
        row = _parse_record(table, record | {"sentence": sentence, "client_id": speaker}, clip_directory)
        if record["path"] in validated:
            yield row
        else:
            missing_count += 1
            if corpus.on_dropped:
                corpus.on_dropped(
                    row, "not-validated", f"{record['path']} is not in {release_directory}/validated.tsv."
                )
    if missing_count:
        warn_once(
            f"{missing_count:,} rows of {table.path} are dropped because validated.tsv lacks their clips. "
            "CoVoST 2 is based on Common Voice 4."
        )


def _read_split_table(corpus: Corpus, table: _Table) -> Iterator[Row]:
    clip_directory = find_clip_directory(corpus, table.path.parent, table.source_tag)
    for record in read_records(table.path, _SPLIT_COLUMNS):
        yield _parse_record(table, record, clip_directory)


def _parse_record(table: _Table, record: dict[str, str], clip_directory: Path) -> Row:
    source, split = parse_language_cached(table.source_tag), table.split or record["split"]
    return make_row(
        source,
        {source: record.get("sentence", ""), parse_language_cached(table.target_tag): record["translation"]},
        id=record["path"].removesuffix(".mp3"),
        split="train" if split == "train_covost" else split,
        speaker=record.get("client_id", ""),
        audio=Span(f"{clip_directory}/{record['path']}"),
    )
