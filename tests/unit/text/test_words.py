"""Grouping of tokens and characters into words."""

import pytest
from tokenizers.pre_tokenizers import ByteLevel

from st.text.tokenizers.byte_level_bpe import encode_byte_level_bpe
from st.text.tokenizers.vocabulary import Vocabulary
from st.text.words import decode_text, split_text, split_words

# With one token per byte, every character outside ASCII spans several tokens.
BYTE_IDS = {piece: token for token, piece in enumerate(sorted(ByteLevel.alphabet()))}
VOCABULARY = Vocabulary.from_byte_level(BYTE_IDS)


@pytest.mark.parametrize(
    "text", ["鬱蒼とした森で、龘を見た。", " Größere Übungen 🎉 für Ærø.", " नमस्ते दुनिया"]
)
def test_incomplete_character_is_withheld_until_its_last_token(text):
    tokens = encode_byte_level_bpe(BYTE_IDS, text)
    prefixes = [decode_text(VOCABULARY, tokens[:count]) for count in range(len(tokens) + 1)]
    assert prefixes[-1] == text
    assert all(text.startswith(prefix) for prefix in prefixes)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Good day, Zoë.", [" Good", " day,", " Zoë."]),
        ("很好，我们。", ["很", "好，", "我", "们。"]),
        ("用Python写", ["用", "Python", "写"]),
    ],
)
def test_tokens_and_text_split_into_the_same_words(text, expected):
    words = split_words(VOCABULARY, encode_byte_level_bpe(BYTE_IDS, text))
    assert [word.text for word in words] == split_text(text, add_leading_space=True) == expected
