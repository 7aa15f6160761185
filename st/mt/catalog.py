"""The translators of a system, and which of them serves a language pair."""

from collections.abc import Mapping

from st.errors import ConfigError, ModelError, PairError, Setting
from st.models.family import TextModel
from st.models.roles import open_model_as
from st.mt.base import Translator, TranslatorSettings
from st.mt.defaults import PIVOT_LANGUAGE
from st.mt.registry import create_translator, is_checkpoint_name
from st.mt.seq2seq_translator import DefaultTranslator
from st.mt.setting import ALL_PAIRS, is_url


class TranslatorCatalog:
    """The translators that `names` gives by `source-target` or `ALL_PAIRS`, and a default for other pairs.

    The one for all pairs loads at once and stays loaded. Raises `PairError` if another lacks its pair.
    """

    def __init__(self, names: Mapping[str, str], settings: TranslatorSettings) -> None:
        if settings.model_name and all(map(is_checkpoint_name, names.values())):
            raise ConfigError(
                t"{Setting('mt_model')} names a model at a chat endpoint: "
                t"give {Setting('mt')} that endpoint's URL."
            )
        by_name = {name: create_translator(name, settings) for name in dict.fromkeys(names.values())}
        self._named = {pair: by_name[name] for pair, name in names.items()}
        self._default = DefaultTranslator(settings)
        for pair, translator in self._named.items():
            if pair != ALL_PAIRS:
                translator.check_pair(*pair.split("-"))
        if ALL_PAIRS in self._named:
            self._named[ALL_PAIRS].preload()

    @property
    def asynchronous_translator(self) -> Translator | None:
        """The first named translator that works outside the engine, if any."""
        return next((translator for translator in self._named.values() if translator.is_asynchronous), None)

    @property
    def is_asynchronous(self) -> bool:
        """Whether a translation may complete after its segment has closed."""
        return self.asynchronous_translator is not None

    @property
    def is_cacheable(self) -> bool:
        return all(translator.is_cacheable for translator in self._named.values())

    @property
    def resolved_settings(self) -> dict[str, str]:
        """The `Translator.resolved_settings` of all named translators."""
        return {key: value for each in self._named.values() for key, value in each.resolved_settings.items()}

    def get_translator(self, source: str | None, target: str) -> Translator:
        """Return the translator that is responsible for the pair. It may not support it."""
        return self._get_named(source, target) or self._default

    def has_named_translator(self, source: str, target: str) -> bool:
        """Return whether `names` gives a translator that supports the pair."""
        return self._get_named(source, target) is not None and self._supports_pair(source, target)

    def needs_pivot(self, source: str, target: str) -> bool:
        """Return whether no translator serves the pair, but one reaches `target` from English."""
        if source == target or PIVOT_LANGUAGE in (source, target) or self._get_named(source, target):
            return False
        return not self._supports_pair(source, target) and self._supports_pair(PIVOT_LANGUAGE, target)

    def get_text_path(self, source: str, target: str) -> list[str]:
        """Return the languages through which text is translated, from `source` to `target`."""
        if self.needs_pivot(source, target) and self._supports_pair(source, PIVOT_LANGUAGE):
            return [source, PIVOT_LANGUAGE, target]
        return list(dict.fromkeys([source, target]))

    def _get_named(self, source: str | None, target: str) -> Translator | None:
        return self._named.get(f"{source}-{target}") or self._named.get(ALL_PAIRS)

    def _supports_pair(self, source: str, target: str) -> bool:
        try:
            self.get_translator(source, target).check_pair(source, target)
        except PairError:
            return False
        return source != target


def open_restorer(name: str, mt_names: Mapping[str, str]) -> TextModel:
    """Open the punctuation restorer `name`. Raise an `StError` if it is none, or `mt_names` needs none."""
    model = open_model_as(TextModel, name, "restorer")  # type: ignore[type-abstract]
    if not any(source == target for source, target in model.training_metadata.pairs):
        raise ModelError(
            t"{model.name} does not suit {Setting('restorer')}: train one with {Setting('task', 'restore')}."
        )
    if (mt_name := mt_names.get(ALL_PAIRS)) and not is_checkpoint_name(mt_name):
        subject = "A language model" if is_url(mt_name) else f"The translator {mt_name}"
        raise ConfigError(t"{subject} needs no {Setting('restorer')}: drop it.")
    return model
