"""Takes one segment of speech through language detection, recognition and translation."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from st.asr.base import FinalResult, OutputRequest, SegmentOptions
from st.asr.language_detection import choose_language, get_confident_language, restrict_languages
from st.audio.segmenter import SpeechSegment
from st.engine.requests import Job
from st.errors import StError
from st.mt.base import PairTranslator
from st.pipeline.cascade import Cascade
from st.pipeline.router import Router
from st.text.caption import Caption


class Omission(NamedTuple):
    """Speech that the recognizer left out, and the targets whose text lacks it."""

    speech: SpeechSegment
    targets: list[str]


class Utterance:
    """Call `encode` and `decide_language`, and then `update` if the segment is open, or else `finish`.

    `language` is the spoken language, or None to detect it. `context` is the `next_context` of the previous
    utterance, if any.
    """

    def __init__(self, router: Router, targets: Sequence[str], language: str | None, context: object) -> None:
        self.language = language
        self.errors: dict[str, StError] = {}  # of the targets that have no route from `language`
        self.captions: dict[str, Caption] = {}  # by target, once finished
        self._router, self._targets = router, targets
        is_live = bool(router.live_targets)
        options = SegmentOptions(
            router.glossary, router.hints.prompt, context, router.nbest_size, language, is_live
        )
        self._recognition = router.recognizer.open_segment(options)
        self._cascade = Cascade(router)
        self._routed_targets: set[str] = set()
        self._unit_target: str | None = None
        self._result = FinalResult()
        # Set by `encode`:
        self.speech: SpeechSegment
        self._probabilities: Mapping[str, float]
        self._is_noise: bool

    @property
    def confident_language(self) -> str | None:
        return get_confident_language(self._probabilities, self.speech.voiced_s)

    @property
    def translators(self) -> dict[str, PairTranslator]:
        return self._cascade.translators

    @property
    def units(self) -> dict[str, tuple[int, ...]]:
        """The finished utterance's speech units, if it has any, under their target."""
        return {self._unit_target: self._result.units} if self._unit_target and self._result.units else {}

    @property
    def transcribed_speech(self) -> SpeechSegment:
        """The finished utterance's speech, without what its transcript omitted."""
        return self._result.transcribed_speech or self.speech

    @property
    def next_context(self) -> object:
        return self._result.next_context

    def add_targets(self, targets: Sequence[str]) -> None:
        self._targets = list(dict.fromkeys([*self._targets, *targets]))

    def encode(self, speech: SpeechSegment, is_closed: bool) -> Job[None]:
        """Pass `speech`, the whole segment so far, to the recognizer."""
        self.speech = speech
        detection = yield from self._recognition.encode(speech, is_closed)
        self._probabilities = restrict_languages(detection.probabilities, self._router.hints.languages)
        self._is_noise = detection.is_noise

    def decide_language(self, prior_lang: str | None, is_closed: bool) -> str | None:
        """Set `language` if it is unset and the evidence suffices. Return the prior for the next decision."""
        if self.language:
            return prior_lang
        self.language = choose_language(self._probabilities, self.speech.voiced_s, prior_lang, is_closed)
        return self.confident_language or prior_lang

    def update(self) -> Job[tuple[dict[str, Caption], float | None]]:
        """Return the open segment's captions by target, and the `PartialResult.cut_s` of the recognizer."""
        if self._is_noise:
            return {}, None
        request = yield from self._route_targets()
        result = yield from self._recognition.update(request, self._router.policies)
        captions = (yield from self._cascade.update(result.outputs)) if result.outputs else {}
        return captions, result.cut_s

    def finish(self) -> Job[None]:
        """Set `captions` and `units` for the closed segment."""
        request = yield from self._route_targets()
        self._result = result = yield from self._recognition.finish(request)
        if result.is_noise:  # empty captions retract any pending text
            self.errors, self.captions = {}, dict.fromkeys(self._targets, Caption())
            return
        inputs = {lang: output.caption for lang, output in result.outputs.items()}
        self.captions = yield from self._cascade.finish(inputs, result.alternatives)

    def get_omissions(self) -> tuple[list[Omission], list[Omission]]:
        """Return the finished utterance's omissions before its text, and those after it."""
        before: list[Omission] = []
        after: list[Omission] = []
        for lang, output in self._result.outputs.items():
            if targets := self._cascade.get_targets(lang):
                before += [Omission(speech, targets) for speech in output.omitted_before]
                after += [Omission(speech, targets) for speech in output.omitted_after]
        return before, after

    def _route_targets(self) -> Job[OutputRequest]:
        """Resolve the routes of any new targets, and return what the recognizer must output for all."""
        assert self.language
        for target in [target for target in self._targets if target not in self._routed_targets]:
            route = yield from self._router.resolve_route(self.language, target)
            self._routed_targets.add(target)
            if isinstance(route, StError):
                self.errors[target] = route
                continue
            if route.has_units:
                self._unit_target = target
            if route.has_text:
                self._cascade.add_target(target, route)
        return OutputRequest(
            self.language, self._cascade.input_langs, self._cascade.nbest_langs, self._unit_target
        )
