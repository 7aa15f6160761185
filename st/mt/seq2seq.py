"""Runs a sequence-to-sequence text model on one sentence at a time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from st.decoding.constraints.base import DecodingConstraint
from st.decoding.constraints.term_alignment import MASKED_LOGIT
from st.decoding.constraints.terms import TermConstraint
from st.decoding.greedy import greedy_search
from st.decoding.hypothesis import Hypothesis, SearchContext
from st.decoding.incremental import IncrementalDecoder
from st.decoding.policies.base import SECONDS_PER_WORD, Policy, SourceTimeline
from st.engine.model_runner import ModelRunner
from st.engine.requests import EncodeRequest, Encoding, Job
from st.events import Word
from st.models.family import TextModel
from st.text.glossary.entries import Glossary
from st.text.glossary.terms import Term, substitute_terms
from st.text.normalization import copy_case_and_punctuation
from st.text.timing import interpolate_word_times
from st.text.words import decode_text

_MAX_LENGTH_RATIO, _EXTRA_TOKENS = 3, 10  # they give a translation's token limit from its source's length


class PairModel:
    """A text model on the engine, set up to translate from `source` to `target`.

    `restorer` restores case and punctuation in its input. Raises `PairError` if `model` lacks the pair.
    """

    def __init__(
        self,
        model: TextModel,
        runner: ModelRunner,
        source: str,
        target: str,
        restorer: PairModel | None = None,
    ) -> None:
        self.model, self._runner, self.source, self.target = model, runner, source, target
        self._restorer = restorer
        self._source_prefix, self._decoder_prompt = model.build_prompt(source, target)

    def tokenize_source(self, text: str) -> list[int]:
        """Return the source tokens for `text`, without special ones, truncated to the encoder's limit."""
        text = self.model.training_metadata.normalize_source(text.strip(), self.source, self.target)
        max_tokens = self.model.architecture.encoder.max_positions - len(self._source_prefix) - 1
        return self.model.tokenize(text)[:max_tokens]

    def encode(self, content: Sequence[int], masked: Sequence[slice] = ()) -> Job[Encoding]:
        """Encode the tokens `content`, with its `masked` ranges hidden from the encoder and the decoder."""
        tokens = np.array([*self._source_prefix, *content, self.model.eos_token])
        key_bias = np.zeros(len(tokens))
        for positions in masked:
            key_bias[len(self._source_prefix) : -1][positions] = MASKED_LOGIT
        return (yield EncodeRequest(self._runner, tokens, np.arange(len(tokens)), key_bias))

    def build_search_context(self, text: str) -> Job[SearchContext]:
        """Encode `text`, and return the context of the search for its translation."""
        content, prefix_length = self.tokenize_source(text), len(self._source_prefix)
        encoding = yield from self.encode(content)
        free_positions = self.model.architecture.decoder.max_positions - len(self._decoder_prompt)
        return SearchContext(
            self._runner,
            encoding,
            self._decoder_prompt,
            self.model.eos_token,
            max_tokens=min(free_positions, _MAX_LENGTH_RATIO * len(content) + _EXTRA_TOKENS),
            content_positions=slice(prefix_length, prefix_length + len(content)),
        )

    def restore_punctuation(self, text: str) -> Job[str]:
        """Return the words of `text` with the restorer's case and punctuation, if there is a restorer."""
        if not self._restorer:
            return text
        context = yield from self._restorer.build_search_context(text)
        hypothesis = yield from greedy_search(context, Hypothesis())
        return copy_case_and_punctuation(
            text, decode_text(self._restorer.model.vocabulary, hypothesis.tokens)
        )

    def get_word_indices(self, words: Sequence[str], token_count: int) -> np.ndarray:
        """Return the index in `words` of each of the `token_count` source tokens that the model read."""
        word_ends = np.cumsum([len(self.model.tokenize(word.strip())) for word in words])
        return np.searchsorted(
            word_ends * (token_count / max(1, word_ends[-1])), np.arange(token_count), "right"
        )


