"""/v1/audio/transcriptions, /v1/audio/translations and /v1/models."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, closing
from functools import partial

from starlette.datastructures import FormData, UploadFile
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from st.audio.tracks import parse_track_selector
from st.errors import ConfigError, StError
from st.events import Segment
from st.languages import ORIGINAL, parse_target_language
from st.text.transcript import Transcript
from streaming.errors import HTTP_FIELDS, BusyError, InternalError, UploadStorageError, format_client_error
from streaming.runtime.messages import UploadOptions
from streaming.server import forms
from streaming.server.api import formats, uploads
from streaming.server.api.hints import MAX_KEYWORDS, parse_keywords, parse_languages
from streaming.server.auth import get_bearer_token, is_operator
from streaming.server.context import ServerContext

MAX_UPLOADS = 16  # being received, queued or translated
_MAX_FIELDS = MAX_KEYWORDS + 50
_MAX_FILENAME_LENGTH = 100

log = logging.getLogger(__name__)


class AudioApi:
    def __init__(self, context: ServerContext) -> None:
        self._context, self._upload_slots = context, asyncio.Semaphore(MAX_UPLOADS)

    def create_routes(self) -> list[Route]:
        return [
            Route(
                "/v1/audio/transcriptions", partial(self._handle_upload, translate=False), methods=["POST"]
            ),
            Route("/v1/audio/translations", partial(self._handle_upload, translate=True), methods=["POST"]),
            Route("/v1/models", self._list_models),
        ]

    async def _list_models(self, request: Request) -> Response:
        """List the one name that clients expect. In a request, any name selects the server's own model."""
        self._context.access.check_token(get_bearer_token(request))
        model = {"id": "whisper-1", "object": "model", "created": 0, "owned_by": "st"}
        return JSONResponse({"object": "list", "data": [model]})

    async def _handle_upload(self, request: Request, translate: bool) -> Response:
        """Transcribe or `translate` the file of `request`, as one response or as server-sent events."""
        self._context.access.check_token(get_bearer_token(request))
        if self._upload_slots.locked():
            raise BusyError(f"The server has {MAX_UPLOADS} uploads already: try again later.")
        async with AsyncExitStack() as resources:
            await resources.enter_async_context(self._upload_slots)
            fields = await self._read_form(request, resources)
            response_format, granularities = _parse_response_format(fields), _parse_granularities(fields)
            is_streamed = forms.get_boolean_field(fields, "stream")
            options = await self._parse_options(fields, translate, allow_download=is_operator(request))
            upload = resources.enter_context(closing(uploads.Upload(self._context, options)))
            await upload.move_file(_get_file(fields).file)
            segments = upload.receive_segments()
            if is_streamed:
                first_segment = await anext(segments, None)  # so that a bad file still gets an error status
                return _EventStreamResponse(
                    _stream_deltas(upload, first_segment, segments), resources.pop_all()
                )
            transcript = Transcript(options.target, await _collect_unless_disconnected(request, segments))
        return await asyncio.to_thread(
            formats.build_response,
            transcript,
            response_format,
            upload.summary.duration_s,
            granularities,
            upload.get_extension_fields(),
        )

    async def _read_form(self, request: Request, resources: AsyncExitStack) -> FormData:
        """Read the form of `request`. Its files are deleted when `resources` closes."""
        try:
            async with self._context.abort_on_shutdown(graceful=True):
                form = forms.read_form(request, uploads.MAX_BYTES, _MAX_FIELDS)
                return await resources.enter_async_context(form)
        except OSError as error:
            raise UploadStorageError(error) from error

    async def _parse_options(self, fields: FormData, translate: bool, allow_download: bool) -> UploadOptions:
        """Validate the form `fields`. The target is English by default if `translate`, else `ORIGINAL`."""
        source, candidate_languages = await parse_languages(fields, self._context)
        target = (
            parse_target_language(forms.get_text_field(fields, "target") or "en") if translate else ORIGINAL
        )
        self._context.check_languages([target])
        return UploadOptions(
            filename=(_get_file(fields).filename or "The file")[-_MAX_FILENAME_LENGTH:],
            target=target,
            source=source,
            max_hours=uploads.MAX_HOURS,
            allow_download=allow_download,
            allow_partial=forms.get_boolean_field(fields, "allow_partial"),
            audio_track=parse_track_selector(forms.get_text_field(fields, "audio_track") or None),
            glossary=(await forms.read_glossary_field(fields) + parse_keywords(fields)).rows,
            candidate_languages=candidate_languages,
            prompt=forms.get_text_field(fields, "prompt"),
        )


class _EventStreamResponse(StreamingResponse):
    """Sends `events`, and then closes `resources`, even if the client disconnects before the first."""

    def __init__(self, events: AsyncIterator[str], resources: AsyncExitStack) -> None:
        super().__init__(events, media_type="text/event-stream")
        self._resources = resources

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with self._resources:
            await super().__call__(scope, receive, send)


def _get_file(fields: FormData) -> UploadFile:
    if not isinstance(file := fields.get("file"), UploadFile):
        raise ConfigError("`file` is missing: send the recording as multipart/form-data.")
    return file


def _parse_response_format(fields: FormData) -> str:
    name = "response_format"
    return forms.parse_choice(forms.get_text_field(fields, name) or "json", name, formats.FORMATS)


def _parse_granularities(fields: FormData) -> list[str]:
    name = "timestamp_granularities"
    values = forms.get_list_field(fields, name) or ["segment"]
    return [forms.parse_choice(value, name, formats.GRANULARITIES) for value in values]


async def _collect_unless_disconnected(
    request: Request, segments: AsyncIterator[Segment]
) -> tuple[Segment, ...]:
    """Return all `segments`, or none as soon as the client of `request` disconnects."""

    async def collect_segments() -> tuple[Segment, ...]:
        return tuple([segment async for segment in segments])

    collection, disconnect = asyncio.create_task(collect_segments()), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([collection, disconnect], return_when=asyncio.FIRST_COMPLETED)
        return collection.result() if collection.done() else ()
    finally:
        collection.cancel()
        disconnect.cancel()


async def _stream_deltas(
    upload: uploads.Upload, first_segment: Segment | None, later_segments: AsyncIterator[Segment]
) -> AsyncIterator[str]:
    """Yield a server-sent event for each segment of `upload`, and then the done event or an error event."""
    text, segments, segment = "", [], first_segment
    try:
        while segment:
            delta = "".join(word.text for word in segment.words)
            yield formats.encode_server_event(
                "transcript.text.delta", delta=delta if text else delta.lstrip()
            )
            segments.append(segment)
            text, segment = text + delta, await anext(later_segments, None)
        yield formats.encode_server_event(
            "transcript.text.done",
            text=text.strip(),
            languages=formats.list_languages(segments),
            **upload.get_extension_fields(),
        )
    except StError as error:
        yield _encode_error_event(error)
    except Exception:  # the status has been sent, so only an event can report the failure
        log.exception("An upload failed.")
        yield _encode_error_event(InternalError())


def _encode_error_event(error: StError) -> str:
    message = format_client_error(error, HTTP_FIELDS)
    return formats.encode_server_event("error", error={"message": message, "code": error.code})
