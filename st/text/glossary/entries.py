"""The glossary: names to recognize, terms to leave untranslated, and fixed translations."""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import regex
from rapidfuzz import fuzz, process

from st.text.glossary.terms import Term, contains_phrase, find_verbatim_terms, find_words, remove_overlaps

ANY_LANGUAGE = ""  # the column of terms that apply to every source language

_SUFFIXES = {"de": "s n e en es er ern", "fr": "s x", "nl": "s en"}
_DEFAULT_SUFFIXES, _MIN_STEM_LENGTH = "s es", 4
_PHONETIC_RULES = [
    ("ph", "f"),
    ("c(?=[eiy])|z|sch|sh", "s"),
    ("[cq]", "k"),
    ("w", "v"),
    ("[yj]", "i"),
    (r"[h\W]", ""),
]
_MIN_SIMILARITY, _MIN_PHONETIC_KEY_LENGTH = 65, 3
_MAX_SIMILAR_TERMS, _MAX_NGRAM_WORDS = 8, 4

GlossaryRow = Mapping[str, str]  # one term, by language


class _Entry(NamedTuple):
    source_term: str
    translation: str
    is_untranslated: bool


class Glossary:
    """Terms and their translations, as `rows` that map a language to a term.

    The term of a row with one cell is left untranslated in every language. If rows conflict, the first one
    applies.
    """

    def __init__(self, rows: Iterable[GlossaryRow] = ()) -> None:
        self.rows = tuple(rows)
        self._entries: dict[tuple[str, str], tuple[dict[tuple[str, ...], _Entry], int]] = {}
        self._prefixes: dict[tuple[str, str], set[tuple[str, ...]]] = {}
        self._terms_by_phonetic_key: dict[str, dict[str, str]] = {}

    def __bool__(self) -> bool:
        return bool(self.rows)

    def __add__(self, other: Glossary) -> Glossary:
        return Glossary(self.rows + other.rows) if self and other else self or other

    def find_terms(self, text: str, source: str, target: str) -> list[Term]:
        """Return the non-overlapping `source` terms in `text`, with their `target` translations."""
        if not self:
            return []
        (entries, max_word_count), words, terms = self._get_index(source, target), find_words(text), []
        keys = [word[0].casefold() for word in words]
        for last, word in enumerate(words):
            for first in range(max(0, last + 1 - max_word_count), last + 1):
                for stem in _generate_stems(keys[last], source):
                    entry, start = entries.get((*keys[first:last], stem)), words[first].start()
                    if entry and _has_matching_case(entry, text[start : word.end()]):
                        span = _extend_over_punctuation(text, start, word.end(), entry.source_term)
                        terms.append(
                            Term(*span, entry.translation, stem != keys[last] and not entry.is_untranslated)
                        )
        return remove_overlaps(terms)

    def find_incomplete_term(self, text: str, source: str, target: str) -> int:
        """Return the index from which `text` ends in the first words of a longer term, or else its length."""
        if not self:
            return len(text)
        (entries, max_word_count), pair = self._get_index(source, target), (source, target)
        if pair not in self._prefixes:
            self._prefixes[pair] = {key[:count] for key in entries for count in range(1, len(key))}
        words = find_words(text)[-max_word_count:]
        keys = tuple(word[0].casefold() for word in words)
        starts = (word.start() for index, word in enumerate(words) if keys[index:] in self._prefixes[pair])
        return next(starts, len(text))

    def find_required_terms(self, text: str, source: str, target: str) -> list[Term]:
        """Return what a translation of `text` must contain: glossary terms, addresses and exact numbers."""
        return remove_overlaps(
            [*self.find_terms(text, source, target), *find_verbatim_terms(text, source, target)]
        )

    def find_term_missing_in_pivot(self, pivot: str, source: str, target: str) -> str | None:
        """Return a term from `source` to `target` that has no entry in the language `pivot`, if there is one.

        A translation through `pivot` could not enforce such a term.
        """
        rows = (row for row in self.rows if source in row and target in row)
        return next((row[source] for row in rows if not _get_source_term(row, pivot)), None)

    def find_similar_sounding_terms(self, text: str, lang: str) -> list[str]:
        """Return the terms that are absent from the transcript `text` but sound like a part of it.

        These are candidates for misrecognized terms in `lang`. The most similar one comes first.
        """
        if lang not in self._terms_by_phonetic_key:
            source_terms = filter(None, (_get_source_term(row, lang) for row in self.rows))
            self._terms_by_phonetic_key[lang] = {
                key: term
                for term in source_terms
                if len(key := _compute_phonetic_key(term)) >= _MIN_PHONETIC_KEY_LENGTH
            }
        terms = self._terms_by_phonetic_key[lang]
        words = [_compute_phonetic_key(word[0]) for word in find_words(text)]
        if not (terms and words):
            return []
        ends = range(1, len(words) + 1)
        ngrams = [
            "".join(words[max(0, end - 1 - extra_count) : end])
            for end in ends
            for extra_count in range(_MAX_NGRAM_WORDS)
        ]
        similarities = process.cdist(
            list(terms), ngrams, scorer=fuzz.ratio, score_cutoff=_MIN_SIMILARITY
        ).max(1)
        names = list(terms.values())
        similar_names = [
            names[index]
            for index in (-similarities).argsort(kind="stable")[:_MAX_SIMILAR_TERMS]
            if similarities[index]
        ]
        return [
            name for name in similar_names if not contains_phrase(text, name, ignore_case=name[1:].islower())
        ]

    def _get_index(self, source: str, target: str) -> tuple[dict[tuple[str, ...], _Entry], int]:
        """Return the entries for a language pair by their casefolded words, and the most words in any key."""
        if (source, target) not in self._entries:
            entries = {}
            for row in reversed(self.rows):
                source_term = _get_source_term(row, source)
                if source_term and (translation := source_term if len(row) == 1 else row.get(target)):
                    key = tuple(word[0].casefold() for word in find_words(source_term))
                    entries[key] = _Entry(source_term, translation, len(row) == 1)
            self._entries[source, target] = entries, max(map(len, entries), default=0)
        return self._entries[source, target]


