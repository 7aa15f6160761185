"""Decides which language the recognizer outputs on the way to a target, for each kind of system."""

from collections.abc import Collection

from st.asr.base import LanguagePair, Recognizer
from st.errors import PairError, Setting
from st.languages import format_languages, get_language_name
from st.mt.catalog import TranslatorCatalog
from st.mt.defaults import PIVOT_LANGUAGE


class OutputPlanner:
    """In all methods, `kind` is the `system` setting, and a `source` of None is not known yet."""

    def __init__(self, recognizer: Recognizer, translators: TranslatorCatalog, has_vocoder: bool) -> None:
        self._recognizer, self._capabilities = recognizer, recognizer.capabilities
        self._translators, self._has_vocoder = translators, has_vocoder
        self._cascade_cache: dict[tuple[str | None, str], bool] = {}

    def uses_units(self, kind: str, target: str) -> bool:
        """Return whether speech in `target` is synthesized from the recognizer's units.

        Without a vocoder, a recognizer that also has text in that language leaves the speech to Piper.
        """
        capabilities = self._capabilities
        is_direct = kind == "direct" or (kind == "auto" and not self._prefers_cascade(None, target))
        needs_units = self._has_vocoder or target not in capabilities.translation_targets
        return is_direct and needs_units and target == capabilities.unit_target

    def get_speech_translation_lang(self, kind: str, source: str | None, target: str) -> str | None:
        """Return the language into which the recognizer translates, or None if it only transcribes."""
        pairs = self._get_pairs(kind)
        is_supported = (
            (source, target) in pairs if source else any(each != output == target for each, output in pairs)
        )
        if kind in ("direct", "pivot"):
            return target if is_supported else PIVOT_LANGUAGE
        if kind != "auto":
            return None
        if is_supported:
            return None if self._prefers_cascade(source, target) else target
        can_pivot = source and (source, PIVOT_LANGUAGE) in self._capabilities.text_pairs
        return (
            PIVOT_LANGUAGE if source and can_pivot and self._translators.needs_pivot(source, target) else None
        )

    def choose_output_lang(self, kind: str, source: str, target: str) -> str:
        """Return the language of the recognizer's text. Raise `PairError` if none leads to `target`."""
        capabilities = self._capabilities
        if source not in capabilities.languages:
            raise PairError(
                t"{self._recognizer.name} does not recognize {get_language_name(source)}: give another "
                t"{Setting('model')}, or a source from {format_languages(capabilities.languages)}."
            )
        lang = (source != target and self.get_speech_translation_lang(kind, source, target)) or source
        if kind == "auto" and (source, lang) not in capabilities.text_pairs:
            lang = source
        if (source, lang) in self._get_pairs(kind) and (kind != "direct" or lang == target):
            return lang
        raise self._build_pair_error(kind, source, target)

    def _get_pairs(self, kind: str) -> Collection[LanguagePair]:
        capabilities = self._capabilities
        return (
            {*capabilities.text_pairs, *capabilities.direct_only_pairs}
            if kind == "direct"
            else capabilities.text_pairs
        )

    def _prefers_cascade(self, source: str | None, target: str) -> bool:
        """Return whether a named translator takes the pair over from a recognizer that could translate it."""
        if (source, target) not in self._cascade_cache:
            languages = self._capabilities.languages
            sources = [source] if source else languages
            is_named = any(self._translators.has_named_translator(lang, target) for lang in sources)
            self._cascade_cache[source, target] = is_named and all(
                map(self._capabilities.can_transcribe, languages)
            )
        return self._cascade_cache[source, target]

    def _build_pair_error(self, kind: str, source: str, target: str) -> PairError:
        """Return the error that explains why system `kind` has no route from `source` to `target`."""
        if (source, target) in self._capabilities.unit_pairs and self.uses_units(kind, target):
            return PairError(
                t"{self._recognizer.name} translates into speech, and writes no {target} text: "
                t"ask it to speak, with {Setting('speak')}."
            )
        limits = self._recognizer.describe_pairs()
        if self._capabilities.can_transcribe(source):
            return PairError(t"{limits}: use {Setting('system', 'cascade')} for {source}→{target}.")
        if source == target:
            return PairError(
                t"{limits}. A transcript, which meetings need too, takes a model trained with "
                t"{Setting('task', 'st,asr')}."
            )
        route = "route" if kind == "auto" else f"{kind} route"
        return PairError(
            t"{limits}, which gives no {route} from {source} to {target}: "
            t"give another {Setting('target')} or {Setting('system')}."
        )
