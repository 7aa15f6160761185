"""Detects noise that passed the VAD, for which Whisper would hallucinate words."""

from collections.abc import Sequence
from statistics import fmean

from st.audio.segmenter import SpeechSegment

_CONFIDENT_VAD_PROBABILITY = 0.98  # real speech reaches this peak, even a single word
_LOW_VAD_PROBABILITY = 0.85  # even a word in noise exceeds this peak
# A sound with less voiced audio is judged by its first token. The second limit is for a low VAD probability.
_SHORT_SOUND_S, _LOW_VAD_SHORT_SOUND_S = 0.25, 0.75
_MIN_FIRST_LOG_PROB = -0.7


def is_noise(speech: SpeechSegment, no_speech: float, log_probs: Sequence[float]) -> bool:
    """Return whether the `no_speech` probability is high and the tokens' `log_probs`, if any, are low.

    The thresholds are easier to meet if the VAD was not confident about `speech` either.
    """
    if speech.peak_probability >= _CONFIDENT_VAD_PROBABILITY:
        return no_speech > 0.6 and (not log_probs or fmean(log_probs) < -1.0)
    # large-v3-turbo classifies everything as speech, so a short sound is judged by its first token alone.
    short_s = _LOW_VAD_SHORT_SOUND_S if speech.peak_probability < _LOW_VAD_PROBABILITY else _SHORT_SOUND_S
    if speech.voiced_s < short_s and log_probs and log_probs[0] < _MIN_FIRST_LOG_PROB:
        return True
    # A loop, as in "Hmmmm", raises the mean, so the first tokens are also judged alone.
    return no_speech > 0.2 and (not log_probs or min(fmean(log_probs), fmean(log_probs[:3])) < -0.7)
