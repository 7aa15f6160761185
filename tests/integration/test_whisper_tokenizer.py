"""Encoding and word splitting with Whisper's real vocabulary."""

import pytest
import transformers
from tokenizers import Tokenizer

from st.models.checkpoint import find_checkpoint
from st.models.registry import open_model
from st.models.whisper import Whisper
from st.text.words import split_words


@pytest.fixture(scope="module")
def whisper_tokenizer():
    checkpoint = find_checkpoint("tiny")
    tokenizer = Tokenizer.from_file(str(checkpoint.directory / "tokenizer.json"))
    return open_model(
        checkpoint
    ).vocabulary, lambda text: tokenizer.encode(text, add_special_tokens=False).ids


@pytest.mark.parametrize(
    "text", ["鬱蒼とした森で、龘を見た。", "สวัสดีครับทุกคน", " Größere Übungen 🎉 für Ærø.", " नमस्ते दुनिया"]
)
def test_partial_output_is_a_prefix_of_the_full_text(text, whisper_tokenizer):
    vocabulary, encode = whisper_tokenizer
    tokens = encode(text)
    texts = [
        "".join(word.text for word in split_words(vocabulary, tokens[:count]))
        for count in range(len(tokens) + 1)
    ]
    assert texts[-1] == text
    assert all(text.startswith(partial) for partial in texts)


def test_text_without_spaces_is_split_into_words(whisper_tokenizer):
    vocabulary, encode = whisper_tokenizer
    words = [word.text for word in split_words(vocabulary, encode("今天天气很好，我们去公园。"))]
    assert len(words) >= 5
    assert not any(word[0] in "，。" for word in words)


def test_encoding_matches_the_transformers_tokenizer():
    model, tokenizer = (
        Whisper(find_checkpoint("base")),
        transformers.AutoTokenizer.from_pretrained("openai/whisper-base"),
    )
    for phrase in ("Kubernetes, O'Neill.", "Đorđe's 1,024 Überweisungen", "Київ"):
        assert model.tokenize_target(phrase) == tokenizer.encode(f" {phrase}", add_special_tokens=False)
