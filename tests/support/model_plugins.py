"""Recognizers and translators as another package would write them. They need no weights."""

from st.asr.base import (
    Capabilities,
    FinalOutput,
    FinalResult,
    LanguageDetection,
    PartialResult,
    Recognizer,
    SegmentRecognition,
)
from st.asr.offline import OfflineRecognizer
from st.errors import PairError
from st.events import Word
from st.mt.text_translator import TextTranslator
from st.text.caption import Caption, PartialText

GREETING = "Good morning. The library opens today."


class UpperCaseTranslator(TextTranslator):
    def translate(self, text, source_lang, target_lang):
        return text.upper()


class GermanOnlyTranslator(UpperCaseTranslator):
    def check_pair(self, source, target):
        if target != "de":
            raise PairError(f"There is no {source}→{target}.")


class LibraryFailingTranslator(UpperCaseTranslator):
    def translate(self, text, source_lang, target_lang):
        if "library" in text:
            raise ConnectionError(text)
        return text.upper()


class GreetingRecognizer(OfflineRecognizer):
    languages = ("en", "de")

    def transcribe(self, samples, lang):
        return GREETING


class CountingRecognizer(Recognizer):
    """Outputs a number for each second of a segment, and like a transducer has no attention or tokens."""

    name = "counter"
    capabilities = Capabilities(languages=["en"], text_pairs=[("en", "en")])

    def open_segment(self, options):
        return _CountingRecognition()


class _CountingRecognition(SegmentRecognition):
    def encode(self, speech, is_closed):
        yield from ()
        starts_s = [speech.start_s + second for second in range(max(1, int(speech.duration_s)))]
        self._words = [Word(f" {index}", start_s, start_s + 1, 1) for index, start_s in enumerate(starts_s)]
        return LanguageDetection({"en": 1})

    def update(self, request, policies):
        yield from ()
        texts = [word.text for word in self._words]
        return PartialResult({"en": PartialText.from_words(texts, committed_count=len(texts) - 1)})

    def finish(self, request):
        yield from ()
        return FinalResult({"en": FinalOutput(Caption.from_words(self._words))})
