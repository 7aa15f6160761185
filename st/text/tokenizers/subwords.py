"""Encodes the input of a text model as token IDs."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from sentencepiece import SentencePieceProcessor
from tokenizers import Tokenizer

from st.text.tokenizers.unknown_characters import strip_accent
from st.text.tokenizers.vocabulary import Vocabulary

_CONTROL_TOKEN = re.compile(r"<\|.+\|>|<pad>")  # Parakeet and Canary do not mark all of these as special


@dataclass(frozen=True)
class SubwordTokenizer:
    """A common interface to Hugging Face and SentencePiece tokenizers. `vocabulary` decodes their IDs."""

    tokenize: Callable[[str], list[int]]
    unknown_id: int
    vocabulary: Vocabulary
    special_ids: Mapping[str, int] = field(default_factory=dict)

    def encode(self, text: str) -> list[int]:
        """Return the token IDs of `text`, without special tokens.

        A letter that the vocabulary lacks loses its accent, so that a name contains no unknown token.
        """
        if self.unknown_id not in (tokens := self.tokenize(text)):
            return tokens
        return self.tokenize(
            "".join(
                strip_accent(character) if self.unknown_id in self.tokenize(character) else character
                for character in text
            )
        )

    @classmethod
    def from_tokenizer(cls, file: Path) -> SubwordTokenizer:
        """Load the Hugging Face tokenizer.json at `file`."""
        tokenizer = Tokenizer.from_file(str(file))
        tokenizer.no_padding()
        tokenizer.no_truncation()
        special_ids = {
            token.content: token_id
            for token_id, token in tokenizer.get_added_tokens_decoder().items()
            if token.special or _CONTROL_TOKEN.fullmatch(token.content)
        }
        textless_pieces = special_ids.keys() - {"<unk>"}
        text_ids = {
            piece: token_id
            for piece, token_id in tokenizer.get_vocab().items()
            if piece not in textless_pieces
        }
        return cls(
            lambda text: tokenizer.encode(text, add_special_tokens=False).ids,
            text_ids["<unk>"],
            Vocabulary.from_sentencepiece(text_ids),
            special_ids,
        )

    @classmethod
    def from_sentencepiece(cls, file: Path, ids: Mapping[str, int] | None = None) -> SubwordTokenizer:
        """Load the SentencePiece model `file`. `ids` is for a model that numbers the pieces differently."""
        processor = SentencePieceProcessor(model_file=str(file))
        piece_ids = ids or {processor.id_to_piece(token): token for token in range(len(processor))}
        unknown_id = piece_ids["<unk>"]
        return cls(
            lambda text: [piece_ids.get(piece, unknown_id) for piece in processor.encode(text, out_type=str)],
            unknown_id,
            Vocabulary.from_sentencepiece(piece_ids),
        )
