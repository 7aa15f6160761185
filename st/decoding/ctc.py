"""Joint CTC/attention scoring with CTC prefix probabilities (Watanabe et al., 2017)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_MIN_LOG_PROB = -40.0  # so that a hypothesis which CTC rules out can still be continued


class _PrefixState(NamedTuple):
    """The CTC forward variables of one token prefix, as log-probabilities.

    Index t of each array covers the paths through the first t frames that collapse to exactly the prefix.
    """

    non_blank: np.ndarray  # [frames + 1]: paths that end in the prefix's last token
    blank: np.ndarray  # [frames + 1]: paths that end in a blank
    prefix_log_prob: float  # that the label sequence of all frames starts with the prefix


class CtcPrefixScorer:
    """Scores the continuations of hypotheses about one source, and caches the state of each prefix.

    `frame_log_probs` is the CTC output, [frames, vocabulary]. `weight` is CTC's share of the joint score.
    """

    def __init__(self, frame_log_probs: np.ndarray, blank_token: int, eos_token: int, weight: float) -> None:
        self._frame_log_probs, self._eos_token, self._weight = frame_log_probs, eos_token, weight
        self._blank_sums = self._accumulate_log_probs(blank_token)
        self._states: dict[tuple[int, ...], _PrefixState] = {
            (): _PrefixState(np.full(len(frame_log_probs) + 1, -np.inf), self._blank_sums, 0.0)
        }

    def rescore_candidates(
        self, tokens: tuple[int, ...], candidates: Sequence[tuple[int, float]]
    ) -> list[tuple[int, float]]:
        """Return the decoder's `candidates` for the token after `tokens` with joint scores, best first."""
        next_tokens, decoder_log_probs = map(np.array, zip(*candidates, strict=True))
        ctc_log_probs = self.compute_log_probs(tokens, next_tokens)
        scores = (1 - self._weight) * decoder_log_probs + self._weight * ctc_log_probs
        return sorted(zip(next_tokens.tolist(), scores.tolist(), strict=True), key=lambda scored: -scored[1])

    def compute_log_probs(self, tokens: tuple[int, ...], next_tokens: np.ndarray) -> np.ndarray:
        """Return the CTC log-probability of each of `next_tokens`, given the prefix `tokens`."""
        state = self._compute_state(tokens)
        is_eos = next_tokens == self._eos_token
        if state.prefix_log_prob == -np.inf:  # the prefix needs more frames than there are
            return np.where(is_eos, 0, _MIN_LOG_PROB)
        is_repeat = next_tokens == (tokens or [-1])[-1]
        starts = _compute_entry_log_probs(state, is_repeat) + self._frame_log_probs[:, next_tokens].T
        complete_log_prob = np.logaddexp(state.non_blank[-1], state.blank[-1])
        totals = np.where(is_eos, complete_log_prob, np.logaddexp.reduce(starts, 1))
        return np.maximum(totals - state.prefix_log_prob, _MIN_LOG_PROB)

    def _compute_state(self, tokens: tuple[int, ...]) -> _PrefixState:
        """Return the state of `tokens`, extending that of their longest cached prefix.

        The recursion over the frames needs no loop: it is a cumulative sum once the cumulative products of
        the frame probabilities are divided out.
        """
        cached_count = next(count for count in range(len(tokens), -1, -1) if tokens[:count] in self._states)
        for count in range(cached_count, len(tokens)):
            parent, token = self._states[tokens[:count]], tokens[count]
            (entry,) = _compute_entry_log_probs(parent, np.array([count > 0 and tokens[count - 1] == token]))
            token_sums = self._accumulate_log_probs(token)
            non_blank = np.append(-np.inf, token_sums[1:] + np.logaddexp.accumulate(entry - token_sums[:-1]))
            blank = np.append(
                -np.inf, self._blank_sums[1:] + np.logaddexp.accumulate((non_blank - self._blank_sums)[:-1])
            )
            prefix_log_prob = np.logaddexp.reduce(entry + self._frame_log_probs[:, token])
            self._states[tokens[: count + 1]] = _PrefixState(non_blank, blank, float(prefix_log_prob))
        return self._states[tokens]

    def _accumulate_log_probs(self, token: int) -> np.ndarray:
        """Return [frames + 1]: at index t, the sum of `token`'s log-probabilities in the first t frames."""
        return np.append(0, self._frame_log_probs[:, token].cumsum(dtype=np.float64))


def _compute_entry_log_probs(state: _PrefixState, is_repeat: np.ndarray) -> np.ndarray:
    """Return [next tokens, frames]: the log-probability of the paths after which a token can start there.

    A token for which `is_repeat` is true equals the prefix's last token, so a blank must precede it.
    """
    return np.where(is_repeat[:, None], state.blank, np.logaddexp(state.non_blank, state.blank))[:, :-1]
