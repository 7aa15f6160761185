"""Greedy search that keeps the draft, the previous update's pending tokens, if it scores better.

Where two tokens are about equally likely, greedy search alternates between them from one update to the next,
and commits whichever happens to come twice. The pass that verifies the draft scores all of its tokens, so the
two continuations can be compared whole, as by a beam of two, at no extra cost.
"""

import math
from collections.abc import Sequence
from statistics import fmean

from st.decoding.greedy import StopCondition, continue_greedily
from st.decoding.hypothesis import Hypothesis, SearchContext
from st.engine.requests import DecodeOutput, Job

# A draft token stays in the comparison if it is among this many best tokens, and this near to the best.
_CANDIDATE_COUNT, _MAX_LOG_PROB_GAP = 6, 1.0
_MIN_COMPARED_TOKENS = 2
_POSITION_TOLERANCE = 10  # source positions: 0.2 s of speech


def search_against_draft(
    context: SearchContext, prefix: Hypothesis, draft: Sequence[int], should_stop: StopCondition
) -> Job[Hypothesis]:
    """Continue `prefix` greedily, or along `draft` if its tokens have the higher mean log-probability."""
    draft = draft[: max(0, context.max_tokens - len(prefix.tokens))]
    prefix, output = yield from context.prefill(prefix, draft, _CANDIDATE_COUNT)
    greedy = yield from continue_greedily(context, prefix, output, 0, draft, should_stop)
    drafted = _follow_draft(context, prefix, output, draft, should_stop)
    if not is_draft_better(drafted, greedy):
        return greedy
    if should_stop(drafted):
        return drafted
    row = len(drafted.tokens) - len(prefix.tokens)
    return (yield from continue_greedily(context, drafted, output, row, draft, should_stop))


def is_draft_better(drafted: Hypothesis, greedy: Hypothesis) -> bool:
    """Return whether `drafted` has at least the mean log-probability of `greedy` where the two differ.

    The comparison runs from the first different token over the part of the source that `drafted` covers.
    Equal token counts would favor a text that omits words, as it reaches the next, easier, words sooner.
    """
    pairs = zip(drafted.tokens, greedy.tokens, strict=False)
    start = next((index for index, (old, new) in enumerate(pairs) if old != new), len(drafted.tokens))
    if len(drafted.tokens) - start < _MIN_COMPARED_TOKENS:
        return False
    max_position = max(row.argmax() for row in drafted.alignment[start:]) + _POSITION_TOLERANCE
    later_indices = range(start + _MIN_COMPARED_TOKENS, len(greedy.tokens))
    end = next((index for index in later_indices if greedy.alignment[index].argmax() > max_position), None)
    return fmean(drafted.log_probs[start:]) >= fmean(greedy.log_probs[start:end])


def _follow_draft(
    context: SearchContext,
    hypothesis: Hypothesis,
    output: DecodeOutput,
    draft: Sequence[int],
    should_stop: StopCondition,
) -> Hypothesis:
    """Extend `hypothesis` with the tokens of `draft` up to the first one that `output` scores as unlikely."""
    for row, token in enumerate(draft):
        # A batch may return more candidates than were requested, which must not change the result.
        candidates = context.get_candidates(hypothesis, output, row)[:_CANDIDATE_COUNT]
        log_prob = dict(candidates).get(token, -math.inf)
        if log_prob < candidates[0][1] - _MAX_LOG_PROB_GAP or should_stop(hypothesis):
            break
        attention = context.get_content_attention(output.alignment[row])
        hypothesis = hypothesis.with_token(token, log_prob, attention)
    return hypothesis
