"""Removes and restores case and punctuation, which the output of many recognizers lacks."""

from difflib import SequenceMatcher
from unicodedata import normalize

import regex

from st.text.words import split_text

# An apostrophe or a hyphen inside a word is spelling, and so is a mark between digits.
_PUNCTUATION = regex.compile(r"(?!(?<=\w)['\-]\w|(?<=\d)[.,:]\d)\p{P}")


def strip_case_and_punctuation(text: str) -> str:
    """Return `text` in lower case and NFC, without punctuation, and with single spaces."""
    return " ".join(_PUNCTUATION.sub(" ", normalize("NFC", text.lower().replace("’", "'"))).split())


def copy_case_and_punctuation(text: str, reference: str) -> str:
    """Return `text` with the case and punctuation that its words have in `reference`.

    No word is added or removed.
    """
    words, reference_words = (
        split_text(text.strip(), add_leading_space=True),
        split_text(reference.strip(), add_leading_space=True),
    )
    stripped, stripped_reference = (
        list(map(strip_case_and_punctuation, sequence)) for sequence in (words, reference_words)
    )
    matcher = SequenceMatcher(None, stripped, stripped_reference, autojunk=False)
    for start, reference_start, count in matcher.get_matching_blocks():
        words[start : start + count] = reference_words[reference_start : reference_start + count]
    return "".join(words)
