"""Text that is shown instead of a range of a model's output tokens."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

from st.events import Word
from st.text.timing import interpolate_words
from st.text.tokenizers.vocabulary import Vocabulary
from st.text.words import TokenSpan, decode_text, split_text, split_words


class Edit(NamedTuple):
    """`text` replaces the characters from `start` to `end` of an output."""

    start: int
    end: int
    text: str


def apply_edits(text: str, edits: Sequence[Edit]) -> str:
    """Return `text` with `edits` applied. They must be sorted, and must not overlap."""
    for edit in reversed(edits):
        text = text[: edit.start] + edit.text + text[edit.end :]
    return text


def create_replacements(
    vocabulary: Vocabulary, tokens: Sequence[int], edits: Sequence[Edit]
) -> list[TokenSpan]:
    """Convert the sorted character `edits` of the text of `tokens` to replacements of token ranges.

    Edits within the same word are merged into one replacement.
    """
    words = split_words(vocabulary, tokens)
    text = "".join(word.text for word in words)
    offsets = list(accumulate((len(word.text) for word in words), initial=0))
    merged: list[Edit] = []  # each starts at the start of a word
    for edit in edits:
        start = offsets[bisect_right(offsets, edit.start) - 1]
        previous = merged.pop() if merged and start < merged[-1].end else Edit(start, start, "")
        merged.append(
            Edit(previous.start, edit.end, previous.text + text[previous.end : edit.start] + edit.text)
        )
    replacements = []
    for edit in merged:
        first, last = bisect_left(offsets, edit.start), bisect_left(offsets, edit.end) - 1
        start, word_end = words[first].start, words[last].end
        for end in range(words[last].start + 1, word_end + 1):  # up to the first token that covers the edit
            text_end = offsets[last + 1] - len(_get_suffix(vocabulary, tokens[start:word_end], end - start))
            if text_end >= edit.end:
                break
        replacements.append(TokenSpan(edit.text + text[edit.end : text_end], start, end))
    return replacements


def apply_replacements(
    vocabulary: Vocabulary, tokens: Sequence[int], replacements: Iterable[TokenSpan]
) -> list[TokenSpan]:
    """Split `tokens` into words, and merge the words under each of `replacements` into one with its text.

    A replacement starts at the start of a word. The tokens of its last word that follow it, such as
    punctuation, are kept. As it is one word, a live output commits all of it or none.
    """
    words = split_words(vocabulary, tokens)
    for replacement in replacements:
        start, end = replacement.start, replacement.end
        indices = [index for index, word in enumerate(words) if word.start < end and start < word.end]
        word_end = words[indices[-1]].end
        suffix = _get_suffix(vocabulary, tokens[start:word_end], end - start)
        if replacement.text.endswith("."):
            suffix = suffix.removeprefix(".")
        words[indices[0] : indices[-1] + 1] = [TokenSpan(replacement.text + suffix, start, word_end)]
    return words


def _get_suffix(vocabulary: Vocabulary, tokens: Sequence[int], count: int) -> str:
    """Return the text that follows the first `count` of `tokens`."""
    return decode_text(vocabulary, tokens)[len(decode_text(vocabulary, tokens[:count])) :]


def split_phrases(words: Iterable[Word]) -> list[Word]:
    """Split each word that contains spaces into words that share its duration."""
    return [
        part
        for word in words
        for part in (interpolate_words([word], split_text(word.text)) if " " in word.text[1:] else [word])
    ]
