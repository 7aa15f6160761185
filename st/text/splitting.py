"""Chooses where to split a text that has to be translated in parts."""

from collections.abc import Sequence
from itertools import accumulate, chain

from st.events import Word
from st.text.glossary.terms import Term
from st.text.phrases import compute_break_cost, is_function_word
from st.text.sentences import may_end_sentence

_CAPITALIZED_NOUN_LANGUAGES = ("de", "lb")
_COST_PER_WORD = 1.0  # of the distance from a preferred index
_MAX_DISTANCE = 12  # words


def find_split_index(words: Sequence[str], lang: str, preferred_index: int, min_index: int = 0) -> int:
    """Return the best boundary near `preferred_index`, from `min_index` to `len(words)` inclusive."""
    preferred_index = max(preferred_index, min_index)
    indices = range(
        max(min_index, preferred_index - _MAX_DISTANCE), min(len(words), preferred_index + _MAX_DISTANCE) + 1
    )
    return min(
        indices,
        key=lambda index: get_split_cost(words, index, lang) + _COST_PER_WORD * abs(index - preferred_index),
    )


def find_middle_index(words: Sequence[str], lang: str, min_index: int = 0) -> int:
    """Return the best boundary in the middle 60% of `words`, or `min_index` if that comes later."""
    margin = max(1, len(words) // 5)
    indices = range(max(min_index, margin), len(words) - margin + 1)
    return min(
        indices,
        key=lambda index: (get_split_cost(words, index, lang), abs(2 * index - len(words))),
        default=min_index,
    )


def move_out_of_terms(words: Sequence[str], index: int, terms: Sequence[Term]) -> int:
    """Return the first inner boundary from `index` on, or else before it, that divides none of `terms`."""
    offsets = list(accumulate(map(len, words), initial=0))
    candidates = chain(range(index, len(words)), range(index - 1, 0, -1))
    return next(
        (
            candidate
            for candidate in candidates
            if not any(term.start < offsets[candidate] < term.end for term in terms)
        ),
        index,
    )


def get_split_cost(words: Sequence[str], index: int, lang: str) -> float:
    """Return the cost of a split before `words[index]`, on the scale of `compute_break_cost`."""
    if index in (0, len(words)):
        return 0
    previous, following = words[index - 1], words[index]
    is_capitalized = following.strip().lstrip("\"'“‘„«¿¡(")[:1].isupper()
    # Recognizers often omit a full stop and keep the capital letter after it.
    if is_capitalized and is_function_word(following, lang) and not is_function_word(previous, lang):
        return 0.5
    if may_end_sentence(previous):
        return 1.5
    cost = compute_break_cost(Word(previous, 0, 0, 1), Word(following, 0, 0, 1), lang)
    if is_capitalized and lang not in _CAPITALIZED_NOUN_LANGUAGES:
        cost /= 2
    is_repeat_start = "".join(words[index : index + 2]).casefold() == "".join(words[:2]).casefold()
    return min(cost, 3.5) if is_repeat_start else cost
