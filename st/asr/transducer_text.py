"""A transducer's output for one segment: its words, their times, and the speech that has no words."""

import math
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from st.audio.segmenter import VAD_WINDOW_S, SpeechSegment
from st.decoding.hypothesis import Hypothesis
from st.decoding.partial_output import PartialOutput
from st.decoding.policies.base import PolicyInput, SourceTimeline
from st.decoding.transducer import Emissions, shift_emissions
from st.events import Word
from st.models.transducer import Transducer
from st.text.caption import Caption
from st.text.words import find_word_end, split_words

_MIN_GAP_VOICED_S = 0.8
_MIN_CUT_VOICED_S = 1.5  # of a gap at the end of an open segment, where words may still appear
_UNSTABLE_TAIL_S = 0.5  # from the end of the audio; later tokens are often hallucinated
# The model completes an unfinished sentence by itself. The first hallucinated word is improbable, and
# starts within this time of the end of the speech.
_HALLUCINATED_LOG_PROB, _HALLUCINATED_TAIL_S = math.log(0.5), 0.3
# A policy's thresholds suit Whisper. A transducer is overconfident, so its 0.95 is reported as 0.8.
_POLICY_LOG_PROB_SCALE = 4
_WORD_TAIL_S = 0.16  # for which a word may continue after the duration of its last token


class Gap(NamedTuple):
    """Speech without words, before the token at `token_index`. The times are relative to its segment."""

    token_index: int
    start_s: float
    end_s: float
    voiced_s: float
    is_last: bool  # whether no word follows

    def find_cut_s(self, speech: SpeechSegment) -> float | None:
        """Return where to cut the open segment `speech`, or None if the gap's words may yet appear."""
        if self.is_last:
            return self.start_s if self.token_index and self.voiced_s >= _MIN_CUT_VOICED_S else None
        return self.end_s if speech.duration_s - self.end_s >= _UNSTABLE_TAIL_S else None

    def extract_speech(self, speech: SpeechSegment) -> SpeechSegment:
        return speech.split(self.end_s)[0].split(self.start_s)[1]


