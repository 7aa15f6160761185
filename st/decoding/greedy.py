"""Greedy search, which can verify a draft of the output in one pass, as speculative decoding does."""

from collections.abc import Callable, Sequence

from st.decoding.hypothesis import Hypothesis, SearchContext
from st.engine.requests import Branch, DecodeOutput, Job

type StopCondition = Callable[[Hypothesis], bool]


def greedy_search(
    context: SearchContext,
    prefix: Hypothesis,
    draft: Sequence[int] = (),
    should_stop: StopCondition = lambda _: False,
) -> Job[Hypothesis]:
    """Continue `prefix` until the end token, `context.max_tokens`, or `should_stop` returns true.

    `draft` holds the tokens that are expected after `prefix`. Those before its first wrong token need no
    decoder step of their own.
    """
    draft = draft[: max(0, context.max_tokens - len(prefix.tokens))]
    hypothesis, output = yield from context.prefill(prefix, draft)
    return (yield from continue_greedily(context, hypothesis, output, 0, draft, should_stop))


def continue_greedily(
    context: SearchContext,
    hypothesis: Hypothesis,
    output: DecodeOutput,
    row: int,
    draft: Sequence[int],
    should_stop: StopCondition,
) -> Job[Hypothesis]:
    """Extend `hypothesis`, whose next token is scored in `row` of `output`, the prefill over `draft`."""
    while len(hypothesis.tokens) < context.max_tokens:
        token, log_prob = context.get_candidates(hypothesis, output, row)[0]
        if token == context.eos_token:
            break
        cached_count = len(context.prompt) + len(hypothesis.tokens)
        attention = context.get_content_attention(output.alignment[row])
        hypothesis = hypothesis.with_token(token, log_prob, attention)
        if should_stop(hypothesis):
            break
        if row < len(draft) and token == draft[row]:
            row += 1
        else:
            branch = Branch([token], output.cache.get_prefix(cached_count))
            (output,) = yield context.build_decode_request([branch], beam_size=1)
            # A multi-step backend has already decoded further with its best tokens, which are the new draft.
            row, draft = 0, [top_tokens[0] for top_tokens in output.tokens[:-1]]
    return hypothesis
