"""Applies a glossary to an encoder-decoder's transcript and direct translation.

Text that contains no term is left unchanged.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from st.asr.prompting import prompt_with_names
from st.decoding.constraints.base import DecodingConstraint
from st.decoding.constraints.term_alignment import MASKED_LOGIT
from st.decoding.constraints.terms import TermConstraint
from st.decoding.greedy import greedy_search
from st.decoding.hypothesis import Hypothesis, SearchContext
from st.decoding.incremental import IncrementalDecoder
from st.decoding.timing import find_token_start_frames
from st.engine.requests import Encoding, Job
from st.models.family import SpeechModel
from st.text.glossary.entries import Glossary
from st.text.glossary.terms import Term, contains_any_name
from st.text.words import TokenSpan, decode_text

_MARGIN_FRAMES = 2  # for the error in a word's times


@dataclass(frozen=True)
class NameConstraint:
    """If a transcript has a word that sounds like a term, decodes it again with that term as the prompt."""

    model: SpeechModel
    glossary: Glossary
    lang: str

    def __call__(self, context: SearchContext, prefix: Hypothesis, hypothesis: Hypothesis) -> Job[Hypothesis]:
        if self.model.previous_text_token is None:
            return hypothesis
        vocabulary, draft = self.model.vocabulary, hypothesis.tokens[len(prefix.tokens) :]
        names = self.glossary.find_similar_sounding_terms(decode_text(vocabulary, draft), self.lang)
        if not names:
            return hypothesis
        prompted = yield from greedy_search(prompt_with_names(self.model, context, names), prefix, draft)
        text = decode_text(vocabulary, prompted.tokens[len(prefix.tokens) :])
        return prompted if contains_any_name(text, names) else hypothesis


def create_term_constraint(
    model: SpeechModel, glossary: Glossary, transcript: IncrementalDecoder, source_lang: str, target_lang: str
) -> DecodingConstraint | None:
    """Return the constraint on a direct translation for the terms in `transcript`, if it has any."""
    source = _SpeechSource(transcript.get_words(), transcript.hypothesis)
    terms = glossary.find_terms(source.text, source_lang, target_lang)
    return (
        TermConstraint(terms, source, target_lang, model.vocabulary, model.tokenize_target) if terms else None
    )


@dataclass(frozen=True, eq=False)
class _SpeechSource:
    """A `TermSource` for speech. The attention of `transcript` gives the frames of each of its `words`."""

    words: Sequence[TokenSpan]
    transcript: Hypothesis

    @cached_property
    def text(self) -> str:
        return "".join(word.text for word in self.words)

    @cached_property
    def _token_boundaries(self) -> list[int]:
        """The first frame of each token, and then the frame count."""
        attention = np.array(self.transcript.alignment)
        return [*find_token_start_frames(attention).tolist(), attention.shape[1]]

    def get_positions(self, start: int, end: int) -> slice:
        """Return the frames of the words that overlap `text[start:end]`."""
        word_ends = np.cumsum([len(word.text) for word in self.words])
        first, last = (self.words[index] for index in np.searchsorted(word_ends, [start + 1, end]))
        return _add_margin(slice(self._token_boundaries[first.start], self._token_boundaries[last.end]))

    def encode_masked(self, context: SearchContext, ranges: Sequence[slice]) -> Job[Encoding]:
        """Hide the frames in `ranges` from the decoder only, as encoding again would cost far more."""
        yield from ()
        frame_mask = np.zeros(self._token_boundaries[-1])
        for frames in ranges:
            frame_mask[_add_margin(frames)] = 1
        position_mask = frame_mask if context.frame_weights is None else context.frame_weights @ frame_mask
        key_bias = context.encoding.key_bias.copy()
        key_bias[context.content_positions][position_mask > 0.5] = MASKED_LOGIT
        return replace(context.encoding, key_bias=key_bias)

    def build_substituted_context(self, terms: Sequence[Term]) -> Job[SearchContext | None]:
        """Return None, because terms cannot be substituted in audio."""
        yield from ()
        return None


def _add_margin(frames: slice) -> slice:
    return slice(max(0, frames.start - _MARGIN_FRAMES), frames.stop + _MARGIN_FRAMES)
