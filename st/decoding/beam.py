"""Beam search, ranked by the mean log-probability per token."""

from typing import NamedTuple

from st.decoding.hypothesis import Hypothesis, SearchContext
from st.engine.requests import Branch, DecodeOutput, Job


class _Candidate(NamedTuple):
    """A possible next token of the beam `parent`, whose last decoder step gave `output`."""

    score: float  # the sum of the log-probabilities, with that of `token`
    token: int
    log_prob: float
    parent: Hypothesis
    output: DecodeOutput

    def build_hypothesis(self, context: SearchContext) -> Hypothesis:
        attention = context.get_content_attention(self.output.alignment[0])
        return self.parent.with_token(self.token, self.log_prob, attention)


def beam_search(context: SearchContext, prefix: Hypothesis, beam_size: int) -> Job[list[Hypothesis]]:
    """Return up to `beam_size` continuations of `prefix`, best first.

    The search stops when `beam_size` hypotheses have finished and no active beam scores better than the best
    of them, or else at `context.max_tokens`.
    """
    root, first_output = yield from context.prefill(prefix, beam_size=beam_size)
    beams, outputs = [(sum(root.log_probs), root)], [first_output]
    finished: list[tuple[float, Hypothesis]] = []
    for length in range(len(prefix.tokens) + 1, context.max_tokens + 1):
        candidates = [
            _Candidate(score + log_prob, token, log_prob, beam, output)
            for (score, beam), output in zip(beams, outputs, strict=True)
            for token, log_prob in context.get_candidates(beam, output, 0)[: beam_size + 1]
        ]
        candidates.sort(key=lambda candidate: -candidate.score)
        finished += [
            (candidate.score / length, candidate.parent)
            for candidate in candidates[:beam_size]
            if candidate.token == context.eos_token
        ]
        min_score = candidates[0].score - context.beam_margin
        active = [
            candidate
            for candidate in candidates
            if candidate.token != context.eos_token and candidate.score >= min_score
        ][:beam_size]
        if not active or (
            len(finished) >= beam_size and active[0].score / length <= max(score for score, _ in finished)
        ):
            break
        beams = [(candidate.score, candidate.build_hypothesis(context)) for candidate in active]
        branches = [Branch([candidate.token], candidate.output.cache) for candidate in active]
        outputs = yield context.build_decode_request(branches, beam_size)
    else:
        finished += [(score / max(1, len(beam.tokens)), beam) for score, beam in beams]
    return [hypothesis for _, hypothesis in sorted(finished, key=lambda scored: -scored[0])[:beam_size]]
