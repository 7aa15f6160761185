"""Reads the rows of a corpus in the requested languages."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from data_prep.corpora.corpus import Corpus, DropCallback, warn_once
from data_prep.corpora.registry import detect_layout, load_layout
from data_prep.utils.paths import make_absolute
from st.errors import DataError, LanguageError, Setting
from st.languages import parse_language
from st.manifest import Row


def read_corpus(
    path: Path,
    source: str | None = None,
    targets: Sequence[str] = (),
    *,
    layout: str | None = None,
    audio_root: Path | None = None,
    register_command: Callable[[str], str] | None = None,
    on_dropped: DropCallback | None = None,
) -> Iterator[Row]:
    """Yield the rows of the corpus at `path`. Raises DataError if it is unreadable or has no rows.

    `source` and `targets` select among the corpus's languages, or name them where it does not. `layout` is
    a name in `LAYOUTS`, and is detected by default. The other parameters are described in `Corpus`.
    """
    dropped_count = 0

    def report_dropped(row: Row, reason: str, detail: str) -> None:
        nonlocal dropped_count
        dropped_count += 1
        if on_dropped:
            on_dropped(row, reason, detail)

    corpus = Corpus(
        make_absolute(path),
        parse_language(source) if source else None,
        tuple(dict.fromkeys(map(parse_language, targets))),
        audio_root and make_absolute(audio_root),
        register_command,
        report_dropped if on_dropped else None,
    )
    row_count = skipped_count = 0
    try:
        corpus.path.stat()  # reports a missing path as such, not as an unknown layout
        reader = detect_layout(corpus) if layout is None else load_layout(layout)
        for row in reader.read(corpus):
            if corpus.is_requested(row.source, row.targets):
                row_count += 1
                yield _select_targets(row, corpus.targets)
            else:
                skipped_count += 1
    except OSError as error:
        raise DataError(
            f"Cannot read {error.filename or path} ({error.strerror}): check the path."
        ) from error
    except LanguageError as error:
        raise DataError(t"{path}: {error}") from None
    is_empty = not (row_count or dropped_count)
    if is_empty and (source or targets):
        pair = f"from {corpus.source or 'any language'} into {', '.join(corpus.targets) or 'any language'}"
        raise DataError(
            t"{path} has no rows {pair}: check the path, {Setting('source')} and {Setting('targets')}."
        )
    if is_empty:
        raise DataError(f"{path} has no rows: check the path.")
    if skipped_count:
        warn_once(f"Rows of {path} in other languages are skipped: {skipped_count:,}.")


def _select_targets(row: Row, targets: Sequence[str]) -> Row:
    """Return `row` with only its source language and `targets`. An empty `targets` keeps every language."""
    if not targets or row.targets.issubset(targets):
        return row
    return replace(
        row,
        translations={lang: text for lang, text in row.translations.items() if lang in targets},
        target_speech={lang: span for lang, span in row.target_speech.items() if lang in targets},
        units={lang: units for lang, units in row.units.items() if lang in (row.source, *targets)},
    )
