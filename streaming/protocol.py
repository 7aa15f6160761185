"""The messages of /v1/stream, with no I/O. docs/protocol.md is the reference."""

import json
from base64 import b64decode, b64encode
from dataclasses import asdict, fields, replace
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError

from st.audio.samples import MAX_SAMPLE_RATE, MIN_SAMPLE_RATE, SAMPLE_RATE
from st.errors import StError, describe_validation_error
from st.events import Event, Segment, Skipped, Spoken, Text, Word, serialize_event
from st.pipeline.config import Latency, PolicyName, SystemKind
from streaming.errors import (
    WEBSOCKET_FIELDS,
    MessageError,
    StoppingError,
    format_client_error,
    parse_client_error,
)

PATH = "/v1/stream"
MAX_FRAME_BYTES = 32 * 2**20
MAX_TEXT_LENGTH, MAX_START_LENGTH = 4096, 1_000_000  # a start message may hold a glossary
MAX_TARGETS = 32

READY, END, DONE = (json.dumps({"type": name}) for name in ("ready", "end", "done"))
START_EXAMPLE = '{"type":"start","source":"de","targets":["en"]}'

_EVENT_TYPES: dict[str, type[Event]] = {"text": Text, "segment": Segment, "skipped": Skipped}


SampleRate = Annotated[int, Field(ge=MIN_SAMPLE_RATE, le=MAX_SAMPLE_RATE)]


class StartMessage(BaseModel):
    """A client selects a system and a policy by name only, so it cannot make the server load a path."""

    type: Literal["start"] = "start"
    targets: list[str] = Field(min_length=1, max_length=MAX_TARGETS)
    source: str | None = None
    sample_rate: SampleRate = SAMPLE_RATE
    system: SystemKind | None = None
    policy: PolicyName | None = None
    latency: Latency | None = None
    token: str | None = None
    glossary: str | None = None  # as CSV or TSV
    speak: str | None = None


def validate_start[M: BaseModel](values: dict[str, Any], message_type: type[M]) -> M:
    """Return `values` as a `message_type`, or raise `MessageError` for the first invalid field."""
    try:
        return message_type.model_validate(values)
    except ValidationError as error:
        raise MessageError(
            f"In the start message, {describe_validation_error(error, message_type.model_fields)}"
        ) from None


def parse_start[M: BaseModel](frame: str | bytes, message_type: type[M]) -> M:
    """Parse the first `frame` of a websocket as a `message_type`, or raise `MessageError`."""
    message = _parse_json_object(frame, MAX_START_LENGTH) if isinstance(frame, str) else {}
    if message.get("type") != "start":
        raise MessageError(f"Send a start message first, such as {START_EXAMPLE}.")
    return validate_start(message, message_type)


def check_end_message(frame: str) -> None:
    """Raise `MessageError` unless `frame` is the end message."""
    if _parse_json_object(frame, MAX_TEXT_LENGTH).get("type") != "end":
        raise MessageError(f"After the start message, send only binary audio and then {END}.")


def _parse_json_object(frame: str, max_length: int) -> dict[str, Any]:
    if len(frame) > max_length:
        raise MessageError(f"A text message may have {max_length} characters: send audio in binary frames.")
    try:
        message = json.loads(frame)
    except ValueError, RecursionError:
        message = None
    if not isinstance(message, dict):
        raise MessageError(f"A text message must be a JSON object, such as {START_EXAMPLE}.")
    return message


def encode_event(event: Event) -> str:
    if isinstance(event, Skipped):
        event = replace(event, message=format_client_error(StError(event.message), WEBSOCKET_FIELDS))
    return json.dumps({"type": type(event).__name__.lower(), **serialize_event(event)}, ensure_ascii=False)


def encode_speech(spoken: Spoken) -> str:
    return json.dumps({"type": "speech", **asdict(spoken), "audio": b64encode(spoken.audio).decode()})


def encode_error(error: StError) -> str:
    message: dict[str, Any] = {
        "type": "error",
        "code": error.code,
        "message": format_client_error(error, WEBSOCKET_FIELDS),
    }
    if isinstance(error, StoppingError) and error.heard_s is not None:
        message["heard_s"] = error.heard_s
    return json.dumps(message)


def parse_event(message: dict[str, Any]) -> Event | Spoken | None:
    """Return the event in a server's `message`, or raise its error.

    Fields that a newer server adds are ignored, and an unknown type returns None.
    """
    if message["type"] == "error":
        if message["code"] == StoppingError.code:
            raise StoppingError(message.get("heard_s"))
        raise StError(parse_client_error(message["message"]), message["code"])
    if message["type"] == "speech":
        return Spoken(message["lang"], message["text"], message["sample_rate"], b64decode(message["audio"]))
    if (event_type := _EVENT_TYPES.get(message["type"])) is None:
        return None
    values = _select_known_fields(event_type, message)
    if event_type is Segment:
        values["words"] = tuple(Word(**_select_known_fields(Word, word)) for word in values["words"])
        values["units"] = tuple(values.get("units", ()))
    elif event_type is Skipped:
        values["message"] = StError(parse_client_error(values["message"])).message
    return event_type(**values)


def _select_known_fields(dataclass_type: Any, message: dict[str, Any]) -> dict[str, Any]:
    return {field.name: message[field.name] for field in fields(dataclass_type) if field.name in message}
