"""The loaded models of a system."""

from functools import cached_property
from typing import TYPE_CHECKING

from st.asr.base import Recognizer, RecognizerSettings
from st.asr.loading import load_recognizer
from st.engine.hardware import Hardware
from st.engine.requests import BlockingCall, Job
from st.errors import ConfigError, Setting
from st.models.checkpoint import find_checkpoint
from st.mt.base import TranslatorSettings
from st.mt.catalog import TranslatorCatalog, open_restorer
from st.mt.model_cache import TextModelLoader
from st.pipeline.config import SystemConfig
from st.pipeline.output_planner import OutputPlanner

if TYPE_CHECKING:
    from st.tts.vocoder import Vocoder


class ModelManager:
    """Creates the translators at once. Speech models load on first use, as text alone does not need them."""

    def __init__(self, config: SystemConfig, hardware: Hardware) -> None:
        self._config, self._hardware = config, hardware
        self._is_preloaded = False
        restorer = open_restorer(config.restorer, config.mt_names) if config.restorer else None
        loader = TextModelLoader(hardware, restorer)
        settings = TranslatorSettings(loader, config.beam, config.mt_model, config.mt_timeout)
        self.translators = TranslatorCatalog(config.mt_names, settings)

    @cached_property
    def recognizer(self) -> Recognizer:
        config, hardware = self._config, self._hardware
        settings = RecognizerSettings(hardware, config.beam, config.exact, config.ctc_weight)
        return load_recognizer(config.model, settings)

    def preload_recognizer(self) -> Job[None]:
        """Run `Recognizer.preload` outside the worker threads, unless an earlier call has succeeded."""
        if not self._is_preloaded:
            yield BlockingCall(self.recognizer.preload)
            self._is_preloaded = True

    @cached_property
    def planner(self) -> OutputPlanner:
        return OutputPlanner(self.recognizer, self.translators, has_vocoder=bool(self._config.vocoder))

    @cached_property
    def vocoder(self) -> Vocoder:
        """The vocoder for the recognizer's units. Raises an `StError` if it is missing or does not match."""
        recognizer, name = self.recognizer, self._config.vocoder
        if not name:
            raise ConfigError(
                t"{recognizer.name} translates into units, which need a vocoder to become speech: give "
                t"{Setting('vocoder')} one trained with {Setting('task', 'vocoder')}, "
                t"or combine the two models."
            )
        import torch

        from st.tts.vocoder import Vocoder

        if self._hardware.precision == "int8":  # otherwise the engine has set the thread count
            torch.set_num_threads(1)
        vocoder = Vocoder(find_checkpoint(name, Setting("vocoder"), needs_tokenizer=False))
        recognizer.prepare_units(vocoder.design, name)
        return vocoder
