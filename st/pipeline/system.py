"""A system: the loaded models, the engine that runs them, and the Python API."""

import os
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from itertools import permutations
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from st.asr.base import Recognizer
from st.asr.hints import NO_HINTS, RecognitionHints
from st.audio.recording import Recording
from st.audio.samples import NO_SAMPLES, SAMPLE_RATE, AudioSource, SampleConverter
from st.audio.tracks import AudioTrack
from st.engine.hardware import Hardware
from st.engine.requests import Job
from st.engine.scheduler import Scheduler
from st.errors import ConfigError, StError
from st.events import Event, Segment, Skipped
from st.gaps import DamagedAudioError
from st.languages import (
    get_base_language,
    parse_language,
    parse_offered_language,
    parse_source_language,
    parse_target_language,
    parse_target_languages,
)
from st.mt.catalog import TranslatorCatalog
from st.pipeline.config import SystemConfig, allow_plugin_imports, read_config
from st.pipeline.file_pipeline import FileWindow, process_recording
from st.pipeline.gap_collector import GapCollector
from st.pipeline.model_manager import ModelManager
from st.pipeline.router import Router
from st.pipeline.session import Session
from st.pipeline.track_selection import TrackSelector
from st.text.glossary.entries import NO_GLOSSARY, Glossary
from st.text.glossary.reader import read_glossary
from st.text.orthography import Orthography
from st.text.transcript import Transcript
from st.tts.voice import Voice
from st.tts.voices import Voices

type File = str | os.PathLike[str] | AudioSource

MAX_CONCURRENT_FILES = 6


def load(system: str | os.PathLike[str] = "auto", **settings: Any) -> System:
    """Load `system`, which is a built-in name, a YAML file or a directory. `settings` override its values.

    `policy`, `model` and `mt` may be given as `package.module:Class`, which is imported. So never take them
    from an untrusted source. A YAML file cannot import code.
    """
    allow_plugin_imports(settings)
    return System(read_config(system, **settings)).load_speech_models()


