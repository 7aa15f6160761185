"""Asks a language model again, in parts, if its reply is cut off or lacks a sentence."""

from collections.abc import Callable
from itertools import pairwise

from st.errors import ReplyError, TranslationError
from st.text.sentences import find_possible_ends, find_sentence_ends
from st.text.splitting import find_middle_index
from st.text.words import split_text

_MIN_SPLIT_WORDS = 16  # a shorter text is not what exhausts the token limit
_MIN_RECOVERED_FRACTION = 0.5  # of the shortest sentence's translation, by which the parts must be longer


class TruncatedReplyError(ReplyError):
    """The reply reached the endpoint's token limit."""


def translate_completely(translate: Callable[[str], str], text: str, lang: str) -> str:
    """Return `translate(text)`, or the joined translations of its parts if that is incomplete."""
    words = split_text(text, add_leading_space=True)

    def translate_spans(indices: list[int]) -> list[str]:
        spans = pairwise([0, *indices, len(words)])
        return [
            translate_completely(translate, "".join(words[start:end]).strip(), lang) for start, end in spans
        ]

    sentence_ends = find_sentence_ends(words, lang)
    try:
        translation = translate(text)
    except TruncatedReplyError:
        if not sentence_ends and len(words) < _MIN_SPLIT_WORDS:
            raise
        return _join_texts(
            translate_spans(
                [sentence_ends[len(sentence_ends) // 2] if sentence_ends else find_middle_index(words, lang)]
            )
        )
    if len(find_possible_ends(split_text(translation))) >= len(sentence_ends):
        return translation
    try:
        sentences = translate_spans(sentence_ends)
    except TranslationError:
        return translation
    # A model may also merge two sentences into one, which loses nothing.
    joined = _join_texts(sentences)
    is_longer = len(joined) - len(translation) >= _MIN_RECOVERED_FRACTION * min(map(len, sentences))
    return joined if is_longer else translation


def _join_texts(texts: list[str]) -> str:
    """Concatenate `texts`, with a space between them only in scripts that use spaces."""
    return "".join(word for text in texts for word in split_text(text, add_leading_space=True)).strip()
