"""Splits a model's output into the units that are aligned with its source."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

import regex

from st.text.tokenizers.vocabulary import Vocabulary
from st.text.words import UNSPACED_SCRIPTS, split_words

# An address, a number, a character of an unspaced script, or a run of other letters
UNIT = regex.compile(
    r"(?:[\w.+-]{1,64}@|https?://|www\.)\S*[\w/=]|\d+(?:[.,:]\d+| \d{3}\b)*"
    rf"|{UNSPACED_SCRIPTS}\p{{M}}*|(?:(?!{UNSPACED_SCRIPTS})[\p{{L}}\p{{M}}])+"
)
_SHORT_WORD = regex.compile(r"(?<!-)[\p{Latin}\p{Cyrillic}\p{Greek}]{1,3}(?![\p{L}\p{M}-])")


@dataclass(frozen=True, slots=True)
class AlignmentUnit:
    """The characters from `start` to `end` of an output's text, and the tokens that write them."""

    text: str
    start: int
    end: int
    tokens: slice
    is_short: bool = False  # a word of up to three letters, which is mostly a function word


@dataclass(frozen=True)
class DecodedOutput:
    """The text of some tokens. Its characters before `committed_end` cannot change."""

    text: str
    token_ends: Sequence[int]  # the length of the text after each token
    units: Sequence[AlignmentUnit]
    committed_end: int

    @classmethod
    def from_tokens(
        cls, vocabulary: Vocabulary, tokens: Sequence[int], committed_count: int
    ) -> DecodedOutput:
        """Decode `tokens` and split the text into units. The first `committed_count` are committed."""
        text, committed_end = "", 0
        ends: list[int] = []
        for word in split_words(vocabulary, tokens):
            lengths = [
                len(vocabulary.decode(tokens[word.start : index + 1]))
                for index in range(word.start, word.end)
            ]
            ends += [len(text) + max(0, len(word.text) - lengths[-1] + length) for length in lengths]
            text += word.text
            committed_end = len(text) if word.start < committed_count else committed_end
        units = [
            AlignmentUnit(
                match[0],
                match.start(),
                match.end(),
                slice(bisect_right(ends, match.start()), bisect_left(ends, match.end()) + 1),
                bool(_SHORT_WORD.match(text, match.start())),
            )
            for match in UNIT.finditer(text)
        ]
        return cls(text, ends, units, committed_end)

    def is_committed(self, unit_index: int) -> bool:
        return self.units[unit_index].start < self.committed_end

    def get_gap(self, first_index: int, second_index: int) -> str:
        """Return the text between two units, in either order."""
        left, right = sorted((first_index, second_index))
        return self.text[self.units[left].end : self.units[right].start]

    def split_unit(self, unit: AlignmentUnit, token_index: int) -> tuple[AlignmentUnit, AlignmentUnit]:
        """Return the parts of `unit` before and from the token at `token_index`."""
        start, middle, end = unit.start, self.token_ends[token_index - 1], unit.end
        return (
            AlignmentUnit(self.text[start:middle], start, middle, slice(unit.tokens.start, token_index)),
            AlignmentUnit(self.text[middle:end], middle, end, slice(token_index, unit.tokens.stop)),
        )
