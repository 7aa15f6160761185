import math

import numpy as np

from st.decoding.draft import is_draft_better
from st.decoding.hypothesis import Hypothesis


def create_hypothesis(*tokens):
    """Each of `tokens` is (token, probability, source position)."""
    ids, probabilities, positions = zip(*tokens, strict=True)
    return Hypothesis(ids, tuple(map(math.log, probabilities)), tuple(np.eye(200)[list(positions)]))


def test_draft_and_greedy_output_are_compared_over_the_same_audio():
    short = [(1, 0.12, 10), (2, 0.5, 30)]
    complete = [(3, 0.16, 10), (4, 0.25, 12), (5, 0.9, 20), (6, 0.9, 30)]
    next_sentence = [(7, 0.99, 100 + index) for index in range(6)]
    assert not is_draft_better(create_hypothesis(*short), create_hypothesis(*complete, *next_sentence))
    assert is_draft_better(create_hypothesis(*complete), create_hypothesis(*short, *next_sentence))


def test_draft_that_agrees_with_the_greedy_output_is_not_preferred():
    greedy = create_hypothesis((1, 0.9, 10), (2, 0.9, 20), (3, 0.1, 30))
    assert not is_draft_better(greedy.get_prefix(2), greedy)
