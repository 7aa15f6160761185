"""Phrase boosting: a hypothesis earns a bonus for each token of a phrase, if it completes the phrase."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple


class PhraseMatch(NamedTuple):
    """How far the end of a hypothesis matches the start of a phrase."""

    tokens: tuple[int, ...]
    unconfirmed_bonus: float  # earned since the last complete phrase, and lost if the match breaks


NO_MATCH = PhraseMatch((), 0)


class PhraseBoost:
    """Adds `token_bonus` to the score for each token of `phrases`."""

    def __init__(self, phrases: Iterable[Sequence[int]], token_bonus: float) -> None:
        self._phrases, self._token_bonus = set(map(tuple, phrases)), token_bonus
        self._continuations: dict[tuple[int, ...], set[int]] = {}  # by each proper prefix of a phrase
        for phrase in self._phrases:
            for index, token in enumerate(phrase):
                self._continuations.setdefault(phrase[:index], set()).add(token)

    def get_next_tokens(self, match: PhraseMatch) -> list[int]:
        """Return the tokens that continue `match`, or start a phrase."""
        return sorted({*self._continuations.get(match.tokens, ()), *self._continuations.get((), ())})

    def advance(self, match: PhraseMatch, token: int) -> tuple[PhraseMatch, float]:
        """Return the match after `token`, and the change in score."""
        change = 0.0
        if token not in self._continuations.get(match.tokens, ()):
            match, change = NO_MATCH, -match.unconfirmed_bonus
            if token not in self._continuations.get((), ()):
                return match, change
        tokens = *match.tokens, token
        unconfirmed_bonus = 0 if tokens in self._phrases else match.unconfirmed_bonus + self._token_bonus
        return PhraseMatch(tokens, unconfirmed_bonus), change + self._token_bonus
