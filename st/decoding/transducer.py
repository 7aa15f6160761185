"""Search for RNN-T and token-and-duration transducers (TDT). A beam of 1 is their usual greedy search.

Every hypothesis takes one step at a time, so that each step is one request. A step emits a token or the
blank, and advances by the most probable duration. Durations do not count towards the score. Of two hypotheses
with the same tokens, only the better one survives, so the beam holds different texts, not different timings.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from st.decoding.boosting import NO_MATCH, PhraseBoost, PhraseMatch
from st.engine.backends.base import TransducerScores
from st.engine.requests import BatchRunner, Job, TransducerRequest
from st.models.transducer import Transducer

_BEAM_MARGIN = 12.0  # a hypothesis whose score is this far below the best is pruned


class Emission(NamedTuple):
    """One output token, with what is needed to resume the search after it."""

    token: int
    log_prob: float
    frame: int
    next_frame: int  # `frame` plus the token's duration
    state: np.ndarray  # of the prediction network, before it reads `token`


type Emissions = tuple[Emission, ...]


def shift_emissions(emissions: Emissions, offset: int) -> Emissions:
    """Return `emissions` with `offset` added to their frames, but none before frame 0."""
    return tuple(
        each._replace(frame=max(0, each.frame + offset), next_frame=max(0, each.next_frame + offset))
        for each in emissions
    )


@dataclass(frozen=True, eq=False)
class TransducerContext:
    """A model, its encoding of a segment, and the limits of a search on that."""

    model: Transducer
    runner: BatchRunner
    frames: np.ndarray  # [frames, size]: the input of the joint network
    token_mask: np.ndarray  # [vocab_size]: 0, or -inf for a token that must not be emitted
    boost: PhraseBoost | None = None


class _Path(NamedTuple):
    score: float
    emissions: Emissions
    tokens: tuple[int, ...]  # those after the prefix
    frame: int
    frame_token_count: int = 0  # the tokens that were emitted at `frame`
    match: PhraseMatch = NO_MATCH


def search_transducer(context: TransducerContext, prefix: Emissions, beam_size: int) -> Job[list[Emissions]]:
    """Return up to `beam_size` continuations of `prefix` to the last frame, best first."""
    model, frame_count = context.model, len(context.frames)
    start = Emission(model.blank_token, 0, 0, 0, np.zeros(model.config.state_size, np.float32))
    paths = [_Path(0, (start, *prefix), (), (prefix[-1] if prefix else start).next_frame)]
    while active := [path for path in paths if path.frame < frame_count]:
        scores = yield TransducerRequest(
            context.runner,
            [path.emissions[-1].token for path in active],
            [path.emissions[-1].state for path in active],
            [context.frames[path.frame] for path in active],
        )
        paths = [path for path in paths if path.frame >= frame_count]
        for row, path in enumerate(active):
            paths += _extend_path(context, path, scores, row, beam_size)
        paths = _prune_paths(paths, beam_size)
    paths.sort(key=lambda path: path.match.unconfirmed_bonus - path.score)
    return [path.emissions[1:] for path in paths]


def _extend_path(
    context: TransducerContext, path: _Path, scores: TransducerScores, row: int, beam_size: int
) -> list[_Path]:
    """Return the likely extensions of `path` by one step, whose output is `row` of `scores`."""
    model, log_probs = context.model, scores.log_probs[row] + context.token_mask
    tokens = (
        [int(log_probs.argmax())]
        if beam_size == 1
        else np.argpartition(-log_probs, beam_size)[:beam_size].tolist()
    )
    if context.boost:
        tokens = list(dict.fromkeys([*tokens, *context.boost.get_next_tokens(path.match)]))
    durations = model.config.durations
    duration = durations[scores.duration_logits[row].argmax()] if durations else 0
    is_frame_full = path.frame_token_count + 1 >= model.max_tokens_per_frame
    next_frame, extensions = path.frame + max(duration, is_frame_full), []
    for token in tokens:
        log_prob = float(log_probs[token])
        if token == model.blank_token:
            frame = path.frame + max(1, duration)
            extensions.append(path._replace(score=path.score + log_prob, frame=frame, frame_token_count=0))
            continue
        match, bonus = context.boost.advance(path.match, token) if context.boost else (NO_MATCH, 0)
        emissions = *path.emissions, Emission(token, log_prob, path.frame, next_frame, scores.states[row])
        token_count = path.frame_token_count + 1 if next_frame == path.frame else 0
        extensions.append(
            _Path(
                path.score + log_prob + bonus,
                emissions,
                (*path.tokens, token),
                next_frame,
                token_count,
                match,
            )
        )
    return extensions


def _prune_paths(paths: Sequence[_Path], beam_size: int) -> list[_Path]:
    """Return the best `beam_size` of `paths` that have different tokens, best first."""
    ranked = sorted(paths, key=lambda path: -path.score)
    best_by_tokens: dict[tuple[int, ...], _Path] = {}
    for path in ranked:
        if path.score >= ranked[0].score - _BEAM_MARGIN:
            best_by_tokens.setdefault(path.tokens, path)
    return list(best_by_tokens.values())[:beam_size]
