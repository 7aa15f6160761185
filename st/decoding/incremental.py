"""Decodes one output while its source is still growing."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from st.decoding import find_best_hypothesis
from st.decoding.constraints.base import DecodingConstraint
from st.decoding.greedy import greedy_search
from st.decoding.hypothesis import Hypothesis, SearchContext
from st.decoding.partial_output import PartialOutput
from st.decoding.policies.base import Policy, PolicyInput, SourceTimeline
from st.engine.requests import Job
from st.text.tokenizers.vocabulary import Vocabulary

_MAX_PENDING_TOKENS = 8  # decoding further ahead costs steps, and is mostly wrong

# A search with the parameters of `greedy_search`: context, prefix, draft and should_stop.
type PartialSearch = Callable[
    [SearchContext, Hypothesis, Sequence[int], Callable[[Hypothesis], bool]], Job[Hypothesis]
]


class IncrementalDecoder(PartialOutput):
    """Continues the search from the committed tokens at each update, and commits what the policy allows.

    `beam` is the width of the final search.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        beam: int,
        capitalize: bool = False,
        partial_search: PartialSearch = greedy_search,
    ) -> None:
        super().__init__(vocabulary, capitalize)
        self._beam, self._partial_search = beam, partial_search
        self.has_ended = False  # whether the last search reached the end token, and was not stopped early

    def update(
        self,
        context: SearchContext,
        source: SourceTimeline,
        policy: Policy,
        constraint: DecodingConstraint | None = None,
    ) -> Job[None]:
        """Decode the longer source in `context`, and commit the whole words that `policy` finds stable."""
        previous_tokens = self.hypothesis.tokens

        def count_stable_tokens(hypothesis: Hypothesis) -> int:
            state = PolicyInput(hypothesis, self.committed_count, previous_tokens, source, self._vocabulary)
            return max(self.committed_count, policy.count_stable_tokens(state))

        def should_stop(hypothesis: Hypothesis) -> bool:
            if constraint:  # it needs the whole output
                return False
            limit = len(hypothesis.tokens) - _MAX_PENDING_TOKENS
            return limit >= self.committed_count and limit >= count_stable_tokens(hypothesis)

        draft = previous_tokens[self.committed_count :]
        hypothesis = yield from self._partial_search(context, self._get_prefix(), draft, should_stop)
        self.hypothesis = yield from self._postprocess_hypothesis(context, hypothesis, constraint)
        self.has_ended = not should_stop(self.hypothesis)
        self.commit_words(count_stable_tokens(self.hypothesis))

    def finish(self, context: SearchContext, constraint: DecodingConstraint | None = None) -> Job[None]:
        """Decode the complete source in `context` to its end, and commit all tokens."""
        draft = self.hypothesis.tokens[self.committed_count :]
        hypothesis = yield from find_best_hypothesis(context, self._get_prefix(), self._beam, draft)
        yield from self.commit_hypothesis(hypothesis, context, constraint)

    def commit_hypothesis(
        self, hypothesis: Hypothesis, context: SearchContext, constraint: DecodingConstraint | None
    ) -> Job[None]:
        """Apply `constraint` to the complete `hypothesis`, and commit all tokens of the result."""
        self.hypothesis = yield from self._postprocess_hypothesis(context, hypothesis, constraint)
        self.committed_count, self.has_ended = len(self.hypothesis.tokens), True

    def _postprocess_hypothesis(
        self, context: SearchContext, hypothesis: Hypothesis, constraint: DecodingConstraint | None
    ) -> Job[Hypothesis]:
        """Turn the result of a search into the decoder's hypothesis. A subclass may add corrections."""
        prefix = self._get_prefix()
        hypothesis = replace(hypothesis, replacements=prefix.replacements)  # committed text never changes
        return (yield from constraint(context, prefix, hypothesis)) if constraint else hypothesis

    def _get_prefix(self) -> Hypothesis:
        return self.hypothesis.get_prefix(self.committed_count)
