"""The `Translator` interface: source words, committed and pending, go in, and target words come out.

There are three levels, with shorter lifetimes:

- A `Translator` is what the `mt` setting names, such as a model or an endpoint. All sessions share it.
- A `PairTranslator` is a translator that is loaded for one language pair.
- A `TranslationStream` translates one segment while its transcript grows.

For a function from text to text, subclass `st.mt.text_translator.TextTranslator`, which supplies all three.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Self

from st.decoding.policies.base import Policy
from st.engine.requests import Job
from st.events import Word
from st.models.checkpoint import Checkpoint
from st.mt.model_cache import TextModelLoader
from st.text.caption import Caption, PartialText
from st.text.glossary.entries import Glossary

TYPICAL_PARAMETER_COUNT = 150e6  # assumed for a model that is not known yet

type Exchange = tuple[str, str]  # a text and its translation
type SubmitJob = Callable[[Job[str]], Future[str]]


@dataclass(frozen=True)
class TranslatorSettings:
    """The settings of a system that concern its translators. docs/systems.md explains each."""

    loader: TextModelLoader  # runs text models on the system's engine
    beam: int = 1
    model_name: str | None = None  # `mt_model`: which of its models a service should use
    timeout_s: float = 30  # `mt_timeout`: of one request to a service


class TranslationStream(ABC):
    """The state of translating one segment. Its methods are engine jobs, to be run one at a time."""

    @property
    def log_probs(self) -> Sequence[float]:
        """The log-probabilities of the finished translation's tokens, if the translator has them."""
        return ()

    @abstractmethod
    def update(self, source: PartialText, policy: Policy) -> Job[Caption]:
        """Translate the open segment's text so far. Committed text must extend that of the last update."""

    @abstractmethod
    def finish(self, source_words: Sequence[Word]) -> Job[Caption]:
        """Translate the closed segment to its end. The result's words are timed like `source_words`."""


class PairTranslator(ABC):
    """Translates from `source` to `target`. Any number of threads may use it at once."""

    source: str
    target: str
    checkpoints: Sequence[Checkpoint] = ()  # provenance: the model files that the output depends on
    parameter_count: float = 0  # cost: the size of the model that runs on the engine

    @abstractmethod
    def open_stream(self, glossary: Glossary) -> TranslationStream:
        """Start translating a new segment of a session."""

    @abstractmethod
    def translate_words(self, words: Sequence[Word], glossary: Glossary) -> Job[Sequence[Word]]:
        """Translate the timed `words` of a closed segment, outside any session."""

    @abstractmethod
    def translate_texts(self, texts: Sequence[str], glossary: Glossary, submit: SubmitJob) -> list[str]:
        """Return a translation for each of `texts`. This blocks, and runs any engine jobs with `submit`."""


class AsyncPairTranslator(PairTranslator):
    """A `PairTranslator` that works outside the engine, and so must not delay a session's jobs.

    Its stream returns the source text unchanged. The session's `TranslationQueue` then replaces the events
    that carry this text with those of its translation, when that is complete.
    """

    @abstractmethod
    def translate_sentences(self, text: str, glossary: Glossary, history: Sequence[Exchange] = ()) -> str:
        """Translate the whole sentences in `text`, which follow those in `history`.

        This may block. An `StError` is reported as a `Skipped` event, and the session continues.
        """

    def open_stream(self, glossary: Glossary) -> TranslationStream:
        return _PassThroughStream()


class Translator(ABC):
    """A model or service that translates some language pairs. Any number of threads may use it at once."""

    is_asynchronous = False  # whether `load_pair` returns an `AsyncPairTranslator`
    # Whether the checkpoints and settings determine the output, so that an evaluation may reuse results.
    is_cacheable = False
    parameter_count: float = TYPICAL_PARAMETER_COUNT  # the estimate until a pair is loaded

    @classmethod
    def create(cls, name: str, settings: TranslatorSettings) -> Self:
        """Create the translator that the `mt` setting calls `name`."""
        return cls()

    @property
    def description(self) -> str:
        """A noun phrase for the translator in error messages."""
        return f"the translator {type(self).__name__}"

    @property
    def resolved_settings(self) -> dict[str, str]:
        """Provenance: the system settings whose values the translator chose itself."""
        return {}

    def check_pair(self, source: str, target: str) -> None:  # noqa: B027
        """Raise `PairError` if it cannot translate the pair. This must be quick, and load nothing."""

    def check_available(self, source: str, target: str, allow_download: bool) -> None:
        """Raise the error that `load_pair` would raise. This may download a model, but does not load it."""
        self.check_pair(source, target)

    def preload(self) -> None:  # noqa: B027
        """Load what all pairs need, and keep it. This is called at start-up if it serves all pairs."""

    @abstractmethod
    def load_pair(self, source: str, target: str, allow_download: bool) -> Job[PairTranslator]:
        """Load what the pair needs. Raise `PairError` or `ModelError` if that is impossible."""


class _PassThroughStream(TranslationStream):
    def update(self, source: PartialText, policy: Policy) -> Job[Caption]:
        yield from ()
        return source.caption

    def finish(self, source_words: Sequence[Word]) -> Job[Caption]:
        yield from ()
        return Caption.from_words(source_words)
