"""Converts text to a target's script, and Chinese and Japanese punctuation to full width."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import cyrtranslit
import regex

from st.events import Word
from st.languages import get_base_language, get_script
from st.text.glossary.entries import ANY_LANGUAGE, NO_GLOSSARY, Glossary
from st.text.glossary.terms import find_verbatim_terms

_HAN_LOOKAHEAD = 3  # characters; OpenCC picks among a character's forms by the phrase that it is in
_HAN_RUN = regex.compile(r"\p{Han}+")

_FULL_WIDTH = {",": "，", ";": "；", ":": "：", "?": "？", "!": "！", ".": "。", "(": "（", ")": "）"}
_FULL_WIDTH_BY_LANGUAGE = {"zh": _FULL_WIDTH, "yue": _FULL_WIDTH, "ja": _FULL_WIDTH | {",": "、"}}
_CJK = r"[\p{Han}\p{Hiragana}\p{Katakana}ー々、。《》「」『』【】]"
_CJK_CHARACTER = regex.compile(_CJK)
_AFTER_CJK = regex.compile(rf"(?<={_CJK}[”’\"')]{{0,3}})")
_BEFORE_CJK = regex.compile(rf"[“‘(]{{0,3}}{_CJK}")
_MARKS = regex.compile(r" ?([?!]+|\.+|[,;:()]) ?")
_URL_QUERY = regex.compile(r"\?[A-Za-z0-9_]+=")
_ASCII_WORD = regex.compile(r"[A-Za-z0-9]")
_UNDECIDED_MARKS = " ,;:?!.()“‘"  # at the end of a text, where what follows decides their form

_SENTENCE = regex.compile(r".+?(?:[.!?] |$)", regex.DOTALL)
_ALPHANUMERIC_RUN = regex.compile(r"\w+")
_CYRILLIC_LETTER = regex.compile(r"\p{Cyrillic}")
_SERBIAN_LATIN_WORD = regex.compile(r"(?i)[a-pr-vzčćđšž]+")
_ROMAN_NUMERAL = regex.compile(r"[IV]{2,}")


class Orthography:
    """The spelling rules of one target, such as `zh-TW`, `sr-Latn` or `ja`."""

    def __init__(self, target: str, glossary: Glossary = NO_GLOSSARY) -> None:
        self._language, self._script = get_base_language(target), get_script(target)
        self._glossary = glossary
        self._marks = _FULL_WIDTH_BY_LANGUAGE.get(self._language)
        self._opencc_config = _get_opencc_config(target)

    @property
    def is_identity(self) -> bool:
        return not (self._script or self._marks)

    def convert_text(self, text: str) -> str:
        return text if self.is_identity else "".join(self.convert_characters(text))

    def convert_words(self, words: Sequence[Word], prefix: Sequence[str] = ()) -> list[Word]:
        """Return `words` converted, with the same times.

        `prefix` is the output that is already committed for their first characters, one string per character.
        """
        pieces = [*prefix, *self.convert_characters("".join(word.text for word in words))[len(prefix) :]]
        converted, start = [], 0
        for word in words:
            if text := "".join(pieces[start : start + len(word.text)]):
                converted.append(replace(word, text=text))
            start += len(word.text)
        return converted

    def convert_characters(self, text: str) -> list[str]:
        """Return one string for each character of `text`. Their concatenation is the converted text."""
        pieces = list(text)
        if self._opencc_config:
            _convert_han(text, pieces, _load_opencc(self._opencc_config))
        elif self._script == "Latn":
            _convert_to_latin(text, pieces)
        elif self._script == "Cyrl":
            _convert_to_cyrillic(text, pieces, self._glossary)
        if self._marks:
            _widen_punctuation(text, pieces, self._marks)
        return pieces

    def count_stable_characters(self, text: str) -> int:
        """Return the length of the prefix of `text` whose conversion does not depend on later text."""
        if not self._marks:
            return len(text)
        length = len(text.rstrip(_UNDECIDED_MARKS))
        if self._opencc_config and length == len(text):
            tail = regex.search(rf"\p{{Han}}{{0,{_HAN_LOOKAHEAD}}}$", text[-_HAN_LOOKAHEAD:])
            length -= len(tail[0]) if tail else 0
        return length


def _get_opencc_config(target: str) -> str | None:
    """Return a configuration that changes characters only, and no vocabulary."""
    if get_script(target) == "Hant":
        is_hong_kong = target.startswith("yue") or target.endswith(("-HK", "-MO"))
        return "s2hk" if is_hong_kong else "s2tw"
    return "t2s" if get_script(target) == "Hans" else None


@cache
def _load_opencc(config: str) -> Callable[[str], str]:
    from opencc import OpenCC

    return OpenCC(config).convert


def _convert_han(text: str, pieces: list[str], convert: Callable[[str], str]) -> None:
    """Set the `pieces` of the Han characters of `text` to their forms under `convert`."""
    for run in _HAN_RUN.finditer(text):
        converted = convert(run[0])
        pieces[run.start() : run.end()] = converted if len(converted) == len(run[0]) else map(convert, run[0])


def _convert_to_latin(text: str, pieces: list[str]) -> None:
    """Transliterate the Cyrillic words of `text` to Serbian Latin, in `pieces`."""
    for word in _ALPHANUMERIC_RUN.finditer(text):
        if _CYRILLIC_LETTER.search(word[0]):
            latin = cyrtranslit.to_latin(word[0], "sr")
            _replace_word(pieces, word, latin.upper() if word[0].isupper() else latin)


def _convert_to_cyrillic(text: str, pieces: list[str], glossary: Glossary) -> None:
    """Transliterate the Serbian Latin words of `text` to Cyrillic, in `pieces`.

    Addresses, names in `glossary`, foreign spellings and Latin words in a Cyrillic sentence are unchanged.
    """
    kept_terms = [
        *find_verbatim_terms(text, "sr", "sr"),
        *glossary.find_terms(text, ANY_LANGUAGE, ANY_LANGUAGE),
    ]
    kept_indices = {index for term in kept_terms for index in range(term.start, term.end)}
    for sentence in _SENTENCE.finditer(text):
        if _CYRILLIC_LETTER.search(sentence[0]):
            continue
        for word in _ALPHANUMERIC_RUN.finditer(text, sentence.start(), sentence.end()):
            is_serbian = _SERBIAN_LATIN_WORD.fullmatch(word[0]) and not _ROMAN_NUMERAL.fullmatch(word[0])
            if is_serbian and word.start() not in kept_indices:
                is_upper = word[0].isupper()  # the library does not know the digraphs LJ, NJ and DŽ
                cyrillic = cyrtranslit.to_cyrillic(word[0].lower() if is_upper else word[0], "sr")
                _replace_word(pieces, word, cyrillic.upper() if is_upper else cyrillic)


def _replace_word(pieces: list[str], word: regex.Match[str], replacement: str) -> None:
    """Put `replacement` in the piece of the first character of `word`, and empty its other pieces."""
    pieces[word.start() : word.end()] = [replacement, *[""] * (len(word[0]) - 1)]


def _widen_punctuation(text: str, pieces: list[str], full_width: dict[str, str]) -> None:
    """Convert the marks that adjoin Chinese or Japanese text, and drop the spaces around them."""
    open_parentheses: list[bool] = []  # whether each was converted
    for match in _MARKS.finditer(text):
        marks, (start, end) = match[1], match.span(1)
        follows_cjk = bool(_AFTER_CJK.match(text, match.start()))
        adjoins_cjk = follows_cjk or bool(_BEFORE_CJK.match(text, match.end()))
        if marks == "(":
            open_parentheses.append(is_wide := adjoins_cjk)
        elif marks == ")":
            is_wide = open_parentheses.pop() if open_parentheses else follows_cjk
        elif marks[0] == ".":  # not in an ellipsis, an abbreviation or a file name
            is_wide = follows_cjk and len(marks) == 1 and not _ASCII_WORD.match(text, end)
        else:
            ends_cjk_text = match.end() == len(text) and bool(_CJK_CHARACTER.search(text))
            is_wide = (adjoins_cjk or ends_cjk_text) and not _URL_QUERY.match(text, start)
        if is_wide:
            pieces[match.start() : match.end()] = [full_width.get(character, "") for character in match[0]]
