"""The errors that a server sends to its clients, and the wording of settings in their messages."""

import re
from collections.abc import Mapping
from string.templatelib import Template

from st.errors import Setting, StError

# From the name of a `Setting` to the field with which a client sets it.
_START_FIELDS = (
    "source",
    "targets",
    "sample_rate",
    "system",
    "policy",
    "latency",
    "glossary",
    "speak",
    "token",
)
WEBSOCKET_FIELDS = {name: name for name in _START_FIELDS} | {"target": "targets"}
HTTP_FIELDS = {name: name for name in ("target", "glossary", "audio_track", "allow_partial")} | {
    "source": "language",
    "targets": "target",
}
_SERVER_SETTING_PREFIX = "the server's setting "
_FORMATTED_SETTING = re.compile(r"`(\w+)(?:=([^`]*))?`")


class MessageError(StError):
    """A client sent a message that the protocol does not allow."""

    code = "bad_message"


class BusyError(StError):
    """The server has reached a limit, so the same request may succeed later."""

    code = "busy"


class InternalError(StError):
    """Replaces an unexpected exception, whose details belong in the log only."""

    code = "internal"

    def __init__(self) -> None:
        super().__init__("The server failed on this request, and has logged why: try again.")


class UploadStorageError(StError):
    """The server cannot write an upload to its disk."""

    code = "storage"

    def __init__(self, error: OSError) -> None:
        super().__init__(f"The server cannot store this upload ({error.strerror}): send a smaller one.")


class StoppingError(StError):
    """The server is shutting down.

    If it finished a stream's last segment, `heard_s` is the duration of the audio that it processed.
    """

    code = "stopping"

    def __init__(self, heard_s: float | None = None) -> None:
        super().__init__("The server is stopping: connect again.")
        self.heard_s = heard_s


def format_client_error(error: StError, client_fields: Mapping[str, str]) -> str:
    """Return the message of `error` for a client that can set only the settings in `client_fields`."""

    def format_setting(setting: Setting) -> str:
        if setting.name in client_fields:
            return str(Setting(client_fields[setting.name], setting.value))
        return f"{_SERVER_SETTING_PREFIX}{setting}"

    return error.format_message(format_setting)


def parse_client_error(message: str) -> Template:
    """Return a websocket error's `message` with the settings that `format_client_error` wrote restored."""
    template, end = t"", 0
    for match in _FORMATTED_SETTING.finditer(message):
        if match[1] in WEBSOCKET_FIELDS or message.endswith(_SERVER_SETTING_PREFIX, 0, match.start()):
            template += t"{message[end : match.start()]}{Setting(match[1], match[2])}"
            end = match.end()
    return template + t"{message[end:]}"