class System:
    """Translates files, streams and text. Any number of threads may use it, and their work is batched."""

    def __init__(self, config: SystemConfig) -> None:
        hardware = Hardware.select(config.device, config.precision, config.threads)
        self.config, self.hardware = config, hardware
        self.glossary = read_glossary(config.glossary) if config.glossary else NO_GLOSSARY
        self._models = ModelManager(config, hardware)
        self.scheduler = Scheduler(hardware.worker_threads)

    @property
    def recognizer(self) -> Recognizer:
        """The recognizer, which is loaded on first use."""
        return self._models.recognizer

    @property
    def translators(self) -> TranslatorCatalog:
        return self._models.translators

    @property
    def source_languages(self) -> Collection[str]:
        """The spoken languages that the recognizer supports."""
        return self.recognizer.capabilities.languages

    @cached_property
    def file_window(self) -> FileWindow:
        return FileWindow.fit_to_memory(self.hardware, self.recognizer.encoding_bytes_per_s)

    def translate(self, file: File, target: str, source: str | None = None, **options: Any) -> Transcript:
        """Translate the recording `file` into `target`. `options` are those of `segments`."""
        recording = _open_audio(file)
        segments = tuple(self.segments(recording, target, source, **options))
        track = recording.track if isinstance(recording, Recording) else None
        return Transcript(parse_target_language(target), segments, track.index if track else None)

    def segments(
        self,
        file: File,
        targets: str | Sequence[str],
        source: str | None = None,
        *,
        audio_track: int | str | None = None,
        concurrent_file_count: int = 1,
        on_progress: Callable[[float], None] = lambda _: None,
        **options: Any,
    ) -> Iterator[Segment]:
        """Yield the segments of the recording `file` in each of `targets`, as they are finished.

        `audio_track` is an index from 0 or a language. By default, the track that matches `source` is used.
        `concurrent_file_count` calls share the memory budget of one. `on_progress` gets the seconds of each
        finished block. `options` are those of `create_router`.

        If part of the recording could not be read or translated, `IncompleteError` follows all segments.
        """
        recording = _open_audio(file)
        session = self.submit(self.open_session(targets, source, live=False, **options)).result()
        window = replace(self.file_window, block_s=self.file_window.block_s / concurrent_file_count)
        gaps, damage = GapCollector(), None
        with closing(session):
            if isinstance(recording, Recording) and (audio_track is not None or not recording.track):
                source_lang = parse_source_language(source)
                recording.track = self._select_track(
                    recording, audio_track, source_lang, session.router.hints
                )
            try:
                for event in process_recording(self.scheduler, session, recording, window, on_progress):
                    if isinstance(event, Segment | Skipped):
                        gaps.add_event(event)
                    if isinstance(event, Segment):
                        yield event
            except DamagedAudioError as error:
                damage = error
        gaps.raise_for_gaps(damage)

    def stream(
        self,
        audio: Iterable[bytes | ArrayLike],
        targets: str | Sequence[str],
        source: str | None = None,
        *,
        sample_rate: int = SAMPLE_RATE,
        **options: Any,
    ) -> Iterator[Event]:
        """Yield live events for the chunks of mono `audio`. `options` are those of `open_session`."""
        converter = SampleConverter(sample_rate)
        with closing(self.submit(self.open_session(targets, source, **options)).result()) as session:
            for chunk in [audio] if isinstance(audio, bytes | np.ndarray) else audio:
                yield from self.submit(session.feed(converter.convert(chunk))).result()
            yield from self.submit(session.feed(NO_SAMPLES, flush=True)).result()
            while not session.is_drained:
                yield from self.submit(session.drain_translations()).result()

    def translate_text(self, texts: Iterable[str], target: str, source: str, **options: Any) -> list[str]:
        """Return a translation for each of `texts`. `options` are those of `create_router`."""
        if isinstance(texts, str):
            raise ConfigError("translate_text takes a list of texts: put a single one in brackets.")
        source, target, translations = parse_language(source), parse_offered_language(target), list(texts)
        if source == target:
            return translations
        router = self.create_router(**options)
        for pair in router.get_text_pairs(source, target):
            translator = self.submit(router.load_translator(*pair)).result()
            translations = translator.translate_texts(translations, router.glossary, self.scheduler.submit)
        return list(map(Orthography(target, router.glossary).convert_text, translations))

    def voice(self, lang: str, voices: Voices | None = None) -> Voice:
        """Return the voice for the segments that this system produces with `speak=lang`."""
        return self.create_router(speak=lang).get_voice(lang, voices or Voices())

    def load_speech_models(self) -> System:
        """Load the recognizer now, and the vocoder if one is given or required. Return the system."""
        capabilities = self.recognizer.capabilities
        if self.config.vocoder or (capabilities.unit_pairs and not capabilities.text_pairs):
            _ = self._models.vocoder
        return self

    def submit[T](self, job: Job[T], deadline_s: float | None = None) -> Future[T]:
        """Schedule `job`. `deadline_s` is a `time.monotonic` value. Its default, now, precedes all files."""
        return self.scheduler.submit(job, time.monotonic() if deadline_s is None else deadline_s)

    def create_router(
        self,
        *,
        system: str | None = None,
        policy: str | None = None,
        latency: str | float | None = None,
        glossary: Glossary | str | os.PathLike[str] = NO_GLOSSARY,
        fetch: bool = True,
        speak: str | Sequence[str] | None = None,
        hints: RecognitionHints = NO_HINTS,
    ) -> Router:
        """Validate a session's options. `system`, `policy` and `latency` override the system's settings.

        `glossary` takes precedence over the system's own. Without `fetch`, no model is downloaded.
        A target in `speak` gets units, if the recognizer has them for that language.
        """
        config = self.config.with_settings(system=system, policy=policy, latency=latency)
        terms = glossary if isinstance(glossary, Glossary) else read_glossary(glossary)
        speech_targets = parse_target_languages(speak) if speak else ()
        return Router(self._models, config, terms + self.glossary, fetch, speech_targets, hints)

    def open_session(
        self, targets: str | Sequence[str], source: str | None = None, *, live: bool = True, **options: Any
    ) -> Job[Session]:
        """Open a session with the `options` of `create_router`. Without `source`, languages are detected.

        If the source is known, this loads the translators, and raises the error of a target without a route.
        """
        router = self.create_router(**options)
        target_langs, source_lang = parse_target_languages(targets), parse_source_language(source)
        if source_lang is None and len(self.source_languages) == 1:
            (source_lang,) = self.source_languages
        router.live_targets = target_langs if live else ()
        if live and source_lang is None:  # no route is known yet, so none has loaded its models
            yield from self._models.preload_recognizer()
        for target in target_langs:
            if source_lang and isinstance(
                route := (yield from router.resolve_route(source_lang, target)), StError
            ):
                raise route
        return Session(router, target_langs, source_lang, live)

    def find_unreachable_pairs(self, languages: Sequence[str], fetch: bool) -> dict[str, StError]:
        """Return, by `source→target`, the errors of the pairs among `languages` that have no route.

        With `fetch`, the models of the other pairs are downloaded.
        """
        router, errors = self.create_router(fetch=fetch), {}
        for source, target in permutations(languages, 2):
            try:
                if get_base_language(source) in self.source_languages:
                    router.check_route(source, target)
            except StError as error:
                errors[f"{source}→{target}"] = error
        return errors

    def _select_track(
        self, recording: Recording, selector: int | str | None, source: str | None, hints: RecognitionHints
    ) -> AudioTrack | None:
        only_language = self.source_languages if len(self.source_languages) == 1 else ()
        expected_languages = [source] if source else hints.languages or only_language
        track_selector = TrackSelector(recording, self.recognizer, self.scheduler.submit)
        return track_selector.select_track(selector, expected_languages)


def _open_audio(file: File) -> AudioSource:
    return Recording(file) if isinstance(file, str | os.PathLike) else file
