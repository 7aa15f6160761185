"""Trains SentencePiece vocabularies."""

import io
import re
from collections.abc import Iterator

import sentencepiece

from st.errors import ConfigError, Setting

_MAX_SENTENCES = 2_000_000  # a sample of a larger corpus gives the same pieces, in bounded memory
_THREAD_COUNT = 4  # fixed, as the scores' last digits depend on it


def train_sentencepiece(sentences: Iterator[str], kind: str, size: int, seed: int) -> bytes:
    """Return a serialized model of type `kind` with at most `size` pieces, trained on `sentences`.

    Raise `ConfigError` if training fails, as it does if `size` is below the number of distinct characters.
    """
    model = io.BytesIO()
    sentencepiece.set_random_generator_seed(seed % 2**31)
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=sentences,
            model_writer=model,
            model_type=kind,
            vocab_size=size,
            hard_vocab_limit=False,  # a small corpus gets fewer pieces
            use_all_vocab=kind == "char",
            character_coverage=1,
            normalization_rule_name="identity",  # so that decoding gives the references' own characters
            pad_id=3,
            input_sentence_size=_MAX_SENTENCES,
            max_sentence_length=2**16,
            num_threads=_THREAD_COUNT,
            minloglevel=2,
        )
    except RuntimeError as error:
        if match := re.search(r"required_chars\. \d+ vs (\d+)", str(error)):
            raise ConfigError(
                t"The text has many characters: give {Setting('vocabulary_size', int(match[1]))} or more."
            ) from None
        raise ConfigError(
            t"SentencePiece failed ({str(error).strip()}): try another {Setting('vocabulary_size')}."
        ) from None
    return model.getvalue()
