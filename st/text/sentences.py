"""Finds sentence boundaries in a sequence of words.

The rules are hand-written because live text needs a decision from two adjacent words, in any language,
whereas sentence splitting libraries take a whole text.
"""

from collections.abc import Sequence

import regex

from st.languages import get_base_language

_TERMINATOR = regex.compile(r"(\p{Sentence_Terminal}|…)[\p{Pe}\p{Pf}\p{Pi}\"']*$")
# Titles and other abbreviations that always precede a word of the same sentence.
_NON_FINAL = regex.compile(
    r"\W*(Mrs?|Ms|Dr|Prof|Mt|Sra?|Mme|Rev|Capt|Sens?|Reps?|Gov|Lt|Col|Sgt|vs|bzw|ca|z)\."
)
# Initials (but for the English "I") and abbreviations that may also be the last word of a sentence.
_ABBREVIATION = regex.compile(r"\W*((?!I)\p{Lu}|(\p{L}{1,2}\.)+\p{L}|St|Jr)\.")
_BEFORE_NUMBER = regex.compile(
    r"\W*(Jan|Feb|Mar|Apr|Aug|Sept?|O[ck]t|Nov|De[cz]|No|Nr|Art|Fig|Vol|approx|pp?)\."
)
_ORDINAL = regex.compile(r"\W*\d{1,2}\.")
_DOTTED_ORDINAL_LANGUAGES = "bs cs da de et fi hr hu is lv no pl sk sl sr tr".split()


def may_end_sentence(word: str) -> bool:
    """Return whether `word` ends in a sentence terminator, which may also be an abbreviation's period."""
    word = word.strip()
    return bool(_TERMINATOR.search(word)) and not _NON_FINAL.fullmatch(word)


def is_sentence_end(word: str, following: str, lang: str) -> bool:
    """Return whether `word` ends a sentence in `lang`, given the `following` word."""
    word, next_character = word.strip(), following.strip()[:1]
    if not may_end_sentence(word) or next_character.islower() or next_character in ("»", "”"):
        return False
    return not (
        _ABBREVIATION.fullmatch(word)
        or (next_character.isdigit() and _BEFORE_NUMBER.fullmatch(word))
        or (get_base_language(lang) in _DOTTED_ORDINAL_LANGUAGES and _ORDINAL.fullmatch(word))
    )


def find_sentence_ends(words: Sequence[str], lang: str) -> list[int]:
    """Return the index after each sentence in `words` that another word follows."""
    return [end for end in range(1, len(words)) if is_sentence_end(words[end - 1], words[end], lang)]


def find_possible_ends(words: Sequence[str]) -> list[int]:
    """Return the index after each word but the last that may end a sentence, abbreviations included."""
    return [end for end in range(1, len(words)) if may_end_sentence(words[end - 1])]
