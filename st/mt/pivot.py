"""Chains two translators, for a pair that is translated through English."""

from collections.abc import Sequence
from typing import override

from st.decoding.policies.base import Policy
from st.engine.requests import Job
from st.errors import PairError
from st.events import Word
from st.mt.base import AsyncPairTranslator, PairTranslator, SubmitJob, TranslationStream
from st.text.caption import Caption, PartialText
from st.text.glossary.entries import Glossary


class PivotTranslator(PairTranslator):
    """Passes the output of `first` to `second`. Raises `PairError` if either is asynchronous."""

    def __init__(self, first: PairTranslator, second: PairTranslator) -> None:
        self.first, self.second, self.source, self.target = first, second, first.source, second.target
        if isinstance(first, AsyncPairTranslator) or isinstance(second, AsyncPairTranslator):
            raise PairError(f"{self.source}→{self.target} goes through English, which needs two text models.")
        self.checkpoints = [*first.checkpoints, *second.checkpoints]
        self.parameter_count = second.parameter_count

    @override
    def open_stream(self, glossary: Glossary) -> TranslationStream:
        return _PivotStream(self.first.open_stream(glossary), self.second.open_stream(glossary))

    @override
    def translate_words(self, words: Sequence[Word], glossary: Glossary) -> Job[Sequence[Word]]:
        return (yield from self.open_stream(glossary).finish(words)).words

    @override
    def translate_texts(self, texts: Sequence[str], glossary: Glossary, submit: SubmitJob) -> list[str]:
        return self.second.translate_texts(
            self.first.translate_texts(texts, glossary, submit), glossary, submit
        )


class _PivotStream(TranslationStream):
    def __init__(self, first: TranslationStream, second: TranslationStream) -> None:
        self._first, self._second = first, second

    @property
    @override
    def log_probs(self) -> Sequence[float]:
        return self._second.log_probs

    @override
    def update(self, source: PartialText, policy: Policy) -> Job[Caption]:
        pivot = yield from self._first.update(source, policy)
        return (yield from self._second.update(PartialText.from_caption(pivot), policy))

    @override
    def finish(self, source_words: Sequence[Word]) -> Job[Caption]:
        pivot = yield from self._first.finish(source_words)
        return (yield from self._second.finish(pivot.words)) if pivot.words else pivot
