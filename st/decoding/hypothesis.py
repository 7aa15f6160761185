"""The input of a search, `SearchContext`, and its result, `Hypothesis`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from st.decoding.ctc import CtcPrefixScorer
from st.decoding.loops import is_looping
from st.engine.model_runner import ModelRunner
from st.engine.requests import Branch, DecodeOutput, DecodeRequest, Encoding, Job
from st.text.words import TokenSpan

_EXTRA_CTC_CANDIDATES = 6  # CTC rescoring can promote a token from outside the beam
_FORCED_EOS_LOG_PROB = -10.0  # so that beam search does not prefer a loop, whose tokens are all likely


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """Output tokens, without the prompt and the end token."""

    tokens: tuple[int, ...] = ()
    log_probs: tuple[float, ...] = ()  # of each token
    alignment: tuple[np.ndarray, ...] = ()  # each token's cross-attention over the source's content
    replacements: tuple[TokenSpan, ...] = ()  # text that is shown instead of tokens; a search discards them

    def with_token(self, token: int, log_prob: float, attention: np.ndarray) -> Hypothesis:
        """Return a copy with `token` appended, and without replacements."""
        return Hypothesis((*self.tokens, token), (*self.log_probs, log_prob), (*self.alignment, attention))

    def get_prefix(self, count: int) -> Hypothesis:
        """Return the first `count` tokens, with the replacements that lie entirely within them."""
        replacements = tuple(span for span in self.replacements if span.end <= count)
        return Hypothesis(self.tokens[:count], self.log_probs[:count], self.alignment[:count], replacements)

    def compute_confidence(self, span: TokenSpan) -> float:
        """Return the geometric mean of the probabilities of the tokens in `span`, to three decimals."""
        return round(math.exp(fmean(self.log_probs[span.start : span.end])), 3)


@dataclass(frozen=True, eq=False)
class SearchContext:
    """A model, an encoded source, and the prompt and limits for decoding one output from it."""

    runner: ModelRunner
    encoding: Encoding
    prompt: Sequence[int]
    eos_token: int
    max_tokens: int
    content_positions: slice  # the source positions that are neither padding nor special tokens
    suppressed_first: Sequence[int] = ()  # tokens with which the output must not start
    min_repeat_positions: int = 0  # `min_advance` of `is_looping`; 0 disables loop detection
    beam_margin: float = math.inf  # a beam whose score is this far below the best is pruned
    ctc_scorer: CtcPrefixScorer | None = None  # rescores every candidate token
    # [content positions, audio frames]: maps attention onto the audio if the source is not itself the audio,
    # as in the translation stage of a multi-decoder.
    frame_weights: np.ndarray | None = None

    def prefill(
        self, prefix: Hypothesis, draft: Sequence[int] = (), beam_size: int = 1
    ) -> Job[tuple[Hypothesis, DecodeOutput]]:
        """Run the decoder over the prompt, `prefix` and `draft` in one pass.

        Return `prefix` with its attention over the current source, and an output of `len(draft) + 1` rows:
        the scores and attention for the token after `prefix`, and for the one after each token of `draft`.
        """
        branch = Branch([*self.prompt, *prefix.tokens, *draft])
        top_k = self._get_top_k(beam_size) + len(self.suppressed_first)
        (output,) = yield DecodeRequest(self.runner, self.encoding, [branch], len(draft) + 1, top_k)
        alignment, prefix_length = output.alignment[len(self.prompt) - 1 :], len(prefix.tokens)
        prefix_alignment = tuple(self.get_content_attention(alignment[:prefix_length]))
        realigned = Hypothesis(prefix.tokens, prefix.log_probs, prefix_alignment)
        return realigned, output._replace(alignment=alignment[prefix_length:])

    def build_decode_request(self, branches: Sequence[Branch], beam_size: int) -> DecodeRequest:
        """Return the request for one decoder step on each of `branches`."""
        top_k = self._get_top_k(beam_size)
        return DecodeRequest(
            self.runner, self.encoding, branches, top_k=top_k, allow_multi_step=beam_size == 1
        )

    def get_content_attention(self, alignment: np.ndarray) -> np.ndarray:
        """Restrict rows of `DecodeOutput.alignment` to the content, and apply any `frame_weights`."""
        content = alignment[..., self.content_positions]
        return content if self.frame_weights is None else content @ self.frame_weights

    def get_candidates(
        self, hypothesis: Hypothesis, output: DecodeOutput, row: int
    ) -> list[tuple[int, float]]:
        """Return the (token, log-probability) pairs in `row` of `output` that may follow `hypothesis`.

        The best comes first. If `hypothesis` is looping, the only candidate is the end token.
        """
        candidates = list(zip(output.tokens[row], output.log_probs[row], strict=True))
        if self.ctc_scorer:
            candidates = self.ctc_scorer.rescore_candidates(hypothesis.tokens, candidates)
        if not hypothesis.tokens:
            return [candidate for candidate in candidates if candidate[0] not in self.suppressed_first]
        if self.min_repeat_positions and is_looping(
            hypothesis.tokens, hypothesis.alignment, self.min_repeat_positions
        ):
            return [(self.eos_token, _FORCED_EOS_LOG_PROB)]
        return candidates

    def _get_top_k(self, beam_size: int) -> int:
        """Return how many candidates a step must score. One of them may be the end token."""
        return beam_size + 1 + (_EXTRA_CTC_CANDIDATES if self.ctc_scorer else 0)
