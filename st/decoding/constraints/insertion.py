"""Lexically constrained decoding: inserts missing phrases where the model finds them most likely."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from st.decoding.greedy import greedy_search
from st.decoding.hypothesis import Hypothesis, SearchContext
from st.engine.requests import Branch, DecodeRequest, Job
from st.text.tokenizers.vocabulary import Vocabulary
from st.text.words import decode_text, split_words

_SCORED_INDEX_COUNT = 6  # a whole phrase is scored at the indices where its first token is most likely


class RequiredPhrase(NamedTuple):
    tokens: tuple[int, ...]
    is_in: Callable[[str], bool]  # whether a text already contains the phrase


def insert_phrases(
    context: SearchContext,
    vocabulary: Vocabulary,
    phrases: Sequence[RequiredPhrase],
    fixed_count: int,
    hypothesis: Hypothesis,
) -> Job[Hypothesis]:
    """Return `hypothesis` with each of `phrases` that it lacks, as far as `context.max_tokens` allows.

    The first `fixed_count` tokens do not change. The text after an inserted phrase is decoded again, so the
    phrase replaces whatever the model wrote for it.
    """
    pending = list(phrases)
    while True:
        text = decode_text(vocabulary, hypothesis.tokens)
        missing = [phrase for phrase in pending if not phrase.is_in(text)]
        max_index = context.max_tokens - max((len(phrase.tokens) for phrase in missing), default=0)
        if not missing or fixed_count > max_index:
            return hypothesis
        word_starts = {word.start for word in split_words(vocabulary, hypothesis.tokens)}
        boundaries = sorted({*word_starts, min(len(hypothesis.tokens), max_index)})
        indices = [index for index in boundaries if index <= max_index]
        prefixes = yield [
            _build_prefix_with_phrase(context, hypothesis, fixed_count, indices, phrase.tokens)
            for phrase in missing
        ]
        # Everything after a phrase is decoded again, so the earliest phrase is inserted first.
        prefix, inserted = min(zip(prefixes, missing, strict=True), key=lambda pair: len(pair[0].tokens))
        pending.remove(inserted)
        hypothesis, fixed_count = (yield from greedy_search(context, prefix)), len(prefix.tokens)


def _build_prefix_with_phrase(
    context: SearchContext,
    hypothesis: Hypothesis,
    fixed_count: int,
    indices: list[int],
    phrase: tuple[int, ...],
) -> Job[Hypothesis]:
    """Return `hypothesis` up to the one of `indices` where `phrase` is most likely, followed by `phrase`.

    An index below `fixed_count` qualifies if the fixed tokens from there on are the start of `phrase`.
    """
    runner, encoding, tokens = context.runner, context.encoding, hypothesis.tokens
    indices = [
        index for index in indices if tokens[index:fixed_count] == phrase[: max(0, fixed_count - index)]
    ]
    input_tokens = [*context.prompt, *tokens]
    (prefill,) = yield DecodeRequest(
        runner, encoding, [Branch(input_tokens)], len(tokens) + 1 - indices[0], return_distribution=True
    )
    # A fixed first token has a log-probability of 0.
    is_free = np.greater_equal(indices, fixed_count)
    first_log_probs = prefill.distribution[np.subtract(indices, indices[0]), phrase[0]] * is_free
    indices = [indices[rank] for rank in np.argsort(-first_log_probs)[:_SCORED_INDEX_COUNT]]

    preceding_positions = [len(context.prompt) - 1 + index for index in indices]
    branches = [
        Branch([input_tokens[position], *phrase[:-1]], prefill.cache.get_prefix(position))
        for position in preceding_positions
    ]
    outputs = yield DecodeRequest(runner, encoding, branches, len(phrase), return_distribution=True)
    log_probs = [output.distribution[range(len(phrase)), phrase] for output in outputs]
    scores = [row[max(0, fixed_count - index) :].sum() for index, row in zip(indices, log_probs, strict=True)]
    best = int(np.argmax(scores))
    prefix = hypothesis.get_prefix(indices[best])
    return Hypothesis((*prefix.tokens, *phrase), (*prefix.log_probs, *log_probs[best].tolist()))
