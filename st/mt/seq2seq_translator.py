"""The translators that run sequence-to-sequence text models on the engine."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Self, override

from st.engine.requests import BlockingCall, Job
from st.errors import Setting
from st.events import Word
from st.models.checkpoint import find_checkpoint
from st.models.family import TextModel
from st.models.parameter_count import estimate_parameter_count
from st.models.roles import open_model_as
from st.mt.base import PairTranslator, SubmitJob, Translator, TranslatorSettings
from st.mt.defaults import select_default_translator
from st.mt.incremental import Seq2SeqStream
from st.mt.model_cache import LoadedModel
from st.mt.seq2seq import PairModel
from st.text.glossary.entries import Glossary
from st.text.words import split_text

_MAX_CONCURRENT_TEXTS = 256


class Seq2SeqTranslator(Translator):
    """The checkpoint `name`. It is opened at once, and its weights load when a pair needs them."""

    is_cacheable = True

    def __init__(self, name: str, settings: TranslatorSettings) -> None:
        self._name, self._settings = name, settings
        self._model = _open_text_model(name, allow_download=True)
        self._pinned: LoadedModel | None = None  # this reference keeps it loaded after an eviction
        self.parameter_count = estimate_parameter_count(self._model.architecture)

    @override
    @classmethod
    def create(cls, name: str, settings: TranslatorSettings) -> Self:
        return cls(name, settings)

    @override
    def check_pair(self, source: str, target: str) -> None:
        self._model.build_prompt(source, target)

    @override
    def preload(self) -> None:
        self._pinned = self._settings.loader.get_or_load(self._name, lambda: self._model)

    @override
    def load_pair(self, source: str, target: str, allow_download: bool) -> Job[PairTranslator]:
        return _load_pair(self._name, lambda: self._model, source, target, self._settings)


class DefaultTranslator(Translator):
    """For each pair, the published model with the best score. It is downloaded on first use."""

    is_cacheable = True

    def __init__(self, settings: TranslatorSettings) -> None:
        self._settings = settings

    @override
    def check_pair(self, source: str, target: str) -> None:
        select_default_translator(source, target)

    @override
    def check_available(self, source: str, target: str, allow_download: bool) -> None:
        find_checkpoint(select_default_translator(source, target), Setting("mt"), allow_download)

    @override
    def load_pair(self, source: str, target: str, allow_download: bool) -> Job[PairTranslator]:
        name = select_default_translator(source, target)
        return _load_pair(
            name, partial(_open_text_model, name, allow_download), source, target, self._settings
        )


class Seq2SeqPairTranslator(PairModel, PairTranslator):
    """`restorer` is used only if it was trained for `source`. `beam` is the width of each final search."""

    def __init__(
        self, loaded: LoadedModel, source: str, target: str, restorer: LoadedModel | None, beam: int
    ) -> None:
        if restorer and (source, source) not in restorer.model.training_metadata.pairs:
            restorer = None
        super().__init__(*loaded, source, target, PairModel(*restorer, source, source) if restorer else None)
        self._beam = beam
        self.checkpoints = [stage.model.checkpoint for stage in (restorer, loaded) if stage]
        self.parameter_count = estimate_parameter_count(loaded.model.architecture)

    @override
    def open_stream(self, glossary: Glossary) -> Seq2SeqStream:
        return Seq2SeqStream(self, glossary, self._beam)

    @override
    def translate_words(self, words: Sequence[Word], glossary: Glossary) -> Job[Sequence[Word]]:
        return (yield from self.open_stream(glossary).finish(words)).words

    @override
    def translate_texts(self, texts: Sequence[str], glossary: Glossary, submit: SubmitJob) -> list[str]:
        futures: deque[Future[str]] = deque()
        translations = []
        for text in texts:
            words = split_text(" ".join(text.split()), add_leading_space=True)
            futures.append(submit(self.open_stream(glossary).translate(words)))
            if len(futures) > _MAX_CONCURRENT_TEXTS:
                translations.append(futures.popleft().result())
        translations += [future.result() for future in futures]
        return [translation.strip() for translation in translations]


def _load_pair(
    name: str, open_model: Callable[[], TextModel], source: str, target: str, settings: TranslatorSettings
) -> Job[PairTranslator]:
    loader = settings.loader
    loaded = loader.get_loaded(name) or (yield BlockingCall(partial(loader.get_or_load, name, open_model)))
    return Seq2SeqPairTranslator(loaded, source, target, loader.restorer, settings.beam)


def _open_text_model(name: str, allow_download: bool) -> TextModel:
    return open_model_as(TextModel, name, "mt", allow_download)  # type: ignore[type-abstract]
