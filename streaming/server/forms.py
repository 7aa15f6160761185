"""Reads HTTP forms within limits on their size and transfer rate, and parses their fields."""

import asyncio
import time
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager

from starlette.datastructures import FormData, UploadFile
from starlette.requests import Request
from starlette.types import Message

from st.errors import ConfigError, StError
from st.text.glossary import reader as glossary_reader
from st.text.glossary.entries import NO_GLOSSARY, Glossary
from streaming.server.request_timeout import MIN_BODY_BYTES_PER_S, REQUEST_TIMEOUT_S

_STALL_TIMEOUT_S = 60


@asynccontextmanager
async def read_form(request: Request, max_bytes: int, max_fields: int = 50) -> AsyncIterator[FormData]:
    """Yield the form of `request`, and delete its files afterward.

    A body over `max_bytes` fails before it is read if it declares its length, and otherwise at that size.
    """
    too_large = StError(f"An upload may have {max_bytes / 1e6:g} MB: send a smaller one.", "too_large")
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise too_large
    total_bytes, time_budget_s = 0, float(REQUEST_TIMEOUT_S)

    async def receive_within_limits() -> Message:
        """Waiting uses up `time_budget_s` and data adds to it, so a slow upload times out as a stall does."""
        nonlocal total_bytes, time_budget_s
        deadline_s = time.monotonic() + time_budget_s
        try:
            async with asyncio.timeout(min(time_budget_s, _STALL_TIMEOUT_S)):
                message = await request.receive()
        except TimeoutError:
            raise StError(
                f"The upload stalled, or fell below {MIN_BODY_BYTES_PER_S} bytes a second: send it again.",
                "timeout",
            ) from None
        byte_count = len(message.get("body", b""))
        time_budget_s = deadline_s - time.monotonic() + byte_count / MIN_BODY_BYTES_PER_S
        if (total_bytes := total_bytes + byte_count) > max_bytes:
            raise too_large
        return message

    async with Request(request.scope, receive_within_limits).form(
        max_files=2, max_fields=max_fields
    ) as fields:
        yield fields


def get_text_field(fields: FormData, name: str) -> str:
    """Return the field `name` without surrounding whitespace, or "" if it is absent."""
    return _require_text(fields.get(name, ""), name)


def get_boolean_field(fields: FormData, name: str) -> bool:
    return get_text_field(fields, name).lower() == "true"


def get_list_field(fields: FormData, name: str) -> list[str]:
    """Return the non-empty values of an array field, which clients send as `name[]` or as `name`."""
    values = [*fields.getlist(f"{name}[]"), *fields.getlist(name)]
    return [text for value in values if (text := _require_text(value, name))]


def parse_choice(value: str, name: str, choices: Collection[str]) -> str:
    """Return `value` of the field `name` in lower case, or raise `ConfigError` if it is not in `choices`."""
    if value.lower() not in choices:
        raise ConfigError(f"`{name}` cannot be {value[:40]!r}: use {', '.join(choices)}.")
    return value.lower()


async def read_glossary_field(fields: FormData) -> Glossary:
    """Parse the `glossary` field, a file or text. A browser sends an unnamed file if none was chosen."""
    value = fields.get("glossary", "")
    if not (value if isinstance(value, str) else value.filename):
        return NO_GLOSSARY
    content = value.encode() if isinstance(value, str) else await value.read(glossary_reader.MAX_BYTES + 1)
    return await asyncio.to_thread(glossary_reader.parse_glossary, content)


def _require_text(value: str | UploadFile, name: str) -> str:
    if not isinstance(value, str):
        raise ConfigError(f"`{name}` must be text, not a file.")
    return value.strip()
