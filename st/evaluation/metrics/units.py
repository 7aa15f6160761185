"""The units in which lag and length are counted: words, or characters where a script has no spaces."""

import re
from functools import cache
from unicodedata import normalize

import langcodes
import regex

_UNSPACED_SCRIPTS = ("Hans", "Hant", "Jpan", "Thai", "Laoo", "Khmr", "Mymr", "Tibt")
_WORD, _CHARACTER = re.compile(r"\s*\S+"), re.compile(r"\s*\S")
_APOSTROPHE, _PUNCTUATION = regex.compile("['’]"), regex.compile(r"[\p{P}\p{S}]")


@cache
def is_unspaced(lang: str) -> bool:
    """Return whether the script of `lang` has no spaces between words."""
    return langcodes.Language.get(lang).maximize().script in _UNSPACED_SCRIPTS


def split_units(text: str, lang: str) -> list[str]:
    """Split `text` into words, or characters if `lang` is unspaced. Each unit keeps its leading space."""
    return (_CHARACTER if is_unspaced(lang) else _WORD).findall(text.rstrip())


def normalize_text(text: str) -> str:
    """Return `text` in lowercase NFC, without punctuation or symbols."""
    return " ".join(_PUNCTUATION.sub(" ", _APOSTROPHE.sub("", normalize("NFC", text.lower()))).split())
