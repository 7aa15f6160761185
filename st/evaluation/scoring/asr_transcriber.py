"""Transcribes a system's speech output, for ASR-BLEU and the related metrics."""

import logging
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from st.asr.base import Recognizer
from st.asr.registry import RECOGNIZERS, find_recognizer_plugin
from st.audio.recording import Recording
from st.errors import ConfigError, Setting
from st.evaluation.runners.offline import compute_offline_concurrency, translate_offline
from st.models.checkpoint import find_checkpoint
from st.models.family import SpeechModel
from st.models.registry import open_model
from st.pipeline.config import read_config
from st.pipeline.system import System
from st.utils.code_hash import hash_plugin
from st.utils.hashing import hash_file
from st.utils.plugins import load_subclass
from st.utils.workers import map_in_threads

log = logging.getLogger(__name__)


class AsrTranscriber:
    """Loads `model_name` with the system `settings` on first use, and caches transcripts by file content."""

    def __init__(self, model_name: str, lang: str, **settings: Any) -> None:
        self._model_name, self._lang, self._settings = model_name, lang, settings
        self._transcripts_by_digest: dict[str, str] = {}

    @cached_property
    def _system(self) -> System:
        # Not `st.load`, which would import a `package.module:Class` that a recipe names.
        return System(read_config("auto", model=self._model_name, **self._settings)).load_speech_models()

    @property
    def signature(self) -> str:
        """The model's name and revision, for the metrics' signatures."""
        reference = find_recognizer_plugin(self._model_name)
        revision = hash_plugin(reference) if reference else self._system.recognizer.checkpoints[0].revision
        return f"judge:{self._model_name}@{revision[:16]}"

    def check_model(self) -> None:
        """Raise `ConfigError` unless the model can transcribe `lang`. This does not load its weights.

        The languages of a plug-in are unknown until it is loaded, so only its class is checked.
        """
        if find_recognizer_plugin(self._model_name):
            load_subclass(RECOGNIZERS, self._model_name, Recognizer)  # type: ignore[type-abstract]
            return
        model, lang = open_model(find_checkpoint(self._model_name, Setting("judge"))), self._lang
        if not (
            isinstance(model, SpeechModel) and model.supports_pair(lang, lang) and lang in model.languages
        ):
            raise ConfigError(
                t"{model.name} cannot transcribe {lang} speech: give a {Setting('judge')} that can."
            )

    def transcribe_files(self, files: Sequence[Path], whole_talks: bool) -> list[str]:
        """Return the transcript of each of `files`, which are talks if `whole_talks`, and else sentences."""
        cache, digests = self._transcripts_by_digest, list(map(hash_file, files))
        pending = {digest: file for digest, file in zip(digests, files, strict=True) if digest not in cache}
        if pending:
            log.info("Transcribing %d files of speech", len(pending))
            cache.update(zip(pending, self._run_model(list(pending.values()), whole_talks), strict=True))
        return [cache[digest] for digest in digests]

    def _run_model(self, files: Sequence[Path], whole_talks: bool) -> Iterator[str]:
        system, talk_count = self._system, len(files) if whole_talks else 0

        def transcribe_file(file: Path) -> str:
            output, _ = translate_offline(system, Recording(file), [self._lang], self._lang, talk_count)
            return output.text

        return map_in_threads(transcribe_file, files, compute_offline_concurrency(system, talk_count))
