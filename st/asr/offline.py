"""A base class for recognizers that only transcribe complete audio, such as another library or a service."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property, partial

from st.asr.base import (
    Capabilities,
    FinalOutput,
    FinalResult,
    LanguageDetection,
    OutputRequest,
    PartialResult,
    Policies,
    Recognizer,
    SegmentOptions,
    SegmentRecognition,
)
from st.audio.samples import Samples
from st.audio.segmenter import SpeechSegment
from st.engine.requests import BlockingCall, Job
from st.events import Word
from st.text.caption import Caption
from st.text.timing import interpolate_words, shift_words
from st.text.words import split_text


class OfflineRecognizer(Recognizer):
    """Set `languages` and implement `transcribe`. A live session gets each segment's text when it closes.

    `transcribe` and `detect_language` run outside the engine, on several threads at once, and may block.
    """

    languages: Sequence[str]

    @abstractmethod
    def transcribe(self, samples: Samples, lang: str) -> str | Sequence[Word]:
        """Transcribe `samples`, which are mono floats at 16 kHz and at most 30 s long.

        Return words that are timed from the first sample, or text, which is spread evenly over the audio.
        """

    def detect_language(self, samples: Samples) -> Mapping[str, float]:
        """Return the probabilities of `languages` for `samples`. By default, the first one is certain."""
        return {self.languages[0]: 1.0}

    @cached_property
    def name(self) -> str:  # type: ignore[override]
        return type(self).__name__

    @cached_property
    def capabilities(self) -> Capabilities:  # type: ignore[override]
        return Capabilities(self.languages, [(lang, lang) for lang in self.languages], supports_updates=False)

    def open_segment(self, options: SegmentOptions) -> SegmentRecognition:
        return _OfflineRecognition(self)


class _OfflineRecognition(SegmentRecognition):
    def __init__(self, recognizer: OfflineRecognizer) -> None:
        self._recognizer = recognizer
        self._speech: SpeechSegment

    def encode(self, speech: SpeechSegment, is_closed: bool) -> Job[LanguageDetection]:
        self._speech, recognizer = speech, self._recognizer
        probabilities = dict.fromkeys(recognizer.languages, 0.0)
        probabilities.update((yield BlockingCall(partial(recognizer.detect_language, speech.samples))))
        return LanguageDetection(probabilities)

    def update(self, request: OutputRequest, policies: Policies) -> Job[PartialResult]:
        yield from ()
        return PartialResult()

    def finish(self, request: OutputRequest) -> Job[FinalResult]:
        if not request.text_langs:
            return FinalResult()
        speech, lang = self._speech, request.source_lang
        words = yield BlockingCall(partial(self._recognizer.transcribe, speech.samples, lang))
        if isinstance(words, str):
            texts = split_text(" ".join(words.split()), add_leading_space=True)
            words = interpolate_words([Word(words, 0, speech.duration_s, confidence=1)], texts)
        return FinalResult({lang: FinalOutput(Caption.from_words(shift_words(words, speech.start_s)))})
