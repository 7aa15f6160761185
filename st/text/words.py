"""Groups tokens into words, in scripts with and without spaces."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import regex

from st.text.tokenizers.unknown_characters import REPLACEMENT_CHARACTER
from st.text.tokenizers.vocabulary import Vocabulary

UNSPACED_SCRIPTS = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー]"
_UNSPACED = regex.compile(UNSPACED_SCRIPTS)
_ATTACHED = regex.compile(r"[\p{M}\p{Lm}\p{Pe}\p{Pf}\p{Po}]")  # marks, and punctuation that follows a word
_SPACE = regex.compile(r"[\s\p{Cc}]+")


@dataclass(frozen=True, slots=True)
class TokenSpan:
    """The text of tokens[start:end]."""

    text: str
    start: int
    end: int


def split_words(vocabulary: Vocabulary, tokens: Sequence[int]) -> list[TokenSpan]:
    """Decode `tokens` to words, each with its leading space.

    Appending tokens only ever appends to the concatenated text of the words.
    """
    words: list[TokenSpan] = []
    for piece in _decode_complete_characters(vocabulary, tokens):
        if not words:
            words.append(TokenSpan(_add_leading_space(piece.text), 0, piece.end))
        elif _starts_word(words[-1].text, piece.text):
            words.append(piece)
        else:
            words[-1] = TokenSpan(words[-1].text + piece.text, words[-1].start, piece.end)
    return [TokenSpan(vocabulary.restore_spelling(word.text), word.start, word.end) for word in words]


def decode_text(vocabulary: Vocabulary, tokens: Sequence[int]) -> str:
    """Return the text of `tokens`, as the concatenation of their words."""
    return "".join(word.text for word in split_words(vocabulary, tokens))


def is_punctuation(vocabulary: Vocabulary, token: int) -> bool:
    """Return whether `token` consists of closing punctuation only."""
    text = vocabulary.decode([token])
    return bool(text) and not text.strip('.,!?;:…"»”。，、？！ ')


def find_word_end(vocabulary: Vocabulary, tokens: Sequence[int], word: TokenSpan) -> int:
    """Return the index after the last token of `word` that is not closing punctuation."""
    end = word.end
    while end > word.start and is_punctuation(vocabulary, tokens[end - 1]):
        end -= 1
    return end


def split_text(text: str, add_leading_space: bool = False) -> list[str]:
    """Split `text` into words as `split_words` does. `add_leading_space` gives the first word its space."""
    words: list[str] = []
    for character in _add_leading_space(text) if add_leading_space and text else text:
        if words and (words[-1] == " " or not _starts_word(words[-1], character)):
            words[-1] += character
        else:
            words.append(character)
    return words


def _add_leading_space(text: str) -> str:
    """Return `text` with one leading space, or with none if it starts in a script without spaces."""
    text = text.lstrip()
    return text if _UNSPACED.match(text) else f" {text}"


def _starts_word(before: str, piece: str) -> bool:
    """Return whether `piece` starts a new word after the text `before`."""
    if piece.startswith(" "):
        return True
    unspaced = _UNSPACED.match(piece) or _UNSPACED.match(before[-1])
    return bool(unspaced) and not _ATTACHED.match(piece)


def _decode_complete_characters(vocabulary: Vocabulary, tokens: Sequence[int]) -> Iterator[TokenSpan]:
    """Yield the shortest consecutive spans of `tokens` that end with a complete, visible character."""
    start = 0
    for end in range(1, len(tokens) + 1):
        text = _SPACE.sub(" ", vocabulary.decode(tokens[start:end]))
        if text and not text.endswith((REPLACEMENT_CHARACTER, " ")):
            yield TokenSpan(text, start, end)
            start = end
