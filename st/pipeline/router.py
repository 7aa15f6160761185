"""Holds a session's options, and finds the route from each spoken language to each target."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import TYPE_CHECKING

from st.asr.base import Policies, Recognizer
from st.asr.hints import NO_HINTS, RecognitionHints
from st.decoding.policies import load_policy_class
from st.engine.requests import Job
from st.errors import ConfigError, ModelError, PairError, Setting, StError
from st.languages import ORIGINAL, format_languages, get_base_language, parse_target_language
from st.models.checkpoint import Checkpoint
from st.mt.base import PairTranslator
from st.mt.pivot import PivotTranslator
from st.pipeline import cost, hybrids
from st.pipeline.config import SystemConfig
from st.pipeline.model_manager import ModelManager
from st.text.glossary.entries import Glossary
from st.tts.voice import Voice
from st.tts.voices import Voices

if TYPE_CHECKING:
    from st.tts.vocoder import Vocoder

_CONSERVATIVE_LATENCY_MULTIPLIER = 3


@dataclass(frozen=True)
class Route:
    """How speech in one language reaches one target."""

    recognized_lang: str  # the language of the recognizer's output
    translator: PairTranslator | None = None  # from that into the target, if they differ
    alternative: Route | None = None  # a second route, whose translations a hybrid system also considers
    has_text: bool = True
    has_units: bool = False
    recognizer_checkpoints: Sequence[Checkpoint] = ()  # those that produce `recognized_lang`

    @property
    def branches(self) -> list[Route]:
        """This route and its alternative, if any."""
        return [self, self.alternative] if self.alternative else [self]

    @property
    def speech_checkpoints(self) -> list[Checkpoint]:
        """The checkpoints of the recognizer on all branches, without duplicates."""
        return list(dict.fromkeys(each for branch in self.branches for each in branch.recognizer_checkpoints))

    @property
    def text_checkpoints(self) -> list[Checkpoint]:
        """The checkpoints of the translators on all branches, without duplicates."""
        translators = [branch.translator for branch in self.branches if branch.translator]
        return list(dict.fromkeys(checkpoint for each in translators for checkpoint in each.checkpoints))


class Router:
    """Resolves and caches the routes of one or more sessions with the same options.

    A source or target may have a script, as in `zh-TW`. Its route is that of its base language.
    Without `allow_download`, only the models on this machine are used. `speak` has the targets that will be
    synthesized, one of which may get the recognizer's units.
    """

    def __init__(
        self,
        models: ModelManager,
        config: SystemConfig,
        glossary: Glossary,
        allow_download: bool,
        speak: Collection[str],
        hints: RecognitionHints = NO_HINTS,
    ) -> None:
        self.glossary, self.hints = glossary, hints
        self.live_targets: Sequence[str] = ()  # those with which a live session was opened
        self.selector = hybrids.SELECTORS.get(config.system)  # None unless the system is a hybrid
        self.nbest_size = max(config.beam, hybrids.MIN_NBEST_SIZE) if self.selector else 0
        if self.selector and (translator := models.translators.asynchronous_translator):
            raise ConfigError(
                t"The {config.system} system needs a text model in {Setting('mt')}, "
                t"not {translator.description}."
            )
        policy_class = load_policy_class(config.policy)
        self.policy = policy_class(config.latency)
        self.conservative_policy = policy_class(_CONSERVATIVE_LATENCY_MULTIPLIER * config.latency)
        self._models, self._translators, self._allow_download = models, models.translators, allow_download
        self._kinds = (
            ("cascade", "pivot") if config.system == "mbr" else (config.system,)
        )  # one for each branch
        self._routes: dict[tuple[str | None, str], Route | StError] = {}
        self.unit_target = next(
            (lang for lang in speak if models.planner.uses_units(config.system, get_base_language(lang))),
            None,
        )

    @property
    def policies(self) -> Policies:
        return Policies(self.policy, self.conservative_policy)

    @property
    def recognizer(self) -> Recognizer:
        return self._models.recognizer

    @property
    def vocoder(self) -> Vocoder:
        return self._models.vocoder

    def resolve_route(self, source: str, target: str) -> Job[Route | StError]:
        """Return the route for the pair with its models loaded, or the error that prevents one."""
        source, target = _get_base_pair(source, target)
        if (source, target) not in self._routes:
            try:
                if self._is_unit_target(target):
                    self._routes[source, target] = self._build_unit_route(source, target)
                else:
                    lang = source if target == ORIGINAL else target
                    self._routes[source, target] = yield from self._build_text_route(source, lang)
            except (PairError, ModelError) as error:
                self._routes[source, target] = error
        return self._routes[source, target]

    def get_cached_route(self, source: str, target: str) -> Route | StError | None:
        """Return the result of an earlier `resolve_route` for the pair, if there was one."""
        return self._routes.get(_get_base_pair(source, target))

    def check_route(self, source: str, target: str) -> None:
        """Raise the error that prevents a text route. This may download models, but loads none."""
        source, target = _get_base_pair(source, target)
        for lang in self._choose_output_langs(source, target):
            self.recognizer.check_available(source, lang, self._allow_download)
            for pair in self.get_text_pairs(lang, target):
                self._translators.get_translator(*pair).check_available(*pair, self._allow_download)

    def get_text_pairs(self, source: str, target: str) -> list[tuple[str, str]]:
        """Return the pairs that text passes through: none within a language, and two through English."""
        path = self._translators.get_text_path(*_get_base_pair(source, target))
        self._check_pivot_terms(path[0], path[-1], path)
        return list(pairwise(path))

    def load_translator(self, source: str, target: str) -> Job[PairTranslator]:
        """Load the translator for one of the pairs from `get_text_pairs`."""
        source, target = _get_base_pair(source, target)
        translator = self._translators.get_translator(source, target)
        pair_translator = yield from translator.load_pair(source, target, self._allow_download)
        if isinstance(self._routes.get((source, target)), ModelError):  # an earlier download had failed
            self._routes.pop((source, target), None)
        return pair_translator

    def get_voice(self, lang: str, voices: Voices) -> Voice:
        """Return the vocoder if `lang` gets units, or else the one of `voices` that reads its text."""
        has_units = parse_target_language(lang) == self.unit_target
        return self.vocoder if has_units else voices.get(lang, self._allow_download)

    def has_text(self, target: str) -> bool:
        """Return whether `target` gets text, and not only units."""
        if not self._is_unit_target(target):
            return True
        return get_base_language(target) in self.recognizer.capabilities.translation_targets

    def translates_speech(self, source: str | None, target: str) -> bool:
        """Return whether the recognizer itself translates on the way to `target`, perhaps into English."""
        return bool(self._get_speech_translation_langs(source, target))

    def is_direct(self, source: str | None, target: str) -> bool:
        """Return whether the recognizer's translation is the output for `target`."""
        langs = self._get_speech_translation_langs(source, target)
        return get_base_language(target) in langs and not self.selector

    def may_defer_events(self, source: str | None, target: str) -> bool:
        """Return whether the events of `target` may arrive after their segment has closed."""
        return self._translators.is_asynchronous and not self.is_direct(source, target)

    def estimate_cost(self, source: str | None, targets: Sequence[str]) -> float:
        """Return a live session's work in transcripts. If `source` is None, all targets are translations."""
        if any(map(self._is_unit_target, targets)):  # the capacity is measured on such a session
            return cost.TRANSCRIPT + cost.DIRECT_BESIDE_TRANSCRIPT * (len(targets) > 1)
        translates_speech = [self.translates_speech(source, target) for target in targets]
        if all(translates_speech) and not (self.glossary or self.selector):
            speech_cost = cost.DIRECT
        else:
            speech_cost = cost.TRANSCRIPT + cost.DIRECT_BESIDE_TRANSCRIPT * any(translates_speech)
        text_targets = [target for target in targets if not self.is_direct(source, target)]
        text_cost = sum(self._estimate_text_cost(source, target) for target in text_targets)
        return (speech_cost + text_cost) * (cost.HYBRID_MULTIPLIER if self.selector else 1)

    def _is_unit_target(self, target: str) -> bool:
        return self.unit_target is not None and get_base_language(target) == get_base_language(
            self.unit_target
        )

    def _build_text_route(self, source: str, target: str) -> Job[Route]:
        route = None
        live_langs = {
            lang for each in self.live_targets for lang in self._get_speech_translation_langs(source, each)
        }
        for lang in reversed(self._choose_output_langs(source, target)):
            stages: list[PairTranslator] = []
            for pair in self.get_text_pairs(lang, target):
                stages.append((yield from self.load_translator(*pair)))
            translator = reduce(PivotTranslator, stages) if stages else None
            checkpoints = yield from self.recognizer.load_pair(source, lang, live_langs, self._allow_download)
            route = Route(lang, translator, alternative=route, recognizer_checkpoints=checkpoints)
        assert route
        return route

    def _build_unit_route(self, source: str, target: str) -> Route:
        """Return the route on which the recognizer generates speech units, or raise `PairError`."""
        name, capabilities = self.recognizer.name, self.recognizer.capabilities
        if (source, target) not in capabilities.unit_pairs:
            pairs = format_languages(map("→".join, capabilities.unit_pairs))
            raise PairError(
                t"{name} speaks only {pairs}, not {source}→{target}: give another {Setting('source')}."
            )
        if self.glossary and not capabilities.units_follow_text:
            raise PairError(f"{name} speaks in one pass, so no glossary can change its words: drop it.")
        self._check_glossary_has_transcript(source)
        has_text, checkpoints = (source, target) in capabilities.text_pairs, self.recognizer.checkpoints
        return Route(target, has_text=has_text, has_units=True, recognizer_checkpoints=checkpoints)

    def _get_speech_translation_langs(self, source: str | None, target: str) -> set[str]:
        source, target = source and get_base_language(source), get_base_language(target)
        if target in (source, ORIGINAL):
            return set()
        langs = (
            self._models.planner.get_speech_translation_lang(kind, source, target) for kind in self._kinds
        )
        return {lang for lang in langs if lang and lang != source}

    def _choose_output_langs(self, source: str, target: str) -> list[str]:
        """Return the recognizer's output language on each branch. Raise `PairError` if one has none."""
        planner = self._models.planner
        langs = list(dict.fromkeys(planner.choose_output_lang(kind, source, target) for kind in self._kinds))
        self._check_glossary_has_transcript(source)
        self._check_pivot_terms(source, target, langs)
        return langs

    def _check_pivot_terms(self, source: str, target: str, path: Sequence[str]) -> None:
        """Raise `PairError` if a glossary term for the pair has no entry in another language of `path`."""
        for pivot in set(path) - {source, target}:
            if term := self.glossary.find_term_missing_in_pivot(pivot, source, target):
                raise PairError(
                    f"{source}→{target} goes through {pivot}: give {term!r} a term in that language."
                )

    def _check_glossary_has_transcript(self, source: str) -> None:
        if self.glossary and not self.recognizer.capabilities.can_transcribe(source):
            raise PairError(
                f"{self.recognizer.name} writes no transcript, in which a glossary's terms are found: "
                "drop the glossary, or train with asr among the tasks."
            )

    def _estimate_text_cost(self, source: str | None, target: str) -> float:
        route = self._routes.get((source, target))
        if target in (source, ORIGINAL) or isinstance(route, StError):
            return 0
        translator = (route and route.translator) or self._translators.get_translator(source, target)
        return cost.TEXT_PER_PARAMETER_RATIO * translator.parameter_count / self.recognizer.parameter_count


def _get_base_pair(source: str, target: str) -> tuple[str, str]:
    return get_base_language(source), get_base_language(target)
