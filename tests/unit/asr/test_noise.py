from dataclasses import replace

import numpy as np
import pytest

from st.asr.noise import is_noise
from st.audio.segmenter import SpeechSegment
from tests.support.recordings import make_silence


@pytest.mark.parametrize(
    ("voiced_window_count", "peak_probability", "first_log_prob", "expected"),
    [
        (4, 0.89, -1.2, True),
        (4, 0.89, -0.2, False),
        (4, 0.99, -1.2, False),
        (12, 0.89, -1.2, False),
        (12, 0.65, -1.2, True),
        (12, 0.65, -0.2, False),
    ],
)
def test_short_sound_is_judged_by_its_first_token(
    voiced_window_count, peak_probability, first_log_prob, expected
):
    sound = SpeechSegment(0, make_silence(0.6), np.arange(19) < voiced_window_count, peak_probability)
    assert is_noise(sound, 0, [first_log_prob, -0.1]) == expected


def test_loop_of_probable_tokens_does_not_make_noise_speech():
    sound = SpeechSegment(0, make_silence(1.1), np.arange(34) < 17, 0.95)
    log_probs = [-2.4, -1.1, -0.8, *[-0.1] * 12]
    assert is_noise(sound, 0.37, log_probs)
    assert not is_noise(replace(sound, peak_probability=0.99), 0.37, log_probs)
