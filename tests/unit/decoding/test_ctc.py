"""CTC prefix scores, checked against an enumeration of all alignments."""

from collections import Counter
from itertools import groupby, product

import numpy as np

from st.decoding.ctc import CtcPrefixScorer


def test_prefix_scores_are_sums_over_all_alignments():
    blank, eos, frame_count = 0, 3, 6
    probabilities = np.random.default_rng(0).dirichlet(np.ones(3), frame_count)
    text_probabilities = Counter()
    for alignment in product(range(3), repeat=frame_count):
        text = tuple(token for token, _ in groupby(alignment) if token != blank)
        text_probabilities[text] += probabilities[range(frame_count), alignment].prod()

    def sum_with_prefix(*prefix):
        return sum(
            probability for text, probability in text_probabilities.items() if text[: len(prefix)] == prefix
        )

    log_probs = np.log(np.pad(probabilities, ((0, 0), (0, 1)), constant_values=1e-30))
    scorer = CtcPrefixScorer(log_probs, blank, eos, 1)
    for prefix in [(), (1,), (2, 2), (1, 2, 2, 1), (1, 1, 1)]:
        joint = np.array(
            [sum_with_prefix(*prefix, 1), sum_with_prefix(*prefix, 2), text_probabilities[prefix]]
        )
        actual = np.exp(scorer.compute_log_probs(prefix, np.array([1, 2, eos])))
        np.testing.assert_allclose(actual, joint / sum_with_prefix(*prefix), atol=1e-12)
    assert scorer.rescore_candidates((1,) * 9, [(1, -0.1), (eos, -5)])[0][0] == eos
