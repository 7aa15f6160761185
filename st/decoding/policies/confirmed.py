"""The default policy: AlignAtt, with LocalAgreement for tokens of low probability."""

import math

from st.decoding.policies.alignatt import AlignAtt
from st.decoding.policies.base import PolicyInput
from st.decoding.policies.local_agreement import count_agreed_tokens

_CONFIDENT_LOG_PROB = math.log(0.8)


class ConfirmedAlignAtt(AlignAtt):
    """Commits as AlignAtt does, but a low-probability token only if the previous update also produced it.

    With little audio, the model sometimes hallucinates words whose attention is not on the newest audio.
    AlignAtt alone would commit them.
    """

    def count_stable_tokens(self, state: PolicyInput, /) -> int:
        aligned_count, log_probs = super().count_stable_tokens(state), state.hypothesis.log_probs
        unconfirmed = range(count_agreed_tokens(state), aligned_count)
        return next((index for index in unconfirmed if log_probs[index] < _CONFIDENT_LOG_PROB), aligned_count)
