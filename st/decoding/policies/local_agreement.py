"""The LocalAgreement policy (Liu et al., 2020)."""

from st.decoding.policies.base import Policy, PolicyInput

_MIN_UPDATE_INTERVAL_S = 0.25


class LocalAgreement(Policy):
    """Commits the common prefix of the hypotheses of two consecutive updates, which are `wait_s` apart."""

    @property
    def update_interval_s(self) -> float:
        return max(self.wait_s, _MIN_UPDATE_INTERVAL_S)

    def count_stable_tokens(self, state: PolicyInput, /) -> int:
        return count_agreed_tokens(state)


def count_agreed_tokens(state: PolicyInput) -> int:
    """Return the length of the common prefix of `state.hypothesis` and `state.previous_tokens`."""
    pairs = list(zip(state.hypothesis.tokens, state.previous_tokens, strict=False))
    return next((index for index, (new, old) in enumerate(pairs) if new != old), len(pairs))
