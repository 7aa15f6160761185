"""Finds the language that a column heading names, such as `de`, `Englisch` or `German translation`."""

import re
from collections import defaultdict
from functools import cache
from itertools import islice
from typing import NamedTuple
from unicodedata import normalize

import regex
from language_data.names import code_to_names

from st.languages import COMMON_LANGUAGES, find_exact_language
from st.text.tables.rows import MAX_TITLE_ROWS, SEPARATORS, remove_invisible_characters

MAX_HEADING_LENGTH = 60

TERM_WORDS = frozenset(
    """term terms word words phrase phrases name names source begriff begriffe benennung terminus wort terme
    termes mot término términos palabra termo termine woord termin термин""".split()
)
TRANSLATION_WORDS = frozenset(
    """translation translations target equivalent übersetzung ziel zielsprache traduction cible traducción
    destino tradução traduzione vertaling tłumaczenie překlad översättning oversættelse перевод""".split()
)
# Words that can accompany a language in the heading of a text column.
_TEXT_WORDS = (
    TERM_WORDS
    | TRANSLATION_WORDS
    | frozenset(
        """text sentence original translated version language transcript transcription in into simplified
        traditional american british brazilian european sprache quellsprache ausgangssprache auf
        texte langue texto origen idioma testo lingua taal""".split()
    )
)
# Words that mark a column of metadata, with or without a language.
METADATA_WORDS = frozenset(
    """note notes comment comments remark remarks definition definitions description context example
    examples usage status category domain subject owner author date reviewer gender pronunciation id nr
    number notiz notizen anmerkung anmerkungen bemerkung bemerkungen kommentar hinweis beschreibung kontext
    beispiel remarque remarques commentaire commentaires définition contexte exemple nota notas comentario
    comentarios definición contexto ejemplo opmerking opmerkingen""".split()
)

_KNOWN_WORDS = _TEXT_WORDS | METADATA_WORDS
_LOCALES = "ar cs da de el es fi fr he hu it ja ko nb nl pl pt ro ru sv tr uk zh".split()
_HEADER_BYTES = 20_000
_MIN_STEM_LENGTH, _MAX_SUFFIX_LENGTH = 6, 2
_WORD = regex.compile(r"(?i:\b[a-z]{2}[-_](?:[a-z]{2}|han[st]|latn|cyrl)\b)|[\p{L}\p{M}]+")


class Heading(NamedTuple):
    languages: frozenset[str]
    other_words: frozenset[str]  # casefolded

    @property
    def text_language(self) -> str | None:
        """The language of the column's text, if the heading states one and nothing else."""
        is_text = len(self.languages) == 1 and self.other_words <= _TEXT_WORDS
        return min(self.languages) if is_text else None


def parse_heading(cell: str) -> Heading:
    """Split `cell` into the languages that it names and its other words."""
    if not 1 < len(cell) <= MAX_HEADING_LENGTH:
        return Heading(frozenset(), frozenset())
    cell = normalize("NFC", cell).strip(" :*")
    name, _, qualifier = cell.partition("(")
    is_metadata = not METADATA_WORDS.isdisjoint(_WORD.findall(qualifier.casefold()))
    if not is_metadata and (lang := _find_language(cell) or _find_language(name.strip())):
        return Heading(frozenset([lang]), frozenset())
    words = _WORD.findall(cell)
    languages = {word: lang for word in words if _may_be_language(word) and (lang := _find_language(word))}
    if any(len(word) > 2 for word in languages):  # `en` in "Terme en français" is not a code
        words = [word for word in words if len(word) > 2 or word.casefold() in METADATA_WORDS]
    return Heading(
        frozenset(languages[word] for word in words if word in languages),
        frozenset(word.casefold() for word in words if word not in languages),
    )


def find_header_languages(sample: bytes) -> set[str]:
    """Return the languages in the header row of a table whose encoding is not known yet."""
    lines = remove_invisible_characters(sample[:_HEADER_BYTES].decode("latin-1")).splitlines()
    for line in islice(filter(str.strip, lines), MAX_TITLE_ROWS):
        cells = [cell.strip('" ') for cell in re.split(f"[{SEPARATORS}]", line) if cell.strip()]
        languages = {lang for cell in cells if (lang := parse_heading(cell).text_language)}
        if languages and len(cells) > 1:
            return languages
    return set()


def _may_be_language(word: str) -> bool:
    """Return whether `word` could name a language. `Is` and `No` cannot, as a code has uniform case."""
    return word.casefold() not in _KNOWN_WORDS and not (len(word) == 2 and word.istitle())


def _find_language(word: str) -> str | None:
    """Return the code for a tag, a name in one of `_LOCALES`, or an inflected name such as `deutsche`."""
    if lang := find_exact_language(word):
        return lang
    names, key = _get_localized_names(), word.casefold()
    stems = (key[:-length] for length in range(1, _MAX_SUFFIX_LENGTH + 1))
    inflected = (names.get(stem) for stem in stems if len(stem) >= _MIN_STEM_LENGTH)
    return names.get(key) or next(filter(None, inflected), None)


@cache
def _get_localized_names() -> dict[str, str]:
    """Map casefolded language names to codes, without the names that two languages share."""
    codes_by_name = defaultdict(set)
    for code in COMMON_LANGUAGES:
        names = code_to_names(code)
        for name in filter(None, map(names.get, _LOCALES)):
            codes_by_name[name.casefold()].add(code)
    return {name: codes.pop() for name, codes in codes_by_name.items() if len(codes) == 1}
