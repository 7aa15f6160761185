"""Errors that the user can correct. Each message names the cause and the remedy.

The library does not know how it was called, so a message refers to a setting through a `Setting` in a
template string. Each front end formats those in its own syntax, and adds any advice of its own:

    raise ConfigError(t"No GPU was found: set {Setting('device', 'cpu')}.")
"""

import copy
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from string.templatelib import Template, convert
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from pydantic import ValidationError


@dataclass(frozen=True)
class Setting:
    """A reference to a setting by its Python name, with the value that the message quotes or suggests."""

    name: str
    value: object = None

    def __str__(self) -> str:
        return f"`{self.name}`" if self.value is None else f"`{self.name}={self.value}`"


class ErrorMessage(str):
    """The text of an error, for a `str` field of an event. An `StError` built from it has the settings."""

    parts: tuple[str | Setting, ...] = ()


class StError(Exception):
    """An error that is shown without a traceback. `code` identifies its kind in the protocols.

    A template `message` may interpolate a `Setting`, another template, or another `StError` to wrap it.
    """

    code = "failed"

    def __init__(self, message: str | Template, code: str | None = None) -> None:
        self.parts = tuple(_flatten_message(message))
        self.code = code or self.code
        super().__init__(self.format_message(str))

    @property
    def message(self) -> ErrorMessage:
        """The text of `str(error)`, with the references to settings retained."""
        message = ErrorMessage(self)
        message.parts = self.parts
        return message

    @property
    def settings(self) -> list[Setting]:
        """The settings that the message refers to."""
        return [part for part in self.parts if isinstance(part, Setting)]

    def format_message(self, format_setting: Callable[[Setting], str]) -> str:
        """Return the message with each setting written by `format_setting`."""
        return "".join(format_setting(part) if isinstance(part, Setting) else part for part in self.parts)

    def replace_text(self, replacements: Mapping[str, str]) -> Self:
        """Return a copy in which each key of `replacements` is replaced by its value, except in settings."""
        error = copy.copy(self)
        for old, new in replacements.items():
            error.parts = tuple(
                part.replace(old, new) if isinstance(part, str) else part for part in error.parts
            )
        error.args = (error.format_message(str),)
        return error

    def __reduce__(self) -> tuple[Any, ...]:
        # Unpickling must not call `__init__`, whose parameters differ among the subclasses.
        return type(self).__new__, (type(self), *self.args), self.__dict__


def _flatten_message(message: str | Template) -> Iterator[str | Setting]:
    """Yield the text and the settings of `message`, including those of nested templates and errors."""
    for part in [message] if isinstance(message, str) else message:
        if isinstance(part, str):
            yield from part.parts if isinstance(part, ErrorMessage) else [part]
        elif isinstance(part.value, Setting):
            yield part.value
        elif isinstance(part.value, StError | ErrorMessage):
            yield from part.value.parts
        elif isinstance(part.value, Template):
            yield from _flatten_message(part.value)
        else:
            yield format(convert(part.value, part.conversion), part.format_spec)


class AudioError(StError):
    code = "bad_audio"


class ConfigError(StError):
    code = "bad_config"


class DataError(StError):
    code = "bad_data"


class GlossaryError(StError):
    code = "bad_glossary"


class VoiceError(StError):
    code = "no_voice"


class LanguageError(StError):
    code = "unknown_language"


class PairError(StError):
    code = "unsupported_pair"


class ModelError(StError):
    code = "model_unavailable"


class TranslationError(StError):
    """A translator outside the engine failed. Unless this is a `ReplyError`, it is unavailable for now."""

    code = "translator_failed"


class ReplyError(TranslationError):
    """The translator is available, but its reply to this text is unusable."""


def describe_validation_error(error: ValidationError, known: Collection[str]) -> str:
    """Describe the first failure of `error` in one sentence. `known` has the valid field names."""
    failure = error.errors()[0]
    name = next(part for part in reversed(failure["loc"]) if isinstance(part, str))[:40]
    if failure["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        return describe_unknown_name("setting", name, known)
    if failure["type"] == "missing":
        return f"{name!r} is missing: add it."
    reason = failure["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    return f"{name!r} cannot be {failure['input']!r:.40}: {reason[0].lower()}{reason[1:]}."


def describe_unknown_name(kind: str, name: str, known: Collection[str]) -> str:
    """Say that `name` is no known `kind`, and suggest the closest of `known`, or else list them all."""
    closest = get_close_matches(name, known, 1)
    advice = f"did you mean {closest[0]!r}?" if closest else f"use {', '.join(known)}."
    return f"Unknown {kind} {name!r}: {advice}"
