"""Synthesizes the phrases of a live session, faster when the playback falls behind."""

from dataclasses import replace

from st.events import Spoken
from st.text.sentences import is_sentence_end
from st.tts.voice import MAX_SPEED, Phrase, Voice

# The speed rises linearly from 1 to `MAX_SPEED` between these two queue delays.
_MIN_DELAY_S, _MAX_DELAY_S = 0.5, 6.0
_SENTENCE_PAUSE_S, _PHRASE_PAUSE_S = 0.25, 0.05


class Narrator:
    """Tracks the queue of a listener who plays the phrases back to back. The caller supplies the time."""

    def __init__(self, voice: Voice) -> None:
        self._voice, self._playback_end_s = voice, 0.0

    def get_queue_delay_s(self, now_s: float) -> float:
        """Return how long a phrase that is committed at `now_s` waits before its playback starts."""
        return max(0, self._playback_end_s - now_s)

    def say(self, phrase: Phrase, now_s: float) -> Spoken:
        """Synthesize `phrase`, committed at `now_s`, with a pause after it, and add it to the queue."""
        delay_s = self.get_queue_delay_s(now_s)
        speedup_fraction = min(max(0, (delay_s - _MIN_DELAY_S) / (_MAX_DELAY_S - _MIN_DELAY_S)), 1)
        spoken = self._voice.say(phrase, 1 + speedup_fraction * (MAX_SPEED - 1))
        ends_sentence = not isinstance(phrase, str) or is_sentence_end(phrase, "", spoken.lang)
        pause_s = _SENTENCE_PAUSE_S if ends_sentence else _PHRASE_PAUSE_S
        spoken = replace(spoken, audio=spoken.audio + bytes(2 * round(pause_s * spoken.sample_rate)))
        self._playback_end_s = now_s + delay_s + spoken.duration_s
        return spoken
