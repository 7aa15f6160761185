"""Finds the parts of a sentence whose translation is fixed: glossary terms, addresses and numbers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import regex

from st.text.glossary.replacements import Edit, apply_edits
from st.text.words import UNSPACED_SCRIPTS

_SPACED_LETTER = rf"(?:(?!{UNSPACED_SCRIPTS})\w)"
_WORD_BOUNDARY = rf"(?!(?<={_SPACED_LETTER}){_SPACED_LETTER})"
_WORD = regex.compile(rf"{UNSPACED_SCRIPTS}|{_SPACED_LETTER}+|[+#&]")
_ADDRESS = regex.compile(
    r"(?<![\w.+-])(?:https?://|www\.|[\w.+-]{1,64}@(?=[\w-]+\.\w)|(?=[\w.-]{2,64}\.(?:com|org|net|edu|gov|io)\b))"
    r"[\w\-.~:/?#@!$&*+,;=%]*[\w/=]",
    regex.ASCII,
)
# A number with optional thousands separators and decimals, but not a date, a version or a time of day.
_NUMBER = regex.compile(
    r"(?<![\w:.,/-])(?:[0-9]{1,3}(?:([.,])[0-9]{3})(?:\1[0-9]{3})*(?:(?!\1)[.,][0-9]+)?|[0-9]+(?:[.,][0-9]+)?)"
    r"(?![\w:/-]|[.,][0-9]| ?(?:[ap]\.?m|Uhr|uur|h|o'clock)\b)"
)
_DIGIT_SEPARATOR = r"[.,'’\s]{1,2}"
_DECIMAL_POINT_LANGUAGES = "en zh yue ja ko th he hi bn ta te ur ms tl sw ga cy mt".split()
_MAX_NUMBER_LENGTH = 30  # characters
_MIN_SUBSTRING_LENGTH = 4  # letters; a shorter term is found inside other words by chance


@dataclass(frozen=True)
class Term:
    """The source characters from `start` to `end`, which must be translated as `translation`."""

    start: int
    end: int
    translation: str
    is_inflected: bool = False  # whether the source has a suffix, such as that of a plural

    def is_in(self, text: str) -> bool:
        """Return whether `text` contains the translation."""
        return bool(self.find_matches(text))

    def find_matches(self, text: str) -> list[tuple[int, int]]:
        """Return the character ranges of the translation in `text`, also with a suffix or in a compound."""
        pattern, is_short = regex.escape(self.translation), len(self.translation) < _MIN_SUBSTRING_LENGTH
        pattern = f"{_WORD_BOUNDARY}{pattern}{_WORD_BOUNDARY}" if is_short else pattern
        flags = 0 if is_short and self.translation.isupper() else regex.IGNORECASE
        return [match.span() for match in regex.finditer(pattern, text, flags)]


class VerbatimTerm(Term):
    """An address or a number, which is fixed without a glossary."""


class NumberTerm(VerbatimTerm):
    """A number, which may be formatted differently as long as its value is the same."""

    def find_matches(self, text: str) -> list[tuple[int, int]]:
        """Return the character ranges of the number in `text`, with any decimal and thousands separators."""
        first, *groups = regex.split("[.,]", self.translation)
        if not groups and len(first) > 3 and first[0] != "0":
            first, *groups = f"{int(first):,}".split(",")
        rest = "".join(f"(?:{_DIGIT_SEPARATOR}){'?' if len(group) == 3 else ''}{group}" for group in groups)
        zeros = "0*" if groups and len(groups[-1]) != 3 else ""  # after decimals
        pattern = rf"(?<![0-9][.,]?){first}{rest}{zeros}(?![0-9]|[.,][0-9]*[1-9])"
        return [match.span() for match in regex.finditer(pattern, text)]


def find_words(text: str) -> list[regex.Match[str]]:
    """Return a match for each word of `text`, without punctuation.

    In a script without spaces, each character is a word.
    """
    return list(_WORD.finditer(text))


def contains_phrase(text: str, phrase: str, ignore_case: bool = False) -> bool:
    """Return whether `text` contains the words of `phrase` as consecutive whole words."""
    padded_text, padded_phrase = (
        f" {' '.join(match[0] for match in find_words(words))} " for words in (text, phrase)
    )
    return padded_phrase.casefold() in padded_text.casefold() if ignore_case else padded_phrase in padded_text


def find_verbatim_terms(text: str, source: str, target: str) -> list[Term]:
    """Return the URLs, email addresses and exact numbers in `text`, with the separators of `target`.

    Numbers that a translation from `source` might round or spell out are excluded.
    """
    terms: list[Term] = [
        VerbatimTerm(match.start(), match.end(), match[0]) for match in _ADDRESS.finditer(text)
    ]
    has_same_separators = (source in _DECIMAL_POINT_LANGUAGES) == (target in _DECIMAL_POINT_LANGUAGES)
    for match in _NUMBER.finditer(text):
        digits = regex.sub("[.,]", "", match[0]).strip("0")
        if (
            1 < len(digits) <= len(match[0]) < _MAX_NUMBER_LENGTH
            and digits not in ("11", "12")
            and not match[0].endswith("000")
        ):
            translation = match[0] if has_same_separators else match[0].translate(str.maketrans(".,", ",."))
            terms.append(NumberTerm(match.start(), match.end(), translation))
    return remove_overlaps(terms)


def remove_overlaps(terms: Iterable[Term]) -> list[Term]:
    """Sort `terms` by position, and drop each one that overlaps an earlier or a longer one."""
    disjoint_terms: list[Term] = []
    for term in sorted(terms, key=lambda term: (term.start, -term.end)):
        if not disjoint_terms or term.start >= disjoint_terms[-1].end:
            disjoint_terms.append(term)
    return disjoint_terms


def substitute_terms(text: str, terms: Sequence[Term]) -> str:
    """Return the source `text` with each of `terms`, except numbers, replaced by its translation.

    A translation model usually copies text that is already in its target language.
    """
    return apply_edits(
        text,
        [Edit(term.start, term.end, term.translation) for term in terms if not isinstance(term, NumberTerm)],
    )


def contains_any_name(text: str, names: list[str]) -> bool:
    """Return whether `text` has one of `names`. Case matters only for a name that has a capital letter."""
    return any(contains_phrase(text, name, ignore_case=name.islower()) for name in names)
