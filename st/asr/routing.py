"""Several recognizers as one: each segment goes to the best model for its language and its outputs."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import override

from st.asr.base import (
    Capabilities,
    FinalOutput,
    FinalResult,
    LanguageDetection,
    LanguagePair,
    OutputRequest,
    PartialResult,
    Policies,
    Recognizer,
    SegmentOptions,
    SegmentRecognition,
)
from st.asr.language_detection import SHORT_SPEECH_S, is_conclusive
from st.asr.lazy import LazyRecognizer
from st.audio.segmenter import SpeechSegment
from st.engine.requests import BlockingCall, Job
from st.models.checkpoint import Checkpoint
from st.text.caption import Caption, PartialText

_MAX_DETECTION_S = 8  # the detector gets only the start of a segment


@dataclass(frozen=True)
class Members:
    """The models of a `RoutingRecognizer`."""

    generalist: LazyRecognizer  # Whisper: it detects and transcribes every language
    specialist: LazyRecognizer | None = None  # preferred for its pairs
    detector: LazyRecognizer | None = None  # detects the specialist's languages at less cost
    direct_only: LazyRecognizer | None = None  # for further pairs, if the `system` setting is `direct`


class RoutingRecognizer(Recognizer):
    """`limits` is the clause for `describe_pairs`. With `uses_prompts`, a prompt selects the generalist."""

    is_cacheable = True
    encoding_bytes_per_s = 2e6  # about that of Whisper small

    def __init__(self, name: str, members: Members, limits: str, uses_prompts: bool) -> None:
        self.name, self.members, self._limits, self._uses_prompts = name, members, limits, uses_prompts
        pairs = {*members.generalist.pairs, *(members.specialist.pairs if members.specialist else ())}
        self.capabilities = Capabilities(
            sorted({source for source, _ in pairs}),
            pairs,
            direct_only_pairs={*members.direct_only.pairs} - pairs if members.direct_only else (),
        )

    @override
    def open_segment(self, options: SegmentOptions) -> SegmentRecognition:
        return _RoutedRecognition(self, options)

    @override
    def describe_pairs(self) -> str:
        return self._limits

    @override
    def load_pair(
        self, source_lang: str, output_lang: str, live_langs: Collection[str], allow_download: bool
    ) -> Job[Sequence[Checkpoint]]:
        pairs = [(source_lang, lang) for lang in (output_lang, *live_langs)]
        member = self.select_member(pairs) or self.select_member(pairs[:1])
        assert member
        # The others are part of the system, which its operator has chosen.
        recognizer = yield from member.load_in_job(allow_download or member is not self.members.direct_only)
        if recognizer.capabilities.may_drift and source_lang != "en":  # drift is nearly always into English
            for whisper in filter(None, [self.members.generalist, self.members.detector]):
                yield BlockingCall(whisper.prepare)
        return recognizer.checkpoints

    @override
    def check_available(self, source_lang: str, output_lang: str, allow_download: bool) -> None:
        member = self.select_member([(source_lang, output_lang)])
        if member and member is self.members.direct_only:
            member.prepare(allow_download)

    @override
    def preload(self) -> None:
        """Load the model that most transcripts need. The others take memory only once they are used."""
        members = self.members
        for member in filter(None, [members.generalist, members.detector]):
            member.prepare()
        (members.specialist or members.generalist).load()

    def select_member(self, pairs: Sequence[LanguagePair], has_prompt: bool = False) -> LazyRecognizer | None:
        """Return the best member that supports all of `pairs`, if there is one."""
        members = self.members
        specialist = None if has_prompt and self._uses_prompts else members.specialist
        candidates = filter(None, [specialist, members.generalist, members.direct_only])
        return next((member for member in candidates if all(pair in member.pairs for pair in pairs)), None)


class _RoutedRecognition(SegmentRecognition):
    """A live segment has one `_live_member`. Any output that this lacks waits for the segment's end."""

    def __init__(self, recognizer: RoutingRecognizer, options: SegmentOptions) -> None:
        self._recognizer, self._members, self._options = recognizer, recognizer.members, options
        self._recognitions: dict[LazyRecognizer, SegmentRecognition] = {}
        self._detections: dict[LazyRecognizer, LanguageDetection] = {}  # of members that have `_speech`
        self._live_member: LazyRecognizer | None = None
        self._probabilities: Mapping[str, float] = {options.source_lang: 1} if options.source_lang else {}
        self._speech: SpeechSegment
        self._is_closed = False

    @override
    def encode(self, speech: SpeechSegment, is_closed: bool) -> Job[LanguageDetection]:
        self._speech, self._is_closed, self._detections = speech, is_closed, {}
        if self._options.source_lang or self._live_member:
            return LanguageDetection(self._probabilities)
        detection = yield from self._detect_language()
        self._probabilities = dict.fromkeys(self._recognizer.capabilities.languages, 0.0) | {
            **detection.probabilities
        }
        return replace(detection, probabilities=self._probabilities)

    @override
    def update(self, request: OutputRequest, policies: Policies) -> Job[PartialResult]:
        if not request.text_langs:
            return PartialResult()
        source = request.source_lang
        if self._live_member is None:
            langs = request.text_langs
            self._live_member = self._select_member(source, langs) or self._select_member(source, langs[:1])
            assert self._live_member
            self._keep_recognitions([self._live_member])
        member = self._live_member
        if (yield from self._encode_with(member)).is_noise:
            return PartialResult()
        live_langs = [lang for lang in request.text_langs if (source, lang) in member.pairs]
        result = yield from self._recognitions[member].update(
            _restrict_request(request, live_langs), policies
        )
        if result.is_wrong_language:
            self._live_member = self._members.generalist
            self._keep_recognitions([self._live_member])
            return (yield from self.update(request, policies))
        no_text = dict.fromkeys(request.text_langs, PartialText.from_caption(Caption()))
        return replace(result, outputs=no_text | {**result.outputs}) if result.outputs else result

    @override
    def finish(self, request: OutputRequest) -> Job[FinalResult]:
        source, live_member = request.source_lang, self._live_member
        if live_member is None and self._options.is_live:
            live_member = self._select_member(source, request.text_langs)
        langs_by_member: dict[LazyRecognizer, list[str]] = {}
        for lang in dict.fromkeys([*request.text_langs, *request.nbest_langs]):
            is_live = live_member and (source, lang) in live_member.pairs
            member = live_member if is_live else self._select_member(source, [lang])
            assert member
            langs_by_member.setdefault(member, []).append(lang)
        results = []
        for member, langs in langs_by_member.items():  # in turn, as two of them may need the generalist
            results.append((yield from self._finish_with(member, _restrict_request(request, langs))))
        self._keep_recognitions([])
        if not results:  # no target has a route, which matters only for speech
            return FinalResult(is_noise=any(detection.is_noise for detection in self._detections.values()))
        return _merge_results(results, request)

    def _detect_language(self) -> Job[LanguageDetection]:
        """Ask the detector. Unless it clearly hears a language of the specialist, ask the generalist."""
        detector, specialist = self._members.detector, self._members.specialist
        if detector and specialist:
            detection = yield from self._encode_with(detector, self._speech.split(_MAX_DETECTION_S)[0])
            best = max(detection.probabilities, key=detection.probabilities.__getitem__)
            is_supported = (best, best) in specialist.pairs
            if detection.is_noise or is_conclusive(
                detection.probabilities[best], is_supported, self._speech.voiced_s, self._is_closed
            ):
                return detection
        return (yield from self._encode_with(self._members.generalist))

    def _select_member(self, source_lang: str, output_langs: Sequence[str]) -> LazyRecognizer | None:
        pairs = [(source_lang, lang) for lang in output_langs]
        return self._recognizer.select_member(pairs, has_prompt=bool(self._options.prompt))

    def _encode_with(
        self, member: LazyRecognizer, speech: SpeechSegment | None = None
    ) -> Job[LanguageDetection]:
        """Pass `speech`, by default the whole segment so far, to `member`, unless it already has it."""
        if member not in self._recognitions:
            self._recognitions[member] = (yield from member.load_in_job()).open_segment(self._options)
            self._detections.pop(member, None)
        if member not in self._detections:
            recognition = self._recognitions[member]
            self._detections[member] = yield from recognition.encode(speech or self._speech, self._is_closed)
        return self._detections[member]

    def _finish_with(self, member: LazyRecognizer, request: OutputRequest) -> Job[FinalResult]:
        yield from self._encode_with(member)
        result = yield from self._recognitions.pop(member).finish(request)
        if result.is_wrong_language:
            # On a few words, the detector is as accurate as the generalist, which takes far more memory.
            is_short = self._speech.voiced_s < SHORT_SPEECH_S and self._speech.duration_s <= _MAX_DETECTION_S
            whisper = (is_short and self._members.detector) or self._members.generalist
            return (yield from self._finish_with(whisper, request))
        return result

    def _keep_recognitions(self, members: Sequence[LazyRecognizer]) -> None:
        """Release the encodings of all other members."""
        self._recognitions = {
            member: each for member, each in self._recognitions.items() if member in members
        }


def _restrict_request(request: OutputRequest, langs: Sequence[str]) -> OutputRequest:
    return replace(
        request, text_langs=langs, nbest_langs=[lang for lang in request.nbest_langs if lang in langs]
    )


def _merge_results(results: Sequence[FinalResult], request: OutputRequest) -> FinalResult:
    """Combine the `results` of several members. The segment is noise only if all of them take it for that."""
    speech_results = [result for result in results if not result.is_noise]
    if not speech_results:
        return FinalResult(is_noise=True)
    outputs = dict.fromkeys(request.text_langs, FinalOutput(Caption()))
    outputs |= {lang: output for result in speech_results for lang, output in result.outputs.items()}
    alternatives = {lang: each for result in speech_results for lang, each in result.alternatives.items()}
    return replace(
        next(
            (result for result in speech_results if request.source_lang in result.outputs), speech_results[0]
        ),
        outputs=outputs,
        alternatives=alternatives if all(lang in alternatives for lang in request.nbest_langs) else {},
    )
