"""The `Recognizer` interface: a segment's audio so far goes in, and committed and pending words come out.

A recognizer holds a loaded model, and all sessions share it. For each segment of speech, a session runs
these jobs, one at a time:

    recognition = recognizer.open_segment(options)
    detection = yield from recognition.encode(speech, is_closed=False)    # a live session repeats
    partial = yield from recognition.update(request, policies)            # these two as the speech grows
    detection = yield from recognition.encode(speech, is_closed=True)
    final = yield from recognition.finish(request)

Outputs are keyed by language. The one in the source language is the transcript, and any other is a direct
translation. For a model that only transcribes complete audio, subclass `st.asr.offline.OfflineRecognizer`.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

from st.audio.segmenter import SpeechSegment
from st.decoding.policies.base import Policy
from st.engine.hardware import Hardware
from st.engine.requests import Job
from st.errors import ModelError
from st.languages import format_languages
from st.models.checkpoint import Checkpoint
from st.models.family import SpeechModel
from st.models.vocoder import VocoderConfig
from st.text.caption import Caption, PartialText
from st.text.glossary.entries import NO_GLOSSARY, Glossary

type LanguagePair = tuple[str, str]  # the source and the output language


@dataclass(frozen=True)
class Capabilities:
    """What a recognizer can do. Callers consult this, and never the class or the model's family."""

    languages: Sequence[str]  # that it recognizes
    text_pairs: Collection[LanguagePair]  # a transcript is the pair of one language with itself
    supports_updates: bool = True  # if not, a live session passes it only closed segments
    detects_language: bool = True  # if not, `st.asr.loading` adds Whisper to do that
    may_drift: bool = False  # whether it may report `is_wrong_language`, unless it `detects_language`
    direct_only_pairs: Collection[LanguagePair] = ()  # further text pairs, for the `direct` system
    unit_pairs: Sequence[LanguagePair] = ()  # translated into discrete speech units, all with one target
    units_follow_text: bool = False  # whether units are decoded from the text, so that a glossary applies
    primary_pair: LanguagePair | None = None  # the main pair of a model that was trained for a few
    max_segment_s: float = 0  # the longest segment that it should get, or 0 if the segmenter decides

    @cached_property
    def translation_targets(self) -> frozenset[str]:
        """The languages into which it translates speech as text."""
        return frozenset(target for source, target in self.text_pairs if source != target)

    @property
    def unit_target(self) -> str | None:
        return self.unit_pairs[0][1] if self.unit_pairs else None

    def can_transcribe(self, lang: str) -> bool:
        return (lang, lang) in self.text_pairs


@dataclass(frozen=True)
class RecognizerSettings:
    """The settings of a system that concern its recognizer. docs/systems.md explains each."""

    hardware: Hardware
    beam: int = 1
    exact: bool = False
    ctc_weight: float | None = None


@dataclass(frozen=True)
class SegmentOptions:
    """What is known about a segment before its audio. A recognizer ignores the options that it cannot use."""

    glossary: Glossary = NO_GLOSSARY
    prompt: str = ""  # text to treat as preceding the speech
    context: object = None  # `FinalResult.next_context` of the previous segment of a live session
    nbest_size: int = 0  # how many alternatives to search for, if `finish` is asked for some
    source_lang: str | None = None  # if it is given, the `LanguageDetection.probabilities` are not used
    is_live: bool = False  # whether its session is live, even if the segment closes before any update


@dataclass(frozen=True)
class OutputRequest:
    """What to decode. During a segment, `source_lang` stays the same and `text_langs` only grows."""

    source_lang: str
    text_langs: Sequence[str]
    nbest_langs: Sequence[str] = ()  # those for which `finish` also returns alternatives
    unit_lang: str | None = None  # the one for which `finish` returns speech units


class Policies(NamedTuple):
    """The session's policy at two latencies."""

    default: Policy
    conservative: Policy  # waits longer: for translation, which reorders words, and for unclear speech


@dataclass(frozen=True)
class LanguageDetection:
    """The classification of a segment's audio so far."""

    probabilities: Mapping[str, float]  # of each language of the recognizer
    is_noise: bool = False  # if so, an open segment is not updated until it has more audio


@dataclass(frozen=True)
class PartialResult:
    """The text of an open segment. Committed text must extend that of the previous result."""

    outputs: Mapping[str, PartialText] = field(default_factory=dict)  # empty if there is nothing to report
    # If set, the session closes the segment this many seconds after its start. The rest starts a new one.
    cut_s: float | None = None
    is_wrong_language: bool = False  # see `FinalResult`


