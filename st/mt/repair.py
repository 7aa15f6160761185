"""Translates a sentence again in parts if its translation omits text, loops or is cut off."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import cached_property, partial
from itertools import pairwise
from statistics import fmean

from st.engine.requests import Job
from st.events import Word
from st.mt.omissions import Gap, SourceAlignment, find_copied_span
from st.mt.seq2seq import PairModel, SentenceDecoder
from st.text.glossary.entries import Glossary
from st.text.normalization import strip_case_and_punctuation
from st.text.repetition import measure_repetition
from st.text.sentences import find_possible_ends, may_end_sentence
from st.text.splitting import find_middle_index, find_split_index, get_split_cost, move_out_of_terms
from st.text.timing import interpolate_words
from st.text.words import split_text

_MAX_SOURCE_TOKENS = 128  # text models are trained on single sentences, and drop text from longer inputs
# Fractions from `measure_repetition`. Attention does not distinguish the copies of a repeated phrase.
_SUSPECT_REPETITION = 0.2  # the translation is compared with that of the parts
_MAX_REPETITION = 0.45  # the source is split before it is translated
_LOOP_REPETITION = 0.3  # more in the translation than in the source
_MIN_LENGTH_DIFFERENCE = 0.12  # between the translations of a repetitive source and of its parts
_MIN_RECOVERED_FRACTION = 0.4  # of a gap's expected length, by which the parts must be longer
# A model that invents text is unsure of it, and attends little to the source.
_HALLUCINATION_LOG_PROB = -1.2  # the mean for each token
_HALLUCINATION_ATTENTION_RATIO = 1.5  # of a faithful translation to an invented one
_MIN_HALLUCINATION_WORDS = 6
# Parts that lose more than both of these are padded with invented text.
_MIN_ATTENTION_RATIO, _MAX_LOG_PROB_LOSS = 0.9, 0.1
_LONG_GAP_WORDS = 8  # a longer gap needs no larger gain in length, and outweighs any padding
# After an abbreviation, a sentence this short can be dropped although it receives attention.
_MAX_SHORT_SENTENCE_WORDS = 5
_MIN_MATCHED_FRACTION = 0.4  # of its translation, which shows that it was not dropped
_MAX_DEPTH = 4  # of nested splits that only a gap or a low log-probability justifies


@dataclass(frozen=True)
class TranslatedSpan:
    """Consecutive source words and their finished translation."""

    words: Sequence[str]
    sentence: SentenceDecoder
    is_copied: bool = False  # whether the source is shown because its translation failed

    @cached_property
    def output_words(self) -> list[str]:
        """The words of the translation, or those of the source if `is_copied`."""
        if self.is_copied:
            return split_text("".join(self.words), add_leading_space=True)
        return [word.text for word in self.sentence.decoder.get_words()]

    @cached_property
    def has_failed(self) -> bool:
        """Whether the translation is cut off, loops, or has no words although the source has."""
        if self.is_copied or self.sentence.is_truncated:
            return True
        if not _has_alphanumerics(self.output_words):
            return _has_alphanumerics(self.words)
        repetition = measure_repetition(self.output_words)
        return (
            repetition > _LOOP_REPETITION and repetition > measure_repetition(self.words) + _LOOP_REPETITION
        )

    @property
    def is_suspect(self) -> bool:
        """Whether the translation may be incomplete in a way that its attention does not show."""
        return self.has_failed or measure_repetition(self.words) > _SUSPECT_REPETITION

    def get_timed_words(self, source_words: Sequence[Word]) -> list[Word]:
        """Return the output words, with times interpolated from those of `source_words`."""
        return (
            interpolate_words(source_words, self.output_words)
            if self.is_copied
            else self.sentence.get_timed_words(source_words)
        )


class SentenceRepair:
    """Completes the translation of sentences. A translation without defects costs no further model work."""

    def __init__(self, translator: PairModel, glossary: Glossary, beam: int) -> None:
        self._translator, self._glossary = translator, glossary
        self.create_sentence = partial(SentenceDecoder, translator, glossary, beam)
        self._lang = translator.source
        # Such a model may have had little data. Its attention and its confidence are then unreliable.
        self._is_from_scratch = translator.model.is_trained_from_scratch
        architecture = translator.model.architecture
        max_positions = min(architecture.encoder.max_positions, architecture.decoder.max_positions)
        self._max_source_tokens = min(_MAX_SOURCE_TOKENS, max_positions // 2)

    def finish(
        self, sentence: SentenceDecoder, words: Sequence[str], depth: int = 0
    ) -> Job[list[TranslatedSpan]]:
        """Return the translation of `words`, which starts with the committed tokens of `sentence`.

        `sentence` is not modified. The parts' word counts add up to `len(words)`. `depth` is the number
        of splits above this one.
        """
        committed_count = sentence.decoder.committed_count
        must_split = self.must_split(words)
        if must_split and not committed_count:
            # A model miscounts even three copies of a word, so each is translated alone.
            is_one_word = len(set(map(strip_case_and_punctuation, words))) == 1
            indices = range(1, len(words)) if is_one_word else [find_middle_index(words, self._lang)]
            return (yield from self._translate_parts(sentence, words, indices, depth))
        whole = TranslatedSpan(words, _copy_sentence(sentence))
        if len(words) == 1 and not committed_count and self._exceeds_token_limit(words):
            return [replace(whole, is_copied=True)]
        yield from whole.sentence.finish(words)
        if len(words) == 1:
            return [replace(whole, is_copied=whole.has_failed and not committed_count)]
        alignment = self.align(whole.sentence, words)
        min_index = alignment.count_translated_words(committed_count) if alignment else 0
        passed_gap = self.find_gap(alignment, words, min_index) if alignment and min_index else None
        gap = passed_gap or (self.find_gap(alignment, words) if alignment else None)
        if not gap and not committed_count:
            gap = find_copied_span(words, whole.output_words)
        if must_split or whole.is_suspect:
            index = find_middle_index(words, self._lang, min_index)
        elif depth >= _MAX_DEPTH:
            return [whole]
        elif not gap:
            if committed_count or not self._may_be_hallucinated(whole):
                return (yield from self._recover_short_sentence(sentence, whole, min_index))
            index, depth = find_middle_index(words, self._lang), depth + 1  # so that it nests once at most
        elif gap.end <= min_index:
            return (yield from self._append_gap(whole, gap))
        else:
            index = self._choose_split_index(words, gap, min_index)
        if index >= len(words):
            return [whole]
        parts = yield from self._translate_parts(sentence, words, [index], depth + 1)
        return parts if must_split or _is_improvement(whole, parts, gap) else [whole]

    def must_split(self, words: Sequence[str]) -> bool:
        """Return whether `words` are too long or too repetitive to be translated at once."""
        return len(words) > 1 and (
            self._exceeds_token_limit(words) or measure_repetition(words) > _MAX_REPETITION
        )

    def align(self, sentence: SentenceDecoder, words: Sequence[str]) -> SourceAlignment | None:
        """Return the attention of `sentence`, which last read `words`, or None if it has none."""
        rows = sentence.decoder.hypothesis.alignment
        if not rows or not len(rows[0]):
            return None
        return SourceAlignment(rows, partial(self._translator.get_word_indices, words, len(rows[0])))

    def find_gap(
        self, alignment: SourceAlignment, words: Sequence[str], word_count: int | None = None
    ) -> Gap | None:
        """Return the span that the translation omits among the first `word_count` of `words`, if any."""
        possible_ends = find_possible_ends(words)
        if self._is_from_scratch and not possible_ends:
            return None
        return alignment.find_gap(possible_ends, word_count)

    def _exceeds_token_limit(self, words: Sequence[str]) -> bool:
        return len(self._translator.model.tokenize("".join(words))) > self._max_source_tokens

    def _may_be_hallucinated(self, part: TranslatedSpan) -> bool:
        """Return whether a pretrained model gave `part`, if not short, a low mean log-probability."""
        return (
            not self._is_from_scratch
            and len(part.words) >= _MIN_HALLUCINATION_WORDS
            and _compute_mean_log_prob([part]) < _HALLUCINATION_LOG_PROB
        )

    def _choose_split_index(self, words: Sequence[str], gap: Gap, min_index: int) -> int:
        """Return the better boundary of `gap`. If the gap is all of `words`, return one in the middle."""
        edges = [find_split_index(words, self._lang, edge, min_index) for edge in (gap.start, gap.end)]
        if inner_edges := [index for index in edges if 0 < index < len(words)]:
            return min(inner_edges, key=lambda index: get_split_cost(words, index, self._lang))
        return find_middle_index(words, self._lang, min_index)

    def _translate_parts(
        self, sentence: SentenceDecoder, words: Sequence[str], indices: Sequence[int], depth: int
    ) -> Job[list[TranslatedSpan]]:
        """Translate the spans of `words` between `indices`. The first one continues `sentence`."""
        terms = self._glossary.find_terms("".join(words), self._lang, self._translator.target)
        indices = sorted({move_out_of_terms(words, index, terms) for index in indices})
        spans: list[list[TranslatedSpan]] = yield [
            self.finish(self.create_sentence() if start else sentence, words[start:end], depth)
            for start, end in pairwise([0, *indices, len(words)])
        ]
        for parts, index in zip(spans, indices, strict=False):
            if words[index].strip()[:1].islower() and not may_end_sentence(words[index - 1]):
                parts[-1] = _remove_final_period(parts[-1])
        return [part for parts in spans for part in parts]

    def _recover_short_sentence(
        self, sentence: SentenceDecoder, whole: TranslatedSpan, min_index: int
    ) -> Job[list[TranslatedSpan]]:
        """Split off the last words of `whole` if they may be a sentence that its translation lacks."""
        words = whole.words
        possible_ends = find_possible_ends(words)
        index = max(possible_ends, default=0)
        if (
            index < max(1, min_index, len(words) - _MAX_SHORT_SENTENCE_WORDS)
            or words[index].strip()[:1].islower()
            or len(find_possible_ends(whole.output_words)) >= len(possible_ends)
        ):
            return [whole]
        tail = yield from self.finish(self.create_sentence(), words[index:], _MAX_DEPTH)
        tail_words = [word for part in tail for word in part.output_words]
        if any(_contains_text(whole.output_words, expected) for expected in (tail_words, words[index:])):
            return [whole]
        parts = [*(yield from self.finish(sentence, words[:index], _MAX_DEPTH)), *tail]
        return parts if _is_improvement(whole, parts, Gap(index, len(words))) else [whole]

    def _append_gap(self, whole: TranslatedSpan, gap: Gap) -> Job[list[TranslatedSpan]]:
        """Translate a gap that the committed text has already passed, and put it after that text."""
        words = whole.words
        start, end = (find_split_index(words, self._lang, edge) for edge in (gap.start, gap.end))
        if not 0 < end - start < len(words):
            return [whole]
        unconstrained, omitted = yield [
            self.finish(self.create_sentence(), source) for source in (words, words[start:end])
        ]
        if not _is_improvement(whole, unconstrained, gap):
            return [whole]
        return [replace(whole, words=[*words[:start], *words[end:]]), *omitted]


def _is_improvement(whole: TranslatedSpan, parts: Sequence[TranslatedSpan], gap: Gap | None) -> bool:
    """Return whether `parts` should replace `whole`, in whose translation `gap` was detected.

    A gap alone is not enough, as the attention gives false positives.
    """
    if 2 * sum(len(part.words) for part in parts if part.has_failed) > len(whole.words):
        return False
    if whole.has_failed:
        return True
    output_words = [word for part in parts for word in part.output_words]
    if find_copied_span(whole.words, whole.output_words) and not find_copied_span(whole.words, output_words):
        return True
    length = len("".join(output_words))
    gained_fraction = 1 - len("".join(whole.output_words)) / max(1, length)
    if measure_repetition(whole.words) > _SUSPECT_REPETITION:
        return abs(gained_fraction) > _MIN_LENGTH_DIFFERENCE
    attention, whole_attention = _compute_source_attention(parts), _compute_source_attention([whole])
    log_prob_gain = _compute_mean_log_prob(parts) - _compute_mean_log_prob([whole])
    if attention >= _HALLUCINATION_ATTENTION_RATIO * whole_attention and log_prob_gain > 0:
        return True
    if gap is None or (
        attention < _MIN_ATTENTION_RATIO * whole_attention
        and log_prob_gain < -_MAX_LOG_PROB_LOSS
        and gap.end - gap.start <= _LONG_GAP_WORDS
        and not any(may_end_sentence(part.words[-1]) for part in parts[:-1])
    ):
        return False
    gap_words = whole.words[gap.start : gap.end][:_LONG_GAP_WORDS]
    gap_fraction = len("".join(gap_words)) / len("".join(whole.words))
    return gained_fraction >= _MIN_RECOVERED_FRACTION * gap_fraction


def _contains_text(words: Sequence[str], expected_words: Sequence[str]) -> bool:
    """Return whether `words` share a substring with `expected_words` that is a large fraction of those."""
    text, expected = (strip_case_and_punctuation("".join(sequence)) for sequence in (words, expected_words))
    match = SequenceMatcher(None, text, expected, autojunk=False).find_longest_match()
    return match.size >= max(min(4, len(expected)), _MIN_MATCHED_FRACTION * len(expected))


def _compute_mean_log_prob(parts: Sequence[TranslatedSpan]) -> float:
    return fmean([log_prob for part in parts for log_prob in part.sentence.decoder.log_probs] or [0])


def _compute_source_attention(parts: Sequence[TranslatedSpan]) -> float:
    """Return the mean attention of an output token on source words, as opposed to special tokens."""
    return fmean([row.sum() for part in parts for row in part.sentence.decoder.hypothesis.alignment] or [0])


def _remove_final_period(part: TranslatedSpan) -> TranslatedSpan:
    """Return `part` without the period that the model added, as the source sentence continues."""
    shortened = replace(part, sentence=_copy_sentence(part.sentence))
    shortened.sentence.decoder.truncate(max(0, part.sentence.decoder.committed_count - 1))
    return shortened if "".join(shortened.output_words) + "." == "".join(part.output_words) else part


def _copy_sentence(sentence: SentenceDecoder) -> SentenceDecoder:
    """Return a copy of `sentence` that can be decoded further without changing the original."""
    duplicate = copy(sentence)
    duplicate.decoder = copy(sentence.decoder)
    return duplicate


def _has_alphanumerics(words: Sequence[str]) -> bool:
    return any(map(str.isalnum, "".join(words)))
