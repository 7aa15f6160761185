"""A stream's audio and the history of its text. The caller supplies all times."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from benchmarks.passage import Passage, read_sentences
from benchmarks.talks import Talk
from st.audio.samples import Samples
from st.evaluation.metrics.units import normalize_text


@dataclass
class Stream:
    passage: Passage
    source: str
    target: str
    history: list[tuple[float, str]] = field(default_factory=list)  # (seconds, all committed text by then)

    @property
    def samples(self) -> Samples:
        return self.passage.samples

    @property
    def text(self) -> str:
        return self.history[-1][1] if self.history else ""

    def commit(self, text: str, time_s: float) -> None:
        """Append `text` at `time_s`, which is measured from the start of the audio."""
        self.replace_text(self.text + text, time_s)

    def replace_text(self, text: str, time_s: float) -> None:
        """Record `text` as the whole committed text at `time_s`."""
        if text != self.text:
            self.history.append((time_s, text))

    def compute_word_times_s(self) -> list[float]:
        """Return when each word of `text` appeared. A word that came in pieces has its last letter's time."""
        times_s: list[float] = []
        previous_words: list[str] = []
        for time_s, text in self.history:
            words = text.split()
            del times_s[len(words) :]
            if times_s and normalize_text(words[len(times_s) - 1]) != normalize_text(
                previous_words[len(times_s) - 1]
            ):
                times_s[-1] = time_s
            times_s += [time_s] * (len(words) - len(times_s))
            previous_words = words
        return times_s


def make_streams(
    talks: Sequence[Talk], target: str, stream_count: int, duration_s: float = math.inf
) -> list[Stream]:
    """Return `stream_count` streams of about `duration_s`, assigned to `talks` in round-robin order.

    Streams of the same talk start at evenly spaced sentences, and wrap around.
    """
    talk_sentences = [read_sentences(talk, target) for talk in talks]
    streams = []
    for index in range(stream_count):
        repetition, talk_index = divmod(index, len(talks))
        sentences = talk_sentences[talk_index]
        first_index = repetition * len(sentences) // math.ceil(stream_count / len(talks))
        passage = Passage.join(sentences[first_index:] + sentences[:first_index], duration_s)
        streams.append(Stream(passage, talks[talk_index].language, target))
    return streams
