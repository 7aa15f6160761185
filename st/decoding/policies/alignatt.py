"""The AlignAtt policy (Papi et al., 2023)."""

from st.decoding.policies.base import Policy, PolicyInput


class AlignAtt(Policy):
    """Commits up to the first token whose attention peaks in the last `wait_s` seconds of the source."""

    def count_stable_tokens(self, state: PolicyInput, /) -> int:
        source, alignment = state.source, state.hypothesis.alignment
        for index in range(state.committed_token_count, len(alignment)):
            if source.find_peak_s(alignment[index]) > source.duration_s - self.wait_s:
                return index
        return len(alignment)
