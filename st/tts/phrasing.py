"""Splits incrementally committed text into phrases that can be synthesized separately."""

from collections.abc import Hashable, Sequence
from itertools import pairwise

from st.events import Event, Segment, Text, Word
from st.text.phrases import compute_break_cost
from st.text.words import split_text
from st.tts.voice import Phrase, Voice

# The highest break cost at which a phrase ends, by its minimum length in UTF-8 bytes. Short phrases sound
# disjointed, and long ones add latency.
_MAX_BREAK_COSTS = {0: 0, 12: 1, 30: 3, 60: 6, 90: 12}
_PUNCTUATION = ".,!?;:…。，、？！"


class PhraseCollector:
    """Extracts the phrases for `voice` from a live session's events, separately for each speaker."""

    def __init__(self, voice: Voice) -> None:
        self._voice, self._splitters = voice, dict[Hashable, PhraseSplitter]()

    def add_event(self, event: Event, speaker: Hashable = None) -> Sequence[Phrase]:
        """Return the phrases that `event` completes: texts, or whole segments if the voice reads units."""
        if event.lang != self._voice.lang:
            return []
        if not self._voice.reads_text:
            return [event] if isinstance(event, Segment) and event.units else []
        if isinstance(event, Text):
            splitter = self._splitters.setdefault(speaker, PhraseSplitter(event.lang))
            return splitter.add_text(event.committed, event.pending)
        if isinstance(event, Segment) and speaker in self._splitters:
            return self._splitters.pop(speaker).flush()
        return []


class PhraseSplitter:
    """Buffers one speaker's committed text in `lang` until it forms a phrase."""

    def __init__(self, lang: str) -> None:
        self._lang, self._buffer = lang, ""

    def add_text(self, committed: str, pending: str) -> list[str]:
        """Append the newly `committed` text, and return the phrases that end in it.

        `pending` is the uncommitted text after it, which only locates the ends and supplies their
        punctuation.
        """
        previous_length, text = len(self._buffer), self._buffer + committed
        phrases, start, end = [], 0, 0
        for word, next_word in pairwise([*split_text(text + pending), ""]):
            letters_end, end = end + len(word.rstrip(f'{_PUNCTUATION}"»”')), end + len(word)
            if letters_end > len(text):
                break
            phrase = (text + pending)[start:end]
            if not next_word or (
                letters_end > previous_length and self._is_phrase_end(phrase, word, next_word)
            ):
                phrases.append(phrase)
                start = end
        self._buffer = text[start:]
        return _clean_phrases(phrases)

    def flush(self) -> list[str]:
        """Return the buffered text as a last phrase, if it has a word, and clear the buffer."""
        rest, self._buffer = self._buffer, ""
        return _clean_phrases([rest])

    def _is_phrase_end(self, phrase: str, word: str, next_word: str) -> bool:
        """Return whether `phrase`, which ends in `word`, is long enough to end before `next_word`."""
        max_cost = max(
            cost for min_bytes, cost in _MAX_BREAK_COSTS.items() if len(phrase.encode()) >= min_bytes
        )
        return compute_break_cost(Word(word, 0, 0, 1), Word(next_word, 0, 0, 1), self._lang) <= max_cost


def _clean_phrases(phrases: list[str]) -> list[str]:
    """Drop the `phrases` without a word, and strip leading punctuation from the others.

    A phrase can start with the previous one's punctuation, which is committed after its last word.
    """
    return [phrase.lstrip(_PUNCTUATION).strip() for phrase in phrases if any(map(str.isalnum, phrase))]
