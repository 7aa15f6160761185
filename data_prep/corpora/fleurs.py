"""FLEURS: a directory per language, with SPLIT.tsv and audio/SPLIT/. Sentence ids are shared by all."""

from collections.abc import Iterator
from pathlib import Path

from data_prep.corpora.corpus import Corpus, make_row, warn_once
from data_prep.corpora.utils.tsv import read_cells, read_first_row
from st.audio.spans import Span
from st.languages import parse_language_tag
from st.manifest import Row, is_training_split


def recognises(corpus: Corpus) -> bool:
    return bool(_find_tables(corpus))


def read(corpus: Corpus) -> Iterator[Row]:
    """Yield a row for each recording, with translations from the directories of the other languages."""
    tables = _find_tables(corpus)
    targets = corpus.targets or {_parse_table_language(table) for table in tables}
    for table in tables:
        source = corpus.resolve_source(_parse_table_language(table))
        if corpus.source in (None, source):
            parallel_tables = {
                _parse_table_language(file): file for file in sorted(table.parents[1].glob(f"*/{table.name}"))
            }
            translations = {
                lang: _read_sentences(file)
                for lang, file in parallel_tables.items()
                if lang and lang in targets
            }
            yield from _read_table(table, source, translations)


def _read_table(table: Path, source: str, translations: dict[str, dict[str, str]]) -> Iterator[Row]:
    """Yield the rows of `table`. `translations` is keyed by language, then by sentence id."""
    split = table.stem
    for sentence_id, file_name, transcript, *_ in read_cells(table, 3):
        texts = {lang: sentences.get(sentence_id, "") for lang, sentences in translations.items()}
        if not is_training_split(split) and not all(texts.values()):  # the filters handle training rows
            warn_once(
                f"Some sentences of {table} are missing in another language, so cannot be scored in it."
            )
            texts = {lang: text for lang, text in texts.items() if text}
        yield make_row(
            source,
            texts | {source: _unquote(transcript)},
            id=f"{sentence_id}_{Path(file_name).stem}",  # several speakers read each sentence
            split=split,
            audio=Span(f"{table.parent}/audio/{split}/{file_name}"),
        )


def _find_tables(corpus: Corpus) -> list[Path]:
    files = corpus.find("*.tsv", "*/*.tsv", "data/*/*.tsv")
    return [file for file in files if file.stem in ("train", "dev", "test") and _has_fleurs_columns(file)]


def _has_fleurs_columns(file: Path) -> bool:
    cells = read_first_row(file)
    return len(cells) > 2 and cells[0].isdigit() and cells[1].endswith(".wav")


def _parse_table_language(table: Path) -> str | None:
    """Return the language in the name of the directory of `table`, such as de_de."""
    tag = table.parent.name
    return parse_language_tag(tag) if "_" in tag or len(tag) == 2 else None


def _read_sentences(table: Path) -> dict[str, str]:
    """Return the text of each sentence id in `table`."""
    return {sentence_id: _unquote(text) for sentence_id, _, text, *_ in read_cells(table, 3)}


def _unquote(text: str) -> str:
    """Undo CSV quoting of `text`, which is recognizable by its doubled quotation marks."""
    return text[1:-1].replace('""', '"') if text[:1] == text[-1:] == '"' and '""' in text[1:-1] else text
