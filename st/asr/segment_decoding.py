"""Recognizes one segment with an encoder-decoder: one encoding, and a decoder for each output language."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from math import inf
from statistics import fmean
from typing import override

from st.asr.base import (
    Candidate,
    FinalOutput,
    FinalResult,
    LanguageDetection,
    OutputRequest,
    PartialResult,
    Policies,
    SegmentOptions,
    SegmentRecognition,
)
from st.asr.context import DecodingContext
from st.asr.encoder_decoder import EncoderDecoderRecognizer, SpeechScores
from st.asr.glossary_constraints import NameConstraint, create_term_constraint
from st.asr.noise import is_noise
from st.asr.prompting import Prompt
from st.audio.segmenter import SpeechSegment
from st.decoding.beam import beam_search
from st.decoding.constraints.base import DecodingConstraint
from st.decoding.hypothesis import Hypothesis, SearchContext
from st.decoding.incremental import IncrementalDecoder
from st.decoding.policies.base import SourceTimeline
from st.engine.requests import Encoding, Job
from st.text.caption import Caption
from st.text.sentences import is_sentence_end

# Without text, nothing shows that a very short sound was a word, so it counts as an improbable one.
_UNITS_ONLY_LOG_PROBS = (-inf,)


class EncoderDecoderRecognition[Decoder: IncrementalDecoder](SegmentRecognition):
    """The steps that all encoder-decoders share. A subclass supplies the decoder, and may add checks."""

    def __init__(self, recognizer: EncoderDecoderRecognizer, options: SegmentOptions) -> None:
        self._recognizer, self._options = recognizer, options
        self._context = options.context if isinstance(options.context, DecodingContext) else DecodingContext()
        self._prompt = Prompt.create(recognizer.model, options.prompt)
        self._encoder = recognizer.create_encoder()
        self._decoders: dict[str, Decoder] = {}  # by output language
        self._source_lang = ""
        # Set by `encode`:
        self._speech: SpeechSegment
        self._timeline: SourceTimeline
        self._encoding: Encoding
        self._scores: SpeechScores

    def encode(self, speech: SpeechSegment, is_closed: bool) -> Job[LanguageDetection]:
        self._set_speech(speech)
        needs_accuracy = any(map(self._is_difficult, self._decoders))
        needs_accuracy |= is_closed and self._options.nbest_size > 0
        self._encoding = yield from self._encoder.encode(speech.samples, is_closed, needs_accuracy)
        if any(self._get_committed_counts().values()):  # it is too late for another language, or for noise
            return LanguageDetection(self._scores.languages)
        self._scores = yield from self._recognizer.score_speech(self._encoding)
        return LanguageDetection(self._scores.languages, is_noise(speech, self._scores.no_speech, ()))

    def update(self, request: OutputRequest, policies: Policies) -> Job[PartialResult]:
        def update_decoder(
            lang: str, context: SearchContext, constraint: DecodingConstraint | None
        ) -> Job[None]:
            policy = policies.conservative if self._is_difficult(lang) else policies.default
            return self._decoders[lang].update(context, self._timeline, policy, constraint)

        self._add_decoders(request)
        previous_counts = self._get_committed_counts()
        yield from self._run_decoders(update_decoder)
        return self._build_partial_result(previous_counts)

    def finish(self, request: OutputRequest) -> Job[FinalResult]:
        self._add_decoders(request)
        previous_counts = self._get_committed_counts()
        yield from self._run_decoders(lambda lang, *arguments: self._decoders[lang].finish(*arguments))
        if not any(previous_counts.values()) and self._is_decoded_noise(request):
            result = FinalResult(is_noise=True)
        else:
            result = yield from self._build_final_result(request, previous_counts)
        del self._encoding  # by far the largest part of the state
        return replace(result, next_context=self._build_next_context())

    @abstractmethod
    def _create_decoder(self, lang: str, beam: int) -> Decoder:
        """Create a decoder for the output in `lang`."""

    def _set_speech(self, speech: SpeechSegment) -> None:
        self._speech, self._timeline = speech, self._recognizer.build_timeline(speech)

    def _build_partial_result(self, previous_counts: Mapping[str, int]) -> PartialResult:
        """Collect the decoders' text. `previous_counts` has their committed tokens before this update."""
        return PartialResult({lang: decoder.get_partial_text() for lang, decoder in self._decoders.items()})

    def _collect_outputs(self, previous_counts: Mapping[str, int]) -> FinalResult:
        """Time the words of the finished decoders. `previous_counts` has the tokens committed before."""
        captions = {
            lang: self._build_caption(decoder, self._speech) for lang, decoder in self._decoders.items()
        }
        return FinalResult({lang: FinalOutput(caption) for lang, caption in captions.items()})

    def _covers_speech(self, lang: str, decoder: Decoder) -> bool:
        """Return whether the finished text of `decoder` omits none of the speech."""
        return True

    def _build_final_result(
        self, request: OutputRequest, previous_counts: Mapping[str, int]
    ) -> Job[FinalResult]:
        """Collect the outputs, with n-best lists for `request.nbest_langs` unless speech was omitted."""
        result = self._collect_outputs(previous_counts)
        # Omitted speech is recognized as another segment, whose text an alternative would duplicate.
        has_omission = any(
            output.omitted_before or output.omitted_after for output in result.outputs.values()
        )
        if has_omission or not request.nbest_langs:
            return result
        alternatives = yield [self._search_alternatives(lang) for lang in request.nbest_langs]
        return replace(result, alternatives=dict(zip(request.nbest_langs, alternatives, strict=True)))

    def _build_caption(self, decoder: Decoder, speech: SpeechSegment, offset_s: float = 0) -> Caption:
        """Time the words of `decoder` within `speech`, which starts `offset_s` into the segment."""
        words = self._recognizer.align_words(speech, decoder.hypothesis, decoder.get_words(), offset_s)
        return Caption.from_words(words)

    def _add_decoders(self, request: OutputRequest) -> None:
        self._source_lang = request.source_lang
        # A direct translation learns from the transcript which glossary terms were said.
        transcript_langs = [request.source_lang] if self._options.glossary and request.text_langs else []
        for lang in (*transcript_langs, *request.text_langs):
            if lang not in self._decoders:
                self._decoders[lang] = self._create_decoder(lang, self._recognizer.beam)

    def _run_decoders(
        self, decode: Callable[[str, SearchContext, DecodingConstraint | None], Job[None]]
    ) -> Job[None]:
        """Run `decode` for all languages concurrently, or with a glossary in turn, the transcript first."""

        def run_decoder(lang: str) -> Job[None]:
            context = yield from self._prepare_search(lang)
            yield from decode(lang, context, self._create_constraint(lang))

        groups = [[lang] for lang in self._decoders] if self._options.glossary else [list(self._decoders)]
        for langs in groups:
            yield list(map(run_decoder, langs))

    def _search_alternatives(self, lang: str) -> Job[list[Candidate]]:
        """Return the n-best texts in `lang`, without those that omit speech."""
        context = yield from self._prepare_search(lang)
        candidates = []
        for hypothesis in (yield from beam_search(context, Hypothesis(), self._options.nbest_size)):
            decoder = self._create_decoder(lang, beam=1)
            yield from decoder.commit_hypothesis(hypothesis, context, self._create_constraint(lang))
            caption = self._build_caption(decoder, self._speech)
            if caption.words and self._covers_speech(lang, decoder):
                candidates.append(Candidate(caption, fmean(decoder.log_probs)))
        return candidates

    def _prepare_search(self, lang: str) -> Job[SearchContext]:
        context = yield from self._recognizer.prepare_search(
            self._speech, self._encoding, self._source_lang, lang
        )
        return self._prompt.prepend_to(context) if self._prompt else context

    def _create_constraint(self, lang: str) -> DecodingConstraint | None:
        """Return the constraint of the glossary and the prompt on the output in `lang`, if there is one."""
        model, glossary, source_lang = self._recognizer.model, self._options.glossary, self._source_lang
        constraint: DecodingConstraint | None = None
        if glossary and lang == source_lang:
            constraint = NameConstraint(model, glossary, lang)
        elif glossary:
            constraint = create_term_constraint(
                model, glossary, self._decoders[source_lang], source_lang, lang
            )
        return self._prompt.create_check(source_lang, lang, constraint) if self._prompt else constraint

    def _is_difficult(self, lang: str) -> bool:
        """Return whether the output in `lang` needs more context: a translation, or unclear speech."""
        return lang != self._source_lang or self._context.is_speech_unclear(self._get_transcript_log_probs())

    def _is_decoded_noise(self, request: OutputRequest) -> bool:
        """Return whether the closed segment is noise, judged by the tokens of its first output."""
        log_probs: Sequence[float] = _UNITS_ONLY_LOG_PROBS if request.unit_lang else ()
        if self._decoders:
            log_probs = next(iter(self._decoders.values())).log_probs
        return is_noise(self._speech, self._scores.no_speech, log_probs)

    def _build_next_context(self) -> DecodingContext:
        ends_sentence = any(
            is_sentence_end(words[-1].text, "", lang)
            for lang, decoder in self._decoders.items()
            if (words := decoder.get_words())
        )
        return DecodingContext(
            ends_sentence, self._context.get_recent_log_probs(self._get_transcript_log_probs())
        )

    def _get_transcript_log_probs(self) -> Sequence[float]:
        decoder = self._decoders.get(self._source_lang)
        return decoder.log_probs if decoder else ()

    def _get_committed_counts(self) -> dict[str, int]:
        return {lang: decoder.committed_count for lang, decoder in self._decoders.items()}


class PlainRecognition(EncoderDecoderRecognition[IncrementalDecoder]):
    """Uses the decoder's output as it is, with no checks for omissions or repetitions."""

    @override
    def _create_decoder(self, lang: str, beam: int) -> IncrementalDecoder:
        return IncrementalDecoder(self._recognizer.model.vocabulary, beam, self._context.starts_sentence)