@dataclass(frozen=True)
class _TextSource:
    """A `TermSource` for a text model."""

    pair_model: PairModel
    text: str

    def get_positions(self, start: int, end: int) -> slice:
        """Return the source tokens of `text[start:end]`."""
        first, stop = (len(self.pair_model.tokenize_source(self.text[:index])) for index in (start, end))
        return slice(min(first, max(0, stop - 1)), stop)

    def encode_masked(self, context: SearchContext, ranges: Sequence[slice]) -> Job[Encoding]:
        return self.pair_model.encode(self.pair_model.tokenize_source(self.text), ranges)

    def build_substituted_context(self, terms: Sequence[Term]) -> Job[SearchContext | None]:
        return self.pair_model.build_search_context(substitute_terms(self.text, terms))


class SentenceDecoder:
    """Decodes the translation of one sentence, whose words may still be arriving."""

    def __init__(self, pair_model: PairModel, glossary: Glossary, beam: int) -> None:
        self._pair_model, self._glossary = pair_model, glossary
        self._vocabulary = pair_model.model.vocabulary.with_language(pair_model.target)
        self.decoder = IncrementalDecoder(self._vocabulary, beam)
        self._last_input: tuple[Sequence[str], int] = ((), 0)
        self._max_tokens, self._is_source_truncated = math.inf, False  # of the last search

    @property
    def is_truncated(self) -> bool:
        """Whether the last source, or its translation, reached the model's token limit."""
        return self._is_source_truncated or len(self.decoder.hypothesis.tokens) >= self._max_tokens

    def update(self, words: Sequence[str], committed_count: int, policy: Policy) -> Job[None]:
        """Translate `words`. The policy sees the first `committed_count`, and the rest are only context."""
        if committed_count <= 0 or (words, committed_count) == self._last_input:
            return
        self._last_input = words, committed_count
        context, constraint = yield from self._prepare_search("".join(words))
        if token_count := context.content_positions.stop - context.content_positions.start:
            times_s = self._pair_model.get_word_indices(words, token_count) * SECONDS_PER_WORD
            duration_s = self._count_stable_words(words[:committed_count]) * SECONDS_PER_WORD
            yield from self.decoder.update(context, SourceTimeline(times_s, duration_s), policy, constraint)

    def finish(self, words: Sequence[str]) -> Job[None]:
        """Translate the complete sentence `words`, continuing from the committed tokens."""
        context, constraint = yield from self._prepare_search("".join(words))
        yield from self.decoder.finish(context, constraint)

    def get_timed_words(self, source_words: Sequence[Word]) -> list[Word]:
        """Return the translation's words, with times interpolated from `source_words`."""
        spans = self.decoder.get_words()
        confidences = list(map(self.decoder.hypothesis.compute_confidence, spans))
        return interpolate_word_times(source_words, [span.text for span in spans], confidences)

    def _count_stable_words(self, words: Sequence[str]) -> int:
        """Return how many of `words` precede a term that the next words may complete."""
        pair = self._pair_model.source, self._pair_model.target
        start = self._glossary.find_incomplete_term("".join(words), *pair)
        return sum(end <= start for end in accumulate(map(len, words)))

    def _prepare_search(self, text: str) -> Job[tuple[SearchContext, DecodingConstraint | None]]:
        """Encode `text`. Return the search context, and the constraint for its required terms, if any."""
        pair_model, model = self._pair_model, self._pair_model.model
        text = yield from pair_model.restore_punctuation(text)
        terms = self._glossary.find_required_terms(text, pair_model.source, pair_model.target)
        names = [word for word in text.split() if word[0].isupper() and not word.isascii()]
        for word in (*names, *(word for term in terms for word in term.translation.split())):
            self._vocabulary.register_spelling(word, model.tokenize_target(word))
        context = yield from pair_model.build_search_context(text)
        self._max_tokens = context.max_tokens
        self._is_source_truncated = (
            context.content_positions.stop + 1 >= model.architecture.encoder.max_positions
        )
        if not terms:
            return context, None
        source = _TextSource(pair_model, text)
        return context, TermConstraint(
            terms, source, pair_model.target, self._vocabulary, model.tokenize_target
        )
