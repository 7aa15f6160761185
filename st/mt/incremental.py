"""Translates a growing transcript sentence by sentence with a sequence-to-sequence model."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import override

from st.decoding.policies.base import Policy
from st.engine.requests import Job
from st.events import Word
from st.mt.base import TranslationStream
from st.mt.repair import SentenceRepair, TranslatedSpan
from st.mt.seq2seq import PairModel
from st.text.caption import Caption, PartialText
from st.text.glossary.entries import Glossary
from st.text.sentences import find_sentence_ends

_MIN_STALL_WORDS = 4  # committed source words after the end of a translation, at which a split is tried


class Seq2SeqStream(TranslationStream):
    """Keeps the finished spans of one segment, and a decoder for the sentence that follows them."""

    def __init__(self, pair_model: PairModel, glossary: Glossary, beam: int) -> None:
        self._repair = SentenceRepair(pair_model, glossary, beam)
        self._source_lang = pair_model.source
        self._finished_spans: list[TranslatedSpan] = []
        self._finished_text = ""
        self._open_start = 0  # the index of the first source word after the finished spans
        self._open_sentence = self._repair.create_sentence()

    @property
    @override
    def log_probs(self) -> list[float]:
        return [log_prob for span in self._finished_spans for log_prob in span.sentence.decoder.log_probs]

    @override
    def update(self, source: PartialText, policy: Policy) -> Job[Caption]:
        words, committed_words = source.words, source.words[: source.committed_count]
        yield from self._finish_sentences(words, find_sentence_ends(committed_words, self._source_lang))
        if (yield from self._update_open_sentence(source, policy)):
            spans = yield from self._repair.finish(self._open_sentence, committed_words[self._open_start :])
            last_start = source.committed_count - len(spans[-1].words)
            if len(spans) > 1 and spans[-1].words == committed_words[last_start:]:
                self._add_spans(spans[:-1])  # the last span may continue
                yield from self._update_open_sentence(source, policy)
        caption = self._open_sentence.decoder.get_caption()
        return Caption(self._finished_text + caption.committed, caption.pending)

    @override
    def finish(self, source_words: Sequence[Word]) -> Job[Caption]:
        yield from self.translate([word.text for word in source_words])
        boundaries = pairwise(accumulate((len(span.words) for span in self._finished_spans), initial=0))
        return Caption.from_words(
            [
                word
                for span, (start, end) in zip(self._finished_spans, boundaries, strict=True)
                for word in span.get_timed_words(source_words[start:end])
            ]
        )

    def translate(self, words: Sequence[str]) -> Job[str]:
        """Finish the translation of the complete source `words`, and return it without times."""
        yield from self._finish_sentences(words, [*find_sentence_ends(words, self._source_lang), len(words)])
        return self._finished_text

    def _update_open_sentence(self, source: PartialText, policy: Policy) -> Job[bool]:
        """Update the sentence, but commit no token after an omission. Return whether to try to split it."""
        remainder = source.words[self._open_start :]
        words = remainder[: next(iter(find_sentence_ends(remainder, self._source_lang)), None)]
        committed_word_count = source.committed_count - self._open_start
        sentence, decoder = self._open_sentence, self._open_sentence.decoder
        previous_hypothesis, previous_token_count = decoder.hypothesis, decoder.committed_count
        yield from sentence.update(words, committed_word_count, policy)
        if decoder.hypothesis is previous_hypothesis:  # the input has not changed
            return False
        if TranslatedSpan(words, sentence).is_suspect:
            decoder.committed_count = previous_token_count
            return self._repair.must_split(words[:committed_word_count])
        if not (alignment := self._repair.align(sentence, words)):
            return False
        translated_word_count = alignment.count_translated_words(decoder.committed_count)
        gap = self._repair.find_gap(alignment, words, translated_word_count)
        if gap and gap.end > alignment.count_translated_words(previous_token_count):
            decoder.committed_count = previous_token_count
            return decoder.has_ended and committed_word_count - gap.end >= _MIN_STALL_WORDS
        gap = self._repair.find_gap(alignment, words) if decoder.has_ended else None
        return bool(
            gap and gap.end > translated_word_count and committed_word_count - gap.start >= _MIN_STALL_WORDS
        )

    def _finish_sentences(self, words: Sequence[str], ends: Sequence[int]) -> Job[None]:
        """Finish, concurrently, the unfinished sentences of `words` that end at the indices `ends`."""
        boundaries = [self._open_start, *(end for end in ends if end > self._open_start)]
        jobs = [
            self._repair.finish(
                self._open_sentence if start == self._open_start else self._repair.create_sentence(),
                words[start:end],
            )
            for start, end in pairwise(boundaries)
        ]
        if jobs:
            self._add_spans([span for spans in (yield jobs) for span in spans])

    def _add_spans(self, spans: Sequence[TranslatedSpan]) -> None:
        self._finished_spans += spans
        self._finished_text += "".join(word for span in spans for word in span.output_words)
        self._open_start += sum(len(span.words) for span in spans)
        self._open_sentence = self._repair.create_sentence()
