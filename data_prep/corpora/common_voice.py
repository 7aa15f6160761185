"""Common Voice: a corpus of transcribed clips, and the source speech of CoVoST 2 and CVSS."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from data_prep.corpora.corpus import Corpus, make_row, warn_once
from data_prep.corpora.utils.file_splits import find_file_split
from data_prep.corpora.utils.table_columns import parse_column
from data_prep.corpora.utils.tsv import read_first_row, read_records
from st.audio.spans import Span
from st.errors import DataError, Setting
from st.languages import parse_language_cached
from st.manifest import Row

CLIP_NAME = re.compile(r"common_voice_([A-Za-z-]+)_\d+\.mp3")

_REQUIRED_COLUMNS = ("client_id", "path", "sentence")
_SPLIT_TABLES = ("train.tsv", "dev.tsv", "test.tsv")
_REVIEW_TABLES = ("validated.tsv", "invalidated.tsv", "other.tsv")


def recognises(corpus: Corpus) -> bool:
    return bool(_find_tables(corpus))


def read(corpus: Corpus) -> Iterator[Row]:
    """Yield a row with a transcript for each clip."""
    for table in _find_tables(corpus):
        if table.name == "validated.tsv" and table != corpus.path:
            warn_once(f"{table.parent} has no train.tsv, dev.tsv or test.tsv, so validated.tsv is read.")
        split = find_file_split(table)
        clip_directory = None
        for record in read_records(table, _REQUIRED_COLUMNS):
            clip = record["path"]
            clip_match = CLIP_NAME.fullmatch(clip)
            tag = record.get("locale") or (clip_match[1] if clip_match else "")
            source = corpus.resolve_source(parse_language_cached(tag) if tag else None)
            clip_directory = clip_directory or find_clip_directory(corpus, table.parent, tag or source)
            yield make_row(
                source,
                {source: record["sentence"]},
                id=clip.removesuffix(".mp3"),
                split=split,
                speaker=record["client_id"],
                audio=Span(f"{clip_directory}/{clip}"),
            )


def find_release_directory(corpus: Corpus, table_directory: Path, tag: str) -> Path:
    """Return the directory with validated.tsv or clips/ for the language `tag`, or raise DataError.

    The search starts at `corpus.audio_root`, or else at `table_directory` and its two nearest parents.
    """
    roots = [corpus.audio_root] if corpus.audio_root else [table_directory, *table_directory.parents[:2]]
    for directory in (directory for root in roots for directory in (root / tag, root)):
        if (directory / "validated.tsv").is_file() or (directory / "clips").is_dir():
            return directory
    raise DataError(
        t"{corpus.path} needs Common Voice's {tag} clips: "
        t"give {Setting('audio_root')} the directory that holds clips/."
    )


def find_clip_directory(corpus: Corpus, table_directory: Path, tag: str) -> Path:
    """Return the release's clips/ for the language `tag`, or else the audio root or `table_directory`."""
    try:
        return find_release_directory(corpus, table_directory, tag) / "clips"
    except DataError:
        return corpus.audio_root or table_directory


def read_validated_clips(release_directory: Path) -> dict[str, tuple[str, str]]:
    """Return (sentence, speaker) for each clip name in the validated.tsv of `release_directory`."""
    records = read_records(release_directory / "validated.tsv", _REQUIRED_COLUMNS)
    return {record["path"]: (record["sentence"], sys.intern(record["client_id"])) for record in records}


def _find_tables(corpus: Corpus) -> list[Path]:
    """Return the split tables of each release, or its validated.tsv if it has none.

    validated.tsv repeats the splits, and the other review tables hold rejected or unreviewed clips.
    """
    if corpus.path.is_file():
        is_known = corpus.path.name in (*_SPLIT_TABLES, *_REVIEW_TABLES)
        return [corpus.path] if is_known and _is_release_table(corpus, corpus.path) else []
    tables = []
    for directory in (corpus.path, *corpus.find("*/")):
        names = [name for name in _SPLIT_TABLES if (directory / name).is_file()] or ["validated.tsv"]
        tables += [directory / name for name in names if _is_release_table(corpus, directory / name)]
        if tables and directory == corpus.path:
            break
    return tables


def _is_release_table(corpus: Corpus, file: Path) -> bool:
    """Return whether `file` is Common Voice's own, and not a user's table with the same columns.

    A user's table has neither votes nor review tables beside it, or it has an additional text column.
    """
    headings = set(read_first_row(file)) if file.is_file() else set()
    has_reviews = "up_votes" in headings or any(file.with_name(name).is_file() for name in _REVIEW_TABLES)
    if not (has_reviews and headings >= {*_REQUIRED_COLUMNS}):
        return False
    return not any(parse_column(corpus, heading).role in ("translation", "text") for heading in headings)
