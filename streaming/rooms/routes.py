"""The HTTP endpoints of rooms. Those under /v1/room take one of the room's keys as the bearer token."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from functools import cache
from typing import Any
from urllib.parse import quote

import regex
import segno
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from st.errors import ConfigError
from st.languages import (
    COMMON_LANGUAGES,
    SCRIPT_TARGETS,
    get_autonym,
    get_base_language,
    get_language_name,
    is_right_to_left,
    parse_offered_language,
)
from st.text.glossary import reader as glossary_file
from st.text.transcript import MEDIA_TYPES
from streaming.rooms import export
from streaming.rooms.export_process import TranscriptExporter
from streaming.rooms.meeting import Meeting
from streaming.rooms.record import ROLES, Role, RoomRecord, sanitize_label
from streaming.rooms.registry import RoomRegistry
from streaming.runtime.messages import GetCapabilities
from streaming.server import forms
from streaming.server.auth import get_bearer_token, is_operator
from streaming.server.context import ServerContext

MAX_LANGUAGES, MAX_TITLE_LENGTH = 12, 100
_MAX_FORM_BYTES = glossary_file.MAX_BYTES + 100_000


class RoomApi:
    """The request handlers. docs/room-protocol.md describes their fields."""

    def __init__(self, context: ServerContext, rooms: RoomRegistry) -> None:
        self._context, self._rooms = context, rooms
        self._exporter = TranscriptExporter(context.slicer)
        _get_language_names(
            "en"
        )  # the first call loads the name tables, which must not happen on the event loop

    def create_routes(self) -> list[Route]:
        return [
            Route("/v1/languages", self._list_languages),
            Route("/v1/rooms", self._create_room, methods=["POST"]),
            Route("/v1/room", self._bind_meeting(self._get_room, "viewer")),
            Route("/v1/room", self._bind_meeting(self._delete_room, "host"), methods=["DELETE"]),
            Route("/v1/room/end", self._bind_meeting(self._end_room, "host"), methods=["POST"]),
            Route("/v1/room/glossary", self._bind_meeting(self._set_glossary, "host"), methods=["PUT"]),
            Route("/v1/room/qr", self._get_qr_code),
            Route("/v1/room/transcript", self._bind_meeting(self._export_transcript, "viewer")),
        ]

    async def _list_languages(self, request: Request) -> Response:
        """Respond with the languages that a new room can have. Requires the server's token."""
        self._context.access.check_token(get_bearer_token(request))
        codes = self._context.languages or sorted([*COMMON_LANGUAGES, *SCRIPT_TARGETS], key=get_language_name)
        return JSONResponse({"languages": await self._describe_languages(codes)})

    async def _create_room(self, request: Request) -> Response:
        """Create a room from the form's title, languages and glossary. Requires the server's token."""
        self._context.access.check_token(get_bearer_token(request))
        async with forms.read_form(request, _MAX_FORM_BYTES) as fields:
            title = sanitize_label(
                forms.get_text_field(fields, "title") or "Meeting", "title", MAX_TITLE_LENGTH
            )
            names = [name for name in forms.get_text_field(fields, "languages").split(",") if name.strip()]
            glossary = await forms.read_glossary_field(fields)
        if not 0 < len(names) <= MAX_LANGUAGES:
            raise ConfigError(f"Name 1 to {MAX_LANGUAGES} languages for the meeting, as in en,de.")
        languages = list(dict.fromkeys(map(parse_offered_language, names)))
        self._context.check_languages(languages)
        record = RoomRecord(title, languages, list(glossary.rows), is_operator(request))
        self._rooms.create_room(record)
        async with self._rooms.open_meeting(record.keys["host"], "host") as meeting:
            return JSONResponse(await self._describe_room(request, meeting, "host"), 201)

    async def _get_room(self, request: Request, meeting: Meeting) -> Response:
        role = meeting.record.get_role(get_bearer_token(request))
        assert role
        return JSONResponse(await self._describe_room(request, meeting, role))

    async def _end_room(self, request: Request, meeting: Meeting) -> Response:
        await meeting.end()
        return await self._get_room(request, meeting)

    async def _delete_room(self, request: Request, meeting: Meeting) -> Response:
        await meeting.delete()
        return Response(status_code=204)

    async def _set_glossary(self, request: Request, meeting: Meeting) -> Response:
        async with forms.read_form(request, _MAX_FORM_BYTES) as fields:
            if "glossary" not in fields:
                raise ConfigError("`glossary` is missing: send it as a form field, or empty for none.")
            meeting.set_glossary(await forms.read_glossary_field(fields))
        return await self._get_room(request, meeting)

    async def _get_qr_code(self, request: Request) -> Response:
        """Respond with a QR code, as a data URI, of the link for the query's `role` (default: viewer)."""
        role = next((role for role in ROLES if role == request.query_params.get("role")), ROLES[-1])
        async with self._rooms.open_meeting(get_bearer_token(request), role) as meeting:
            link = self._build_link(request, meeting, role)
        return JSONResponse({"image": segno.make(link, error="m").svg_data_uri(light="white", omitsize=True)})

    async def _export_transcript(self, request: Request, meeting: Meeting) -> Response:
        """Translate the lines that are missing the query's `lang`, and respond with the transcript file."""
        query = request.query_params
        lang = meeting.resolve_language(query.get("lang", meeting.record.languages[0]))
        format, mark_doubtful = query.get("format", "txt").lower(), query.get("mark_doubtful") == "true"
        if format not in export.FORMATS:
            raise ConfigError(f"There is no format {format[:20]!r}: use {', '.join(export.FORMATS)}.")
        async with self._context.abort_on_shutdown():
            await meeting.backfill.translate_missing(lang)
        async with self._context.abort_on_shutdown(graceful=True):
            chunks = await self._exporter.render_transcript(meeting.room.lines, lang, format, mark_doubtful)
        stem = regex.sub(r"[^\w -]+", "", meeting.record.title).strip() or "Meeting"
        headers = {
            "Content-Disposition": f"attachment; filename*=UTF-8''{quote(stem)}.{lang}.{format}",
            "Content-Length": str(sum(map(len, chunks))),
        }
        return StreamingResponse(self._context.slicer.iterate(chunks), 200, headers, MEDIA_TYPES[format])

    def _bind_meeting(
        self, handler: Callable[[Request, Meeting], Awaitable[Response]], required_role: Role
    ) -> Callable[[Request], Awaitable[Response]]:
        """Return an endpoint that calls `handler` with the meeting of a key that grants `required_role`."""

        async def handle_request(request: Request) -> Response:
            async with self._rooms.open_meeting(get_bearer_token(request), required_role) as meeting:
                return await handler(request, meeting)

        return handle_request

    async def _describe_room(self, request: Request, meeting: Meeting, role: Role) -> dict[str, Any]:
        """Return what `role` may see of `meeting`, including the keys of that role and of lower ones."""
        record, room, roles = meeting.record, meeting.room, ROLES[ROLES.index(role) :]
        description = {
            "id": record.id,
            "role": role,
            "title": record.title,
            "languages": await self._describe_languages(record.languages),
            "ended": record.ended,
            "keys": {role: record.keys[role] for role in roles},
            "links": {role: self._build_link(request, meeting, role) for role in roles},
        }
        if role == "host":
            description |= {
                "viewers": {lang: channel.viewer_count for lang, channel in room.channels.items()},
                "terms": len(record.glossary),
                "problems": list(filter(None, [room.writer.error_message, *room.problems.values()])),
                "stored": self._rooms.store is not None,
            }
        return description

    def _build_link(self, request: Request, meeting: Meeting, role: Role) -> str:
        """Return the page URL for `role`. The key is in the fragment, which no server, proxy or log sees."""
        url = self._context.url
        is_public = url and url.lower() in self._context.access.origins  # true if `url` was configured
        base_url = url if is_public or is_operator(request) else None
        return f"{base_url or str(request.base_url).rstrip('/')}/room#{meeting.record.keys[role]}"

    async def _describe_languages(self, codes: Iterable[str]) -> list[dict[str, Any]]:
        """Return the names of each of `codes`, and whether the engine can recognize and synthesize it."""
        capabilities = await self._context.engine.call(GetCapabilities())

        def describe_language(code: str) -> dict[str, Any]:
            lang = get_base_language(code)
            return _get_language_names(code) | {
                "recognised": lang in capabilities.source_languages,
                "voice": lang in capabilities.voice_languages,
            }

        # On a thread, because the first look-up of each language reads its name tables.
        return await asyncio.to_thread(list, map(describe_language, codes))


@cache
def _get_language_names(code: str) -> dict[str, Any]:
    """Return the English name, the autonym and the writing direction of the language `code`."""
    return {
        "code": code,
        "name": get_language_name(code),
        "autonym": get_autonym(code),
        "rtl": is_right_to_left(code),
    }
