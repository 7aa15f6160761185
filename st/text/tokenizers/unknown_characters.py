"""Restores letters that a vocabulary lacks. For example, T5 outputs <unk> for Ä, Ö, ï and œ."""

import re
import unicodedata

REPLACEMENT_CHARACTER = "\ufffd"

# For each language, what the unknown letter (_) is in each context. The first match wins.
_RULES = {
    "de": [(r"(?<!\w)_(?=ff|st[er]|ko|l(?!te)|rt|d[eil]|z|se|fen)", "Ö"), (r"(?<!\w)_(?=[a-z])", "Ä")],
    "fr": [
        (r"_(?=u[rvfdx]|il|u\b)", "œ"),
        (r"(?<=[aou])_(?=ls?\b|n\b)|(?<=gu)_(?!t)|(?<=cano)_", "ë"),
        (r"(?<=[aou])_", "ï"),
        (r"(?<!\w)_(?=a\b)", "Ç"),
        (r"(?<!\w)_(?=t[re])", "Ê"),
        (r"(?<!\w)_(?=g[eé])", "Â"),
        (r"(?<![\w'’])_(?= )", "À"),
    ],
    "ro": [(r"(?<!\w)_(?=[aă]r|[ie]n)", "Ț"), (r"(?<!\w)_(?=[a-z])", "Ș")],
}


def restore_unknown_letters(word: str, lang: str | None) -> str:
    """Replace each U+FFFD in `word` with the letter that its context in `lang` implies, or else remove it."""
    if REPLACEMENT_CHARACTER not in word:
        return word
    for context, letter in _RULES.get(lang or "", ()):
        word = re.sub(context.replace("_", REPLACEMENT_CHARACTER), letter, word)
    return word.replace(REPLACEMENT_CHARACTER, "")


def strip_accent(letter: str) -> str:
    return unicodedata.normalize("NFD", letter)[0]
