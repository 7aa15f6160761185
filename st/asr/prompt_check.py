"""Discards a prompted output that does not match the speech.

Whisper follows a prompt's language: given English text, it translates German speech that it should
transcribe. It may also copy the prompt, or omit speech that resembles it.
"""

from dataclasses import dataclass, replace

import regex

from st.decoding.constraints.base import DecodingConstraint
from st.decoding.greedy import greedy_search
from st.decoding.hypothesis import Hypothesis, SearchContext
from st.engine.requests import Job
from st.models.family import SpeechModel
from st.text.glossary.terms import find_words
from st.text.words import decode_text

# The share of the prompted output's words that may be in neither the prompt nor the unprompted output.
_MAX_NEW_SHARE_TRANSCRIPT, _MAX_NEW_SHARE_TRANSLATION = 0.25, 0.6
_MAX_LENGTH_RATIO, _LENGTH_TOLERANCE = 1.5, 10  # the tolerance is in characters
_HAN = regex.compile(r"\p{Han}")


@dataclass(frozen=True)
class PromptCheck:
    """A `DecodingConstraint` for an output that was decoded with the user's `prompt`."""

    model: SpeechModel
    prompt: str
    source_lang: str
    output_lang: str
    next_constraint: DecodingConstraint | None

    def __call__(self, context: SearchContext, prefix: Hypothesis, hypothesis: Hypothesis) -> Job[Hypothesis]:
        """Decode without the prompt, use that output if the two conflict, and apply `next_constraint`."""
        unprompted_context = replace(
            context, prompt=self.model.build_prompt(self.source_lang, self.output_lang)
        )
        unprompted = yield from greedy_search(
            unprompted_context, prefix, hypothesis.tokens[len(prefix.tokens) :]
        )
        text = decode_text(self.model.vocabulary, hypothesis.tokens)
        unprompted_text = decode_text(self.model.vocabulary, unprompted.tokens)
        if not is_consistent(text, unprompted_text, self.prompt, self.source_lang != self.output_lang):
            context, hypothesis = unprompted_context, unprompted
        return (
            (yield from self.next_constraint(context, prefix, hypothesis))
            if self.next_constraint
            else hypothesis
        )


def is_consistent(prompted: str, unprompted: str, prompt: str, is_translation: bool) -> bool:
    """Return whether `prompted` and `unprompted` differ only in style and in words from `prompt`."""
    prompted_words, unprompted_words = _split_words(prompted), _split_words(unprompted)
    shorter, longer = sorted(sum(map(len, words)) for words in (prompted_words, unprompted_words))
    if longer > _MAX_LENGTH_RATIO * shorter + _LENGTH_TOLERANCE:
        return False
    if _HAN.search(prompted) and not _HAN.search(unprompted):
        return False
    known_words = {*unprompted_words, *_split_words(prompt)}
    # Han characters are not counted, as a prompt may select simplified or traditional ones.
    new_count = sum(word not in known_words and not _HAN.match(word) for word in prompted_words)
    max_share = _MAX_NEW_SHARE_TRANSLATION if is_translation else _MAX_NEW_SHARE_TRANSCRIPT
    return new_count <= max_share * len(prompted_words)


def _split_words(text: str) -> list[str]:
    return [word[0].casefold() for word in find_words(text)]
