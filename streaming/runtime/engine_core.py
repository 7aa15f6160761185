"""The engine's side of the `EngineClient` boundary: it owns the resources and handles every message."""

import asyncio
from collections.abc import Sequence
from typing import Any

from st.audio.samples import SampleConverter
from st.engine.requests import Job
from st.engine.scheduler import BACKGROUND_DEADLINE
from st.errors import ModelError, StError
from st.events import Word
from st.pipeline.backfill import translate_audio, translate_words
from st.pipeline.router import Router
from st.pipeline.session import Session
from st.pipeline.system import System
from st.text.glossary.entries import Glossary
from st.tts.voices import DEFAULT_VOICES, Voices
from streaming.errors import InternalError
from streaming.runtime import messages
from streaming.runtime.admission import AdmissionController
from streaming.runtime.metrics import EngineMetrics
from streaming.runtime.narration import Narration
from streaming.runtime.stream_driver import StreamDriver
from streaming.runtime.upload_job import UploadJob


class _ResourceTable[T](dict[str, T]):
    """Open resources by id."""

    def __missing__(self, resource_id: str) -> T:
        raise StError(f"The engine has no open resource with id={resource_id}.", InternalError.code)


class EngineCore:
    """Serves `system` to any transport. `messages` documents what each message does.

    All handlers run on one event loop and never block it: model work goes to the scheduler's threads.
    """

    def __init__(
        self, system: System, admission: AdmissionController | None = None, voices: Voices | None = None
    ) -> None:
        self._system, self._voices = system, voices or Voices()
        self._admission, self._metrics = admission or AdmissionController(), EngineMetrics()
        self._capabilities = messages.Capabilities(
            system.config.system,
            frozenset(system.source_languages),
            frozenset(filter(self._voices.has_voice, [*DEFAULT_VOICES, *self._voices.chosen])),
        )
        self._routers = _ResourceTable[Router]()
        self._sessions = _ResourceTable[StreamDriver]()
        self._narrations = _ResourceTable[Narration]()
        self._uploads = _ResourceTable[UploadJob]()
        system.scheduler.on_batch = self._metrics.record_batch

    async def handle_request(self, request: messages.Request[Any]) -> Any:
        """Return the reply to `request`, or raise its error."""
        match request:
            case messages.PushAudio(session_id, offset, audio):
                return await self._sessions[session_id].push_audio(offset, audio)
            case messages.GetUpdate(session_id):
                return await self._sessions[session_id].run_update()
            case messages.OpenSession(session_id, router_id, options):
                self._sessions[session_id] = await self._open_session(self._routers[router_id], options)

            case messages.OpenRouter(router_id, options):
                self._routers[router_id] = self._create_router(options)
            case messages.DescribeRoutes(router_id, source, targets):
                router = self._routers[router_id]
                return {target: _describe_route(router, source, target) for target in targets}
            case messages.TranslateWords(router_id, words, source, target):
                return await self._run_backfill_job(
                    translate_words(self._routers[router_id], words, source, target)
                )
            case messages.TranslateAudio(router_id, audio, source, target):
                router, samples = self._routers[router_id], SampleConverter().convert(audio)
                return await self._run_backfill_job(translate_audio(router, samples, source, target))

            case messages.OpenNarration(narration_id, router_id, lang, max_delay_s):
                voice = await asyncio.to_thread(self._routers[router_id].get_voice, lang, self._voices)
                self._narrations[narration_id] = Narration(voice, max_delay_s)
            case messages.GetSpeech(narration_id):
                return await self._narrations[narration_id].synthesize_next()

            case messages.OpenUpload(upload_id, byte_count, options):
                self._uploads[upload_id] = UploadJob(self._system, byte_count, options)
            case messages.WriteUpload(upload_id, offset, chunk):
                await self._uploads[upload_id].write_chunk(offset, chunk)
            case messages.GetUploadOutput(upload_id):
                return await self._uploads[upload_id].get_output()

            case messages.GetCapabilities():
                return self._capabilities
            case messages.GetLoad():
                admission = self._admission
                return messages.EngineLoad(admission.session_count, admission.load, admission.capacity)
            case messages.CheckAdmission():
                self._admission.check_capacity()
            case messages.GetMetrics():
                return self._metrics.render_text()
            case messages.FindUnreachablePairs(languages, allow_download):
                return await self._find_unreachable_pairs(languages, allow_download)
            case _:
                raise TypeError(f"{type(request).__name__} has no handler.")
        return None

    def handle_command(self, command: messages.Command) -> None:
        """Apply `command`, unless its resource is not open."""
        match command:
            case messages.Retarget(session_id, optional_targets) if session_id in self._sessions:
                self._sessions[session_id].optional_targets = optional_targets
            case messages.EndAudio(session_id, truncate) if session_id in self._sessions:
                self._sessions[session_id].end_audio(truncate)
            case messages.SetGlossary(router_id, glossary) if router_id in self._routers:
                self._routers[router_id].glossary = Glossary(glossary) + self._system.glossary
            case messages.NarrateEvents(narration_id) if narration_id in self._narrations:
                self._narrations[narration_id].add_events(command.events, command.time_s, command.speaker_id)
            case messages.EndNarration(narration_id) if narration_id in self._narrations:
                self._narrations[narration_id].end_events()
            case messages.Close(resource_id):
                self._close_resource(resource_id)

    def _create_router(self, options: messages.RouterOptions) -> Router:
        return self._system.create_router(
            system=options.system,
            policy=options.policy,
            latency=options.latency,
            glossary=Glossary(options.glossary),
            fetch=options.allow_download,
            speak=options.speak,
        )

    async def _open_session(self, router: Router, options: messages.SessionOptions) -> StreamDriver:
        """Load the models of `options.targets`, and admit a session. Raise if a target has no route."""
        source = options.source
        if source is None and len(self._capabilities.source_languages) == 1:
            (source,) = self._capabilities.source_languages

        def create_session() -> Job[Session]:
            for target in options.targets:
                if source and isinstance(route := (yield from router.resolve_route(source, target)), StError):
                    raise route
            targets = dict.fromkeys(options.targets + options.optional_targets)
            return Session(router, list(targets), source, is_live=True)

        session = await asyncio.wrap_future(self._system.submit(create_session()))
        return StreamDriver(self._system, session, options, self._admission, self._metrics)

    def _close_resource(self, resource_id: str) -> None:
        self._routers.pop(resource_id, None)
        self._narrations.pop(resource_id, None)
        if session := self._sessions.pop(resource_id, None):
            session.close()
        if upload := self._uploads.pop(resource_id, None):
            upload.close()

    async def _run_backfill_job(self, job: Job[Sequence[Word]]) -> tuple[Word, ...]:
        """Run the translation `job` with the capacity that live sessions leave unused."""
        return tuple(await asyncio.wrap_future(self._system.submit(job, BACKGROUND_DEADLINE)))

    async def _find_unreachable_pairs(
        self, languages: Sequence[str], allow_download: bool
    ) -> tuple[str, ...]:
        # On a thread, because the check may hash the models' files.
        errors = await asyncio.to_thread(self._system.find_unreachable_pairs, languages, fetch=False)
        return tuple(
            pair for pair, error in errors.items() if not (allow_download and isinstance(error, ModelError))
        )


def _describe_route(router: Router, source: str, target: str) -> messages.RouteInfo:
    return messages.RouteInfo(
        translates_speech=router.translates_speech(source, target),
        is_deferred=router.may_defer_events(source, target),
    )
