"""Omissions are detected from cross-attention and from copied source words."""

import numpy as np
import pytest

from st.mt.omissions import Gap, SourceAlignment, find_copied_span


def create_alignment(attended_indices, word_count, sink_weight=0):
    """Return an alignment whose tokens attend to `attended_indices`, and to a sink at the last word."""
    rows = np.eye(word_count)[attended_indices] + 0.01
    rows[:, -1] += sink_weight
    return SourceAlignment(list(rows), lambda: np.arange(word_count))


@pytest.mark.parametrize("sink_weight", [0, 5])
@pytest.mark.parametrize(
    ("attended_indices", "expected"),
    [
        ([*range(20)], None),
        ([*range(10, 20), *range(10)], None),
        ([*range(8), *range(9, 20)], None),
        ([*range(6), *range(14, 20)], Gap(6, 14)),
        ([*range(8, 20)], Gap(0, 8)),
        ([*range(12)], Gap(12, 20)),
    ],
)
def test_gap_is_the_unattended_span(attended_indices, expected, sink_weight):
    assert create_alignment(attended_indices, 20, sink_weight).find_gap() == expected


def test_long_verbatim_run_is_a_gap_and_a_name_is_not():
    words = "He said that we should all go home early to New York City".split()
    assert find_copied_span(words, "Er sagte, that we should all go home early nach Hause".split()) == Gap(
        2, 9
    )
    assert find_copied_span(words, "Er sagte, wir sollten früh nach New York City fahren".split()) is None


def test_copied_title_is_no_gap():
    title = "The Strange Case of Dr Jekyll and Mr Hyde".split()
    assert find_copied_span(["She", "read", *title], ["Sie", "las", *title]) is None
