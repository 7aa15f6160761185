"""The interface of a simultaneous policy: the `Policy` base class and the input that it decides on."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from st.decoding.hypothesis import Hypothesis
from st.text.tokenizers.vocabulary import Vocabulary

SECONDS_PER_WORD = 0.3  # the nominal duration of a spoken word


@dataclass(frozen=True)
class SourceTimeline:
    """The source that has been received so far, on a time axis that starts with its segment or sentence.

    A text source counts `SECONDS_PER_WORD` for each word, so that one policy serves speech and text.
    """

    times_s: np.ndarray  # [source positions]: the time of each column of `Hypothesis.alignment`
    duration_s: float  # of the audio so far, or of a text's committed words; pending words lie beyond it
    smoothing_width: int = 1  # the number of positions in the moving sum that `find_peak_s` applies

    def find_peak_s(self, attention: np.ndarray) -> float:
        """Return the time at which `attention`, one token's row of the alignment, peaks after smoothing."""
        window = np.ones(min(self.smoothing_width, len(attention)))
        return float(self.times_s[np.convolve(attention, window, "same").argmax()])


@dataclass(frozen=True)
class PolicyInput:
    """The state of one output at one update."""

    hypothesis: Hypothesis  # the best output for `source`, which starts with the committed tokens
    committed_token_count: int
    previous_tokens: tuple[int, ...]  # the previous update's hypothesis; empty at the first update
    source: SourceTimeline
    vocabulary: Vocabulary  # converts the tokens to text, with the functions of `st.text.words`


@dataclass(frozen=True)
class Policy(ABC):
    """Decides how many tokens of an unfinished output to commit. Committed text is never changed.

    To add a policy, implement `count_stable_tokens` in a subclass. Register the class under the entry point
    group `st.policies`, or give it on the command line as `package.module:Class`.

    The class is called with one argument, `wait_s`. This is the `latency` setting in seconds, or a multiple
    of it for a translation and for speech that is recognized with low confidence. A policy should commit
    later when it is larger.

    One instance serves several outputs and threads at once, so it must keep no state between calls.
    """

    wait_s: float

    @property
    def update_interval_s(self) -> float:
        """The minimum duration of new audio between two updates."""
        return 0.5

    @abstractmethod
    def count_stable_tokens(self, state: PolicyInput, /) -> int:
        """Return how many leading tokens of `state.hypothesis` may be committed, with the committed ones.

        The decoder rounds the count down to whole words, and treats one below `state.committed_token_count`
        as that. When a segment closes, it commits the rest without consulting the policy.

        This is also called while the hypothesis grows, token by token, so it must be fast: the search stops
        when it is several tokens past the returned count.
        """
