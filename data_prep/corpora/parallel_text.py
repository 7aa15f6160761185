"""Text without speech: NAME.LANG for each language, with the same sentence on the same line."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from data_prep.corpora.corpus import Corpus, make_row
from data_prep.corpora.file_names import find_language_pair
from data_prep.corpora.utils.file_splits import find_file_split
from st.errors import DataError
from st.manifest import Row
from st.text.lines import count_lines, read_numbered_lines

_OPTIONAL_EXTENSIONS = re.compile(r"(\.txt)?(\.gz)?$", re.IGNORECASE)


def recognises(corpus: Corpus) -> bool:
    return bool(_find_parallel_files(corpus))


def read(corpus: Corpus) -> Iterator[Row]:
    """Yield a row for each line that has text in any requested language."""
    for name, files in _find_parallel_files(corpus).items():
        source = corpus.resolve_source(corpus.source or find_language_pair(name)[0], candidates=files)
        if source not in files or not corpus.is_requested(source, files):
            continue
        files = {lang: file for lang, file in files.items() if lang in (source, *(corpus.targets or files))}
        _check_line_counts(list(files.values()))
        split = find_file_split(files[source])
        for lines in zip(*map(read_numbered_lines, files.values()), strict=False):
            texts = {lang: line for lang, (_, line) in zip(files, lines, strict=True)}
            if any(map(str.strip, texts.values())):
                line_number = lines[0][0]
                yield make_row(source, texts, id=f"{name or 'line'}_{line_number}", split=split)


def _find_parallel_files(corpus: Corpus) -> dict[str, dict[str, Path]]:
    """Return the files by NAME, then by language. If the corpus is one file, return only its own group."""
    groups: dict[str, dict[str, Path]] = defaultdict(dict)
    for file in sorted(corpus.path.parent.iterdir()) if corpus.path.is_file() else corpus.find("*"):
        name, _, tag = _OPTIONAL_EXTENSIONS.sub("", file.name).rpartition(".")
        if (lang := corpus.find_language(tag)) and file.is_file():
            groups[name][lang] = file
    return {
        name: files
        for name, files in groups.items()
        if len(files) > 1 and (corpus.path.is_dir() or corpus.path in files.values())
    }


def _check_line_counts(files: list[Path]) -> None:
    """Raise DataError unless `files` have equal line counts, with or without their trailing blank lines."""
    counts = list(map(count_lines, files))
    expected_total, expected_trimmed = counts[0]
    for file, (total_count, trimmed_count) in zip(files, counts, strict=True):
        if total_count != expected_total and trimmed_count != expected_trimmed:
            raise DataError(
                f"{file} has {trimmed_count} lines and {files[0]} has {expected_trimmed}: "
                "give one line for each sentence, in the same order."
            )