NO_GLOSSARY = Glossary()


def _get_source_term(row: GlossaryRow, lang: str) -> str | None:
    """Return the term of `row` as it occurs in speech in `lang`, or None if it has none."""
    return next(iter(row.values())) if len(row) == 1 else row.get(lang) or row.get(ANY_LANGUAGE)


def _generate_stems(word: str, lang: str) -> Iterator[str]:
    """Yield `word`, and then each stem that remains without an inflectional suffix of `lang`."""
    yield word
    for suffix in _SUFFIXES.get(lang, _DEFAULT_SUFFIXES).split():
        if word.endswith(suffix) and len(word) - len(suffix) >= _MIN_STEM_LENGTH:
            yield word.removesuffix(suffix)


def _has_matching_case(entry: _Entry, occurrence: str) -> bool:
    """Return whether the case of `occurrence` fits `entry`: "it" is not IT, and "apple" is not Apple."""
    if entry.source_term.isupper() and len(entry.source_term) <= _MIN_STEM_LENGTH:
        return occurrence.isupper()
    return not (entry.is_untranslated and entry.source_term.istitle() and occurrence.islower())


def _extend_over_punctuation(text: str, start: int, end: int, source_term: str) -> tuple[int, int]:
    """Extend the range from `start` to `end` of `text` over punctuation of `source_term`, as in .NET."""
    words = find_words(source_term)
    before, after = source_term[: words[0].start()], source_term[words[-1].end() :]
    if text.endswith(before, 0, start):
        start -= len(before)
    return start, end + len(after) if text.startswith(after, end) else end


def _compute_phonetic_key(text: str) -> str:
    """Return a key that is similar for spellings that sound like `text`."""
    text = regex.sub(r"(?<=\p{Latin})\p{M}+", "", unicodedata.normalize("NFD", text.casefold()))
    for pattern, replacement in _PHONETIC_RULES:
        text = regex.sub(pattern, replacement, text)
    return regex.sub(r"(.)\1+", r"\1", text)
