"""Decodes a model's output tokens to text."""

from collections.abc import Mapping, Sequence
from copy import copy

import regex
from tokenizers import decoders

from st.text.tokenizers.unknown_characters import REPLACEMENT_CHARACTER, restore_unknown_letters

_TEXTLESS_PIECES = ("<s>", "</s>", "<pad>")
_SURROUNDING_CHARACTERS = " .,;:!?"


class Vocabulary:
    """Decodes the tokens in `ids` with `decoder`. Any other token, such as a special one, has no text."""

    def __init__(self, ids: Mapping[str, int], decoder: decoders.Decoder) -> None:
        self._pieces = {token: piece for piece, token in ids.items()}
        self._decoder = decoder
        self._lang: str | None = None
        self._spellings: dict[str, str] = {}

    def with_language(self, lang: str) -> Vocabulary:
        """Return a copy that restores unknown letters for `lang`, and has no registered spellings."""
        vocabulary = copy(self)
        vocabulary._lang, vocabulary._spellings = lang, {}
        return vocabulary

    def register_spelling(self, word: str, tokens: Sequence[int]) -> None:
        """Make `restore_spelling` output `word` for the text of `tokens`, which is its lossy encoding."""
        word, decoded = (
            word.strip(_SURROUNDING_CHARACTERS),
            self.decode(tokens).strip(_SURROUNDING_CHARACTERS),
        )
        if decoded and decoded != word:
            self._spellings[decoded] = word

    def restore_spelling(self, word: str) -> str:
        """Apply the registered spellings to the decoded `word`, and restore its unknown letters."""
        for decoded, spelling in self._spellings.items():
            if decoded in word:
                word = spelling.join(regex.split(rf"(?<!\w){regex.escape(decoded)}(?!\w)", word))
        return restore_unknown_letters(word, self._lang)

    @classmethod
    def from_byte_level(cls, ids: Mapping[str, int]) -> Vocabulary:
        return cls(ids, decoders.ByteLevel())

    @classmethod
    def from_sentencepiece(cls, ids: Mapping[str, int]) -> Vocabulary:
        steps = [
            decoders.Replace("▁", " "),
            decoders.Replace("<unk>", REPLACEMENT_CHARACTER),
            decoders.ByteFallback(),
            decoders.Fuse(),
        ]
        return cls(
            {piece: token for piece, token in ids.items() if piece not in _TEXTLESS_PIECES},
            decoders.Sequence(steps),
        )

    def decode(self, tokens: Sequence[int]) -> str:
        """Return the text of `tokens`, with its leading space and U+FFFD for an undecodable character."""
        return self._decoder.decode([self._pieces[token] for token in tokens if token in self._pieces])
