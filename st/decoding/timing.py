"""Token timestamps from the decoder's cross-attention."""

import numpy as np


def find_token_start_frames(attention: np.ndarray) -> np.ndarray:
    """Return the first frame of each token in the best monotonic alignment of `attention`, [tokens, frames].

    The alignment assigns each frame to one token, and maximizes the sum of the assigned attention weights,
    which are first standardized over the tokens.
    """
    standardized = (attention - attention.mean(0)) / (attention.std(0) + 1e-9)
    cumulative_rows = np.pad(standardized.cumsum(1), ((0, 0), (1, 0)))
    best_scores = cumulative_rows[0]  # at index f: the score of the tokens so far if they end before frame f
    start_scores = []  # for each further token: the score of starting it at each frame, less a constant
    for cumulative in cumulative_rows[1:]:
        start_scores.append(best_scores - cumulative)
        best_scores = cumulative + np.maximum.accumulate(start_scores[-1])
    starts = [attention.shape[1]]
    for scores in reversed(start_scores):
        starts.append(int(scores[: starts[-1] + 1].argmax()))
    return np.array([0, *starts[:0:-1]])
