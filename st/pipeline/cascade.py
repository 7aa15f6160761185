"""The text stage of one segment: it turns the recognizer's outputs into a caption for each target."""

from collections.abc import Mapping, Sequence

from st.asr.base import Candidate
from st.engine.requests import Job
from st.mt.base import PairTranslator, TranslationStream
from st.pipeline.hybrids import Branch, select_translation
from st.pipeline.router import Route, Router
from st.text.caption import Caption, PartialText


class Cascade:
    """A target without a translator gets the recognizer's own text. One output can serve many targets."""

    def __init__(self, router: Router) -> None:
        self._router = router
        self._routes: dict[str, Route] = {}  # by target
        self._streams: dict[str, TranslationStream] = {}  # of the targets that have a translator

    @property
    def translators(self) -> dict[str, PairTranslator]:
        """The translator of each target that has one."""
        return {target: route.translator for target, route in self._routes.items() if route.translator}

    @property
    def input_langs(self) -> list[str]:
        """The languages in which the recognizer must output text."""
        return list(dict.fromkeys(route.recognized_lang for route in self._routes.values()))

    @property
    def nbest_langs(self) -> list[str]:
        """The languages in which the recognizer must also output alternatives."""
        branches = (branch for target in self._hybrid_targets for branch in self._routes[target].branches)
        return list(dict.fromkeys(branch.recognized_lang for branch in branches))

    @property
    def _hybrid_targets(self) -> list[str]:
        """The targets whose text a hybrid system selects once the segment has closed."""
        return list(self._streams) if self._router.selector else []

    def add_target(self, target: str, route: Route) -> None:
        self._routes[target] = route
        if route.translator:
            self._streams[target] = route.translator.open_stream(self._router.glossary)

    def get_targets(self, input_lang: str) -> list[str]:
        """Return the targets that depend on the recognizer's output in `input_lang`."""
        return [target for target, route in self._routes.items() if route.recognized_lang == input_lang]

    def update(self, inputs: Mapping[str, PartialText]) -> Job[dict[str, Caption]]:
        """Return each target's caption for the open segment, whose text by language is `inputs`."""
        sources = {target: inputs[route.recognized_lang] for target, route in self._routes.items()}
        policy = self._router.conservative_policy
        jobs = {target: stream.update(sources[target], policy) for target, stream in self._streams.items()}
        captions = {target: source.caption for target, source in sources.items()} | (
            yield from _gather_jobs(jobs)
        )
        return captions | {target: captions[target].as_pending() for target in self._hybrid_targets}

    def finish(
        self, inputs: Mapping[str, Caption], alternatives: Mapping[str, Sequence[Candidate]]
    ) -> Job[dict[str, Caption]]:
        """Return each target's final caption. A hybrid without `alternatives` keeps the plain translation."""
        selected = (yield from self._select_translations(alternatives)) if alternatives else {}
        sources = {target: inputs[route.recognized_lang] for target, route in self._routes.items()}
        jobs = {
            target: stream.finish(sources[target].words)
            for target, stream in self._streams.items()
            if target not in selected
        }
        return sources | (yield from _gather_jobs(jobs)) | selected

    def _select_translations(
        self, alternatives: Mapping[str, Sequence[Candidate]]
    ) -> Job[dict[str, Caption]]:
        selector, jobs = self._router.selector, {}
        assert selector
        for target in self._hybrid_targets:
            routes = self._routes[target].branches
            branches = [Branch(alternatives[route.recognized_lang], route.translator) for route in routes]
            jobs[target] = select_translation(selector, branches, self._router.glossary)
        return {target: caption for target, caption in (yield from _gather_jobs(jobs)).items() if caption}


def _gather_jobs[T](jobs: Mapping[str, Job[T]]) -> Job[dict[str, T]]:
    """Run `jobs` concurrently, and return their results under the same keys."""
    return dict(zip(jobs, (yield list(jobs.values())), strict=True)) if jobs else {}
