"""A base class for translators that are a function from text to text, such as a library or a service."""

import logging
from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import override

from st.engine.requests import BlockingCall, Job
from st.errors import ReplyError, StError, TranslationError
from st.events import Word
from st.mt.base import AsyncPairTranslator, Exchange, PairTranslator, SubmitJob, Translator
from st.text.glossary.entries import Glossary
from st.text.glossary.terms import Term, substitute_terms
from st.text.timing import interpolate_words
from st.text.words import split_text

log = logging.getLogger(__name__)


class TextTranslator(Translator):
    """Implement `translate`, and the translator works on files, live streams, rooms and text.

    A live session sends each sentence once its transcript is committed, and never waits for the result.
    Override `check_pair` to limit the language pairs, and `create` to read the system's settings.
    """

    is_asynchronous = True
    parameter_count = 0

    @abstractmethod
    def translate(self, text: str, source_lang: str, target_lang: str) -> str:
        """Translate one or more sentences. The languages are codes such as `en`.

        This runs outside the engine, on several threads at once, and may block. If it raises an exception,
        the rest of the segment is reported as skipped. An `OSError` counts as an outage, after which a room
        tries again for as long as it lasts.
        """

    def translate_in_context(
        self,
        text: str,
        source_lang: str,
        target_lang: str,
        glossary: Glossary,
        history: Sequence[Exchange] = (),
    ) -> str:
        """Call `translate`. Override this to use `history`, or to pass `glossary` to the model.

        If glossary terms are missing from the result, it tries again with them substituted in the source.
        """
        translation = self._call_translate(text, source_lang, target_lang)
        terms = glossary.find_required_terms(text, source_lang, target_lang)
        if not find_missing_terms(terms, translation):
            return translation
        retry = self._call_translate(substitute_terms(text, terms), source_lang, target_lang)
        return min(translation, retry, key=lambda candidate: len(find_missing_terms(terms, candidate)))

    @override
    def load_pair(self, source: str, target: str, allow_download: bool) -> Job[PairTranslator]:
        yield from ()
        self.check_pair(source, target)
        return _TextPairTranslator(self, source, target)

    def _call_translate(self, text: str, source_lang: str, target_lang: str) -> str:
        """Call `translate`, normalize its white space, and convert its exceptions to `StError`."""
        try:
            return " ".join(self.translate(text, source_lang, target_lang).split())
        except StError:
            raise
        except Exception as error:
            # The message reaches clients, so only the log has the details.
            message = f"The translator {type(self).__name__} failed ({type(error).__name__})."
            log.exception(message)
            raise (TranslationError if isinstance(error, OSError) else ReplyError)(message) from error


def find_missing_terms(terms: Sequence[Term], translation: str) -> list[Term]:
    return [term for term in terms if not term.is_in(translation)]


class _TextPairTranslator(AsyncPairTranslator):
    def __init__(self, translator: TextTranslator, source: str, target: str) -> None:
        self._translator, self.source, self.target = translator, source, target

    @override
    def translate_sentences(self, text: str, glossary: Glossary, history: Sequence[Exchange] = ()) -> str:
        return self._translator.translate_in_context(text, self.source, self.target, glossary, history)

    @override
    def translate_words(self, words: Sequence[Word], glossary: Glossary) -> Job[Sequence[Word]]:
        text = "".join(word.text for word in words).strip()
        translation = yield BlockingCall(partial(self.translate_sentences, text, glossary))
        return interpolate_words(words, split_text(translation, add_leading_space=True))

    @override
    def translate_texts(self, texts: Sequence[str], glossary: Glossary, submit: SubmitJob) -> list[str]:
        return [text.strip() and self.translate_sentences(text, glossary) for text in texts]
