"""Greedy and beam search, written as engine jobs."""

from collections.abc import Sequence

from st.decoding.beam import beam_search
from st.decoding.greedy import greedy_search
from st.decoding.hypothesis import Hypothesis, SearchContext
from st.engine.requests import Job


def find_best_hypothesis(
    context: SearchContext, prefix: Hypothesis, beam_size: int, draft: Sequence[int] = ()
) -> Job[Hypothesis]:
    """Continue `prefix` by beam search, or if `beam_size` is 1, by greedy search that verifies `draft`."""
    if beam_size > 1:
        return (yield from beam_search(context, prefix, beam_size))[0]
    return (yield from greedy_search(context, prefix, draft))
