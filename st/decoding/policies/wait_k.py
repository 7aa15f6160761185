"""The wait-k policy (Ma et al., 2019)."""

from st.decoding.policies.base import SECONDS_PER_WORD, Policy, PolicyInput
from st.text.words import split_words


class WaitK(Policy):
    """Keeps the output k words behind the source.

    Speech has no word boundaries to count, so both the source's length and k, which is `wait_s`, are
    converted to words at `SECONDS_PER_WORD`.
    """

    def count_stable_tokens(self, state: PolicyInput, /) -> int:
        source_word_count = round(state.source.duration_s / SECONDS_PER_WORD)
        k = max(1, round(self.wait_s / SECONDS_PER_WORD))
        words = split_words(state.vocabulary, state.hypothesis.tokens)[: max(0, source_word_count - k)]
        return words[-1].end if words else 0