class TransducerText(PartialOutput):
    """`hypothesis` mirrors `emissions`. It has no alignment, as each emission has its frame."""

    def __init__(self, model: Transducer, capitalize: bool) -> None:
        super().__init__(model.vocabulary, capitalize)
        self._frame_s, self._is_streaming = model.frame_s, model.is_streaming
        self.emissions: Emissions = ()

    @property
    def committed_emissions(self) -> Emissions:
        return self.emissions[: self.committed_count]

    def set_emissions(self, emissions: Emissions) -> None:
        """Replace the output with `emissions`, which start with the committed ones."""
        self.emissions = emissions
        self.hypothesis = Hypothesis(
            tuple(each.token for each in emissions), tuple(each.log_prob for each in emissions)
        )

    def merge_path(self, path: Emissions) -> int:
        """Replace the uncommitted text with what follows the committed words in `path`. Return its index.

        `path` is a new search over the whole segment. It may have other words in place of committed ones,
        or the same words at later frames. Resuming after the last committed token would repeat or lose words.
        """
        committed, tokens = self.committed_emissions, [each.token for each in path]
        if tokens[: len(committed)] == [each.token for each in committed]:
            self.set_emissions(path)
            return len(committed)
        start = self._find_continuation(path, tokens)
        self.set_emissions(committed + path[start:])
        return start

    def _find_continuation(self, path: Emissions, tokens: list[int]) -> int:
        """Return the index in `path` after the words that are most like the committed ones."""
        committed_words, path_words = (
            self.get_words(self.committed_count),
            split_words(self._vocabulary, tokens),
        )
        committed_text = _strip_to_letters("".join(word.text for word in committed_words))
        prefixes = list(accumulate((_strip_to_letters(word.text) for word in path_words), initial=""))
        end_frames = [0, *(path[word.end - 1].next_frame for word in path_words)]
        committed_end = self.committed_emissions[-1].next_frame
        count = min(
            range(len(prefixes)),
            key=lambda count: (
                Levenshtein.distance(committed_text, prefixes[count]),
                abs(end_frames[count] - committed_end),
            ),
        )
        return find_word_end(self._vocabulary, tokens, path_words[count - 1]) if count else 0

    def remove_hallucinated_ending(self, speech: SpeechSegment) -> None:
        """Remove the uncommitted words with which the model continued `speech` beyond its end."""
        if self._is_streaming:  # it was trained on unfinished speech
            return
        voiced_end_s = (np.flatnonzero(speech.voiced).max(initial=0) + 1) * VAD_WINDOW_S
        for span in self.get_words():
            first = self.emissions[span.start]
            is_late = first.frame * self._frame_s >= voiced_end_s - _HALLUCINATED_TAIL_S
            if span.start >= self.committed_count and is_late and first.log_prob < _HALLUCINATED_LOG_PROB:
                self.set_emissions(self.emissions[: span.start])
                return

    def fill_gap(self, gap: Gap, emissions: Emissions) -> None:
        """Insert `emissions`, whose frames count from the start of `gap`. Later gaps must be filled first."""
        index, inserted = gap.token_index, shift_emissions(emissions, round(gap.start_s / self._frame_s))
        self.set_emissions((*self.emissions[:index], *inserted, *self.emissions[index:]))

    def build_policy_input(
        self, previous_tokens: tuple[int, ...], duration_s: float, frame_count: int
    ) -> PolicyInput:
        """Describe the output as a policy expects it: each token attends to its own frame alone."""
        frames = np.arange(max([frame_count, *(each.frame + 1 for each in self.emissions)]))
        alignment = tuple((frames == each.frame).astype(np.float32) for each in self.emissions)
        log_probs = tuple(_POLICY_LOG_PROB_SCALE * each.log_prob for each in self.emissions)
        hypothesis = Hypothesis(self.hypothesis.tokens, log_probs, alignment)
        timeline = SourceTimeline(frames * self._frame_s, duration_s)
        return PolicyInput(hypothesis, self.committed_count, previous_tokens, timeline, self._vocabulary)

    def build_caption(self, speech: SpeechSegment) -> Caption:
        """Return all the words, timed within `speech`."""
        words = []
        for span, times_s in zip(self.get_words(), self._get_word_times_s(), strict=True):
            start_s, end_s = (round(speech.start_s + min(time_s, speech.duration_s), 3) for time_s in times_s)
            words.append(Word(span.text, start_s, end_s, self.hypothesis.compute_confidence(span)))
        return Caption.from_words(words)

    def find_committed_end_s(self, speech: SpeechSegment) -> float:
        """Return the time between the last committed word and the next."""
        index = sum(span.start < self.committed_count for span in self.get_words())
        times_s = [*self._get_word_times_s(), (speech.duration_s, speech.duration_s)]
        return min(speech.duration_s, (times_s[index - 1][1] + times_s[index][0]) / 2)

    def find_gaps(self, speech: SpeechSegment, frame_count: int) -> list[Gap]:
        """Return the gaps after the committed tokens, within the first `frame_count` frames of `speech`."""
        spans, times_s, gaps = self.get_words(), self._get_word_times_s(), []
        indices = [*(span.start for span in spans), len(self.emissions)]
        starts_s = [0.0, *(end_s + _WORD_TAIL_S for _, end_s in times_s)]
        ends_s = [*(start_s - self._frame_s for start_s, _ in times_s), frame_count * self._frame_s]
        for index, start_s, end_s in zip(indices, starts_s, ends_s, strict=True):
            voiced = speech.voiced[round(start_s / VAD_WINDOW_S) : max(0, round(end_s / VAD_WINDOW_S))]
            if (
                index >= self.committed_count
                and (voiced_s := voiced.sum() * VAD_WINDOW_S) >= _MIN_GAP_VOICED_S
            ):
                gaps.append(
                    Gap(
                        index,
                        start_s,
                        min(end_s, speech.duration_s),
                        float(voiced_s),
                        index == len(self.emissions),
                    )
                )
        return gaps

    def _get_word_times_s(self) -> list[tuple[float, float]]:
        """Return each word's start and end. Closing punctuation, which may come much later, takes no time."""
        spans, emissions, times_s = self.get_words(), self.emissions, []
        starts = list(
            accumulate((emissions[span.start].frame for span in spans), max)
        )  # two paths may overlap
        for span, start, next_start in zip(spans, starts, [*starts[1:], np.inf], strict=False):
            last = emissions[
                max(span.start, find_word_end(self._vocabulary, self.hypothesis.tokens, span) - 1)
            ]
            end = min(max(last.next_frame, last.frame + 1, start), next_start)
            times_s.append((start * self._frame_s, end * self._frame_s))
        return times_s


def _strip_to_letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))
