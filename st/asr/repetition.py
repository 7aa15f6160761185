"""Corrects the number of times that a text repeats a phrase to the number in the speech.

Whisper counts badly: it writes a repeated word too often or too seldom, and a translation can repeat a phrase
that was said once. Times are in seconds from the start of the segment.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import regex

from st.audio.repeats import Occurrence, RepeatMatcher
from st.audio.segmenter import SpeechSegment
from st.decoding.hypothesis import Hypothesis
from st.decoding.policies.base import SECONDS_PER_WORD, SourceTimeline
from st.text.tokenizers.vocabulary import Vocabulary
from st.text.words import TokenSpan, find_word_end, split_words

_PUNCTUATION_OR_SPACE = regex.compile(r"[\p{P}\s]")
_MAX_PHRASE_WORDS = 32
_MIN_PARTIAL_WORDS = 5  # this many words of a longer phrase are a copy, if the text ends with them
_MIN_LOOP_WORDS = 3  # attention is too noisy to reject fewer repeated words
_MIN_OCCURRENCES = 4  # the model gets a smaller count right
_MAX_UNREPEATED_WORDS = 3
_INSERTED_LOG_PROB = -0.1  # typical of the later copies that the model generates itself
_MAX_TEMPLATE_S = 1.2
_ONSET_S = 0.1  # a word starts about this long before its attention peak
_PEAK_TOLERANCE_S = 0.15
_ATTENTION_WIDTH_S = 0.05


@dataclass(frozen=True)
class RepetitionRun:
    """Consecutive copies of a phrase. Each is a range of token indices, without its closing punctuation."""

    copies: list[range]
    word_count: int  # the length of the phrase
    ends_text: bool  # whether nothing follows the copies but the start of another
    end: int  # the index after the last token, including that start
    partial_copy: range | None = None  # that start, if it is long enough to count as a copy

    def get_all_copies(self) -> list[range]:
        return [*self.copies, self.partial_copy] if self.partial_copy else self.copies


@dataclass(frozen=True)
class Correction:
    """A hypothesis after its repetitions were corrected."""

    hypothesis: Hypothesis
    end_s: float | None = None  # if the text ends with a corrected run: where the run's speech ends


def find_repetition_runs(words: Sequence[TokenSpan], first_token: int = 0) -> Iterator[RepetitionRun]:
    """Yield the runs that start at `first_token` or later, from the left and the shortest phrase first.

    `words` have their text normalized, and their closing punctuation removed.
    """
    texts, previous_end = [word.text for word in words], 0
    for start in (index for index, word in enumerate(words) if word.start >= first_token):
        for period in range(1, min(_MAX_PHRASE_WORDS + 1, len(words) - start)):
            if texts[start] != texts[start + period]:
                continue
            end = start + period
            while end < len(texts) and texts[end] == texts[end - period]:
                end += 1
            if end > previous_end and (run := _create_run(words, start, end, period)):
                previous_end = end
                yield run


def _create_run(words: Sequence[TokenSpan], start: int, end: int, period: int) -> RepetitionRun | None:
    """Return the run in `words[start:end]`, which repeat every `period` words, if it has a second copy."""
    copies = [
        range(words[index].start, words[index + period - 1].end)
        for index in range(start, end - period + 1, period)
    ]
    rest = [word.text for word in words[end:]]
    # The output can stop in the middle of a word.
    if len(rest) > 1 or not words[end - period].text.startswith("".join(rest)):
        return RepetitionRun(copies, period, False, copies[-1].stop) if len(copies) > 1 else None
    partial_count = (end - start) % period
    if partial_count >= _MIN_PARTIAL_WORDS:
        return RepetitionRun(
            copies, period, True, words[-1].end, range(words[end - partial_count].start, words[-1].end)
        )
    return RepetitionRun(copies, period, True, words[-1].end) if len(copies) > 1 else None


class RepetitionCorrector:
    """Checks the repetitions in hypotheses about `speech` against the audio, or else against attention."""

    def __init__(self, speech: SpeechSegment, source: SourceTimeline, vocabulary: Vocabulary) -> None:
        self._speech, self._source, self._vocabulary = speech, source, vocabulary

    def correct(self, hypothesis: Hypothesis, committed_count: int) -> Correction:
        """Add or remove copies in each run of `hypothesis`, but not in its first `committed_count` tokens."""
        correction, first_token = Correction(hypothesis), 0
        while True:
            words = self._normalize_words(correction.hypothesis.tokens)
            runs = [
                *find_repetition_runs(words, first_token),
                *([] if first_token else self._find_unrepeated_run(words)),
            ]
            results = (self._correct_run(correction.hypothesis, run, committed_count) for run in runs)
            if not (result := next(filter(None, results), None)):
                return correction
            correction, first_token = result

    @cached_property
    def _matcher(self) -> RepeatMatcher:
        return RepeatMatcher(self._speech.samples)

    def _normalize_words(self, tokens: Sequence[int]) -> list[TokenSpan]:
        """Split `tokens` into case-folded words, whose text and token range exclude closing punctuation."""
        words = []
        for word in split_words(self._vocabulary, tokens):
            if text := _PUNCTUATION_OR_SPACE.sub("", word.text.casefold()):
                end = find_word_end(self._vocabulary, tokens, word)
                words.append(TokenSpan(text, word.start, end))
        return words

    def _find_unrepeated_run(self, words: Sequence[TokenSpan]) -> list[RepetitionRun]:
        """Return `words` as a run of one copy if they are far too few for the speech, or else no run.

        The model sometimes writes a much-repeated phrase only once.
        """
        min_voiced_s = _MIN_OCCURRENCES * SECONDS_PER_WORD * (len(words) + 1)
        if not 0 < len(words) <= _MAX_UNREPEATED_WORDS or self._speech.voiced_s < min_voiced_s:
            return []
        return [RepetitionRun([range(words[0].start, words[-1].end)], len(words), True, words[-1].end)]

    def _correct_run(
        self, hypothesis: Hypothesis, run: RepetitionRun, committed_count: int
    ) -> tuple[Correction, int] | None:
        """Return the correction and the token index after its run, or None if `run` needs none."""
        copies = run.get_all_copies()
        if committed_count > copies[-1].stop and len(copies) < _MIN_OCCURRENCES:
            return None
        committed_copy_count = sum(copy.start < committed_count for copy in copies)
        occurrences = self._find_occurrences(hypothesis, run)
        if len(occurrences) >= _MIN_OCCURRENCES and (len(run.copies) > 1 or not run.partial_copy):
            copies, end_s = run.copies, None
            if committed_count <= copies[-1].stop:
                hypothesis, copies = _resize_run(hypothesis, run, max(committed_copy_count, len(occurrences)))
                end_s = occurrences[-1].end_s
            hypothesis = self._align_copies(hypothesis, copies, occurrences)
        else:
            attended_count, end_s = self._count_attended_copies(hypothesis, copies, run.word_count)
            copy_count = max(committed_copy_count, attended_count, len(occurrences))
            if (len(copies) - copy_count) * run.word_count < _MIN_LOOP_WORDS:
                return None
            hypothesis, copies = _resize_run(hypothesis, run, copy_count)
        return Correction(hypothesis, end_s if run.ends_text else None), copies[-1].stop

    def _find_peaks_s(self, hypothesis: Hypothesis, indices: range) -> list[float]:
        """Return the time of the attention peak of each token in `indices`."""
        return [self._source.find_peak_s(row) for row in hypothesis.alignment[indices.start : indices.stop]]

    def _find_occurrences(self, hypothesis: Hypothesis, run: RepetitionRun) -> list[Occurrence]:
        """Return where the audio has the phrase of `run`, between the words before and after the run.

        Attention is accurate for the first copies, which therefore supply the templates.
        """
        start = run.copies[0].start
        starts_s = [self._source.find_peak_s(hypothesis.alignment[copy.start]) for copy in run.copies[:3]]
        before_s = self._find_peaks_s(hypothesis, range(max(0, start - 2), start))
        after_s = [] if run.ends_text else self._find_peaks_s(hypothesis, range(run.end + 1, run.end + 3))
        min_s = min(*before_s, *starts_s) if before_s else 0
        max_s = max(*after_s, *starts_s) + _ONSET_S if after_s else math.inf
        template_s = min(SECONDS_PER_WORD * run.word_count, _MAX_TEMPLATE_S)
        candidates = (
            self._matcher.find_occurrences(start_s - _ONSET_S, template_s, min_s, max_s)
            for start_s in starts_s
        )
        return max(candidates, key=len)

    def _count_attended_copies(
        self, hypothesis: Hypothesis, copies: list[range], word_count: int
    ) -> tuple[int, float]:
        """Return how many copies attend to speech that no earlier copy did, and where that speech ends."""
        attended_s: list[float] = []
        copy_count = 0
        for copy in copies:
            last_s = max(attended_s, default=-math.inf)
            peaks_s = filter(self._speech.is_voiced_at, self._find_peaks_s(hypothesis, copy))
            new_s = {round(peak_s, 1) for peak_s in peaks_s if peak_s > last_s + _PEAK_TOLERANCE_S}
            if 4 * len(new_s) >= word_count or not copy_count:
                attended_s += new_s
                copy_count += 1
        return copy_count, max(attended_s, default=self._speech.duration_s) + SECONDS_PER_WORD

    def _align_copies(
        self, hypothesis: Hypothesis, copies: list[range], occurrences: list[Occurrence]
    ) -> Hypothesis:
        """Replace the attention of `copies` with peaks that are spread evenly over `occurrences`."""
        alignment = list(hypothesis.alignment)
        next_starts = [*(copy.start for copy in copies[1:]), copies[-1].stop]
        indices = np.linspace(0, len(occurrences) - 1, len(copies)).round().astype(int)
        for copy, next_start, index in zip(copies, next_starts, indices, strict=True):
            start_s, end_s = occurrences[index]
            peaks_s = np.linspace(start_s, end_s, next_start - copy.start + 2)[1:-1]
            weights = 1 / (1 + ((self._source.times_s - peaks_s[:, None]) / _ATTENTION_WIDTH_S) ** 2)
            alignment[copy.start : next_start] = (weights / weights.sum(1, keepdims=True)).astype(np.float32)
        return Hypothesis(hypothesis.tokens, hypothesis.log_probs, tuple(alignment))


def _resize_run(
    hypothesis: Hypothesis, run: RepetitionRun, copy_count: int
) -> tuple[Hypothesis, list[range]]:
    """Return `hypothesis` with `copy_count` copies in `run`, and their token ranges."""
    copies, all_copies, token_count = run.copies[:copy_count], run.get_all_copies(), len(hypothesis.tokens)
    separator = range(copies[0].stop, all_copies[1].start if len(all_copies) > 1 else token_count)
    template = run.copies[:2][-1]  # the first copy may be capitalized
    indices = list(range(copies[-1].stop))
    log_probs = list(hypothesis.log_probs[: len(indices)])
    while len(copies) < copy_count:
        indices += [*separator, *template]
        log_probs += [_INSERTED_LOG_PROB] * (len(separator) + len(template))
        copies.append(range(len(indices) - len(template), len(indices)))
    rest = range(run.end, token_count) or separator  # a text that ends with the run keeps its punctuation
    indices += rest
    resized = Hypothesis(
        tuple(hypothesis.tokens[index] for index in indices),
        (*log_probs, *hypothesis.log_probs[rest.start : rest.stop]),
        tuple(hypothesis.alignment[index] for index in indices),
    )
    return resized, copies