@dataclass(frozen=True)
class FinalOutput:
    """The timed words of a closed segment in one language. They extend its committed text.

    The session recognizes any speech that they omit again, as separate segments.
    """

    caption: Caption
    omitted_before: Sequence[SpeechSegment] = ()
    omitted_after: Sequence[SpeechSegment] = ()


@dataclass(frozen=True)
class Candidate:
    """One of several possible texts of a closed segment."""

    caption: Caption
    score: float  # the mean log-probability of a token, summed over the models that produced the text


@dataclass(frozen=True)
class FinalResult:
    """The result of a closed segment. Unless it `is_noise`, `outputs` has every requested language."""

    outputs: Mapping[str, FinalOutput] = field(default_factory=dict)
    is_noise: bool = False
    alternatives: Mapping[str, Sequence[Candidate]] = field(default_factory=dict)  # for all languages or none
    units: tuple[int, ...] = ()
    transcribed_speech: SpeechSegment | None = None  # the part that the transcript covers; None means all
    next_context: object = None  # opaque to the caller
    # The text is in another language than the source, so Whisper must recognize the segment instead.
    # A recognizer may report this only before it has committed any text.
    is_wrong_language: bool = False


class SegmentRecognition(ABC):
    """The state of recognizing one segment. Its methods are engine jobs, which must not block."""

    @abstractmethod
    def encode(self, speech: SpeechSegment, is_closed: bool) -> Job[LanguageDetection]:
        """Take `speech`, the whole segment so far. After a cut, it is shorter than at the previous call."""

    @abstractmethod
    def update(self, request: OutputRequest, policies: Policies) -> Job[PartialResult]:
        """Decode the open segment, and commit the words that are stable according to `policies`."""

    @abstractmethod
    def finish(self, request: OutputRequest) -> Job[FinalResult]:
        """Decode the closed segment to its end, and release the memory of its encoding."""


class Recognizer(ABC):
    """A loaded speech model. Any number of threads may use it at once."""

    name: str
    capabilities: Capabilities
    # Provenance: the model files that the output depends on, and whether these and the settings determine
    # it, so that an evaluation may reuse stored results.
    checkpoints: Sequence[Checkpoint] = ()
    is_cacheable = False
    # Cost: the unit for the work of translators, and the memory that a second of encoded audio holds.
    parameter_count: float = 240e6  # about that of Whisper small
    encoding_bytes_per_s: float = 0

    @classmethod
    def create(cls, settings: RecognizerSettings) -> Self:
        """Create the recognizer, when the `model` setting names this class or its entry point."""
        return cls()

    @classmethod
    def from_model(cls, model: SpeechModel, settings: RecognizerSettings) -> Self | None:
        """Load the checkpoint that the `model` setting names. Return None if this class does not run it."""
        return None

    @abstractmethod
    def open_segment(self, options: SegmentOptions) -> SegmentRecognition:
        """Start recognizing a new segment."""

    def load_pair(
        self, source_lang: str, output_lang: str, live_langs: Collection[str], allow_download: bool
    ) -> Job[Sequence[Checkpoint]]:
        """Load any model that the pair still needs. Return the checkpoints that serve the pair.

        `live_langs` are the direct translations that a live session requests together with `output_lang`.
        """
        yield from ()
        return self.checkpoints

    def check_available(self, source_lang: str, output_lang: str, allow_download: bool) -> None:  # noqa: B027
        """Raise `ModelError` if `load_pair` would lack a model. This may download it, but loads nothing."""

    def preload(self) -> None:  # noqa: B027 (most recognizers are loaded when they are created)
        """Do the slow part of any loading that is left, so that no live stream waits for it."""

    def describe_pairs(self) -> str:
        """Return a clause that states the supported language pairs, for the error about another pair."""
        pairs = dict.fromkeys([*self.capabilities.text_pairs, *self.capabilities.unit_pairs])
        return f"{self.name} supports only {format_languages(map('→'.join, pairs))}"

    def prepare_units(self, vocoder: VocoderConfig, vocoder_name: str) -> None:
        """Load what decodes speech units. Raise `ModelError` unless `vocoder` can synthesize them."""
        raise ModelError(f"{self.name} produces no units for the vocoder {vocoder_name}.")
