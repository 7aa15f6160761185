"""Loop detection and token timing, both of which read the cross-attention."""

import numpy as np
import pytest

from st.decoding.loops import is_looping
from st.decoding.timing import find_token_start_frames


@pytest.mark.parametrize(
    ("copy_count", "peak_frames", "expected"),
    [
        (3, [0, 5, 6, 8, 6, 7, 8, 5, 7, 9], True),
        (3, [0, 5, 6, 8, 6, 7, 16, 22, 23, 25], False),  # the phrase was spoken three times
        (2, [0, 5, 6, 8, 5, 6, 8], False),
    ],
)
def test_repetition_is_a_loop_only_if_its_attention_does_not_advance(copy_count, peak_frames, expected):
    assert is_looping((9, *(1, 2, 3) * copy_count), tuple(np.eye(30)[peak_frames]), 4) == expected


def test_token_start_frames_are_monotonic():
    attention = np.zeros((3, 30))
    attention[0, :10] = attention[1, 10:18] = attention[2, 18:] = 0.1
    attention[2, 3] = 0.9  # a peak inside the first token's frames
    assert find_token_start_frames(attention).tolist() == [0, 10, 18]
