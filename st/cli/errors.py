"""Formats the library's errors and log messages for the command line, and adds advice that suits only it."""

import copy
import logging
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from st.errors import ModelError, Setting, StError
from st.utils.command_spec import CommandSpec


@dataclass(frozen=True)
class _CommandContext:
    commands: Mapping[str, CommandSpec] = field(default_factory=dict)
    running_command: str = ""

    def get_flag(self, setting: Setting) -> str:
        """Return the flag for `setting`, preferring the running command's: `st live` has --model-device."""
        names = sorted(self.commands, key=lambda name: name != self.running_command)
        options = (option for name in names for option in self.commands[name].options)
        flags = (option.flag for option in options if option.field == setting.name and option.flag)
        return next(flags, f"--{setting.name.replace('_', '-')}")

    def list_commands_with_flag(self, flag: str) -> list[str]:
        return [
            name for name, spec in self.commands.items() if any(flag in each.flags for each in spec.options)
        ]


_context = _CommandContext()  # a global, because any thread may log


@contextmanager
def use_command_flags(commands: Mapping[str, CommandSpec], running_command: str) -> Iterator[None]:
    """Within the block, format each setting as the flag that `commands` declare for it."""
    global _context
    previous_context, _context = _context, _CommandContext(commands, running_command)
    try:
        yield
    finally:
        _context = previous_context


def format_error(error: StError) -> str:
    """Return the message of `error` with each setting written as its option, followed by any advice."""
    message = error.format_message(_format_option)
    advice = [*_advise_on_foreign_options(error, message), *_advise_on_failed_download(error)]
    return " ".join([message, *dict.fromkeys(advice)])


def print_error(error: StError) -> None:
    print(f"st: {format_error(error)}", file=sys.stderr)


class LogFormatter(logging.Formatter):
    """Formats the `Setting` and `StError` arguments of a log message as `format_error` does."""

    def format(self, record: logging.LogRecord) -> str:
        if isinstance(record.args, tuple):
            record = copy.copy(record)  # other handlers receive the same record
            record.args = tuple(map(_format_log_argument, record.args or ()))
        return super().format(record)


def _advise_on_foreign_options(error: StError, message: str) -> Iterator[str]:
    """Name the command of each setting in `error` that only another one takes, unless `message` names it."""
    if _context.running_command == "run":  # its errors name the stage, whose options they refer to
        return
    for flag in map(_context.get_flag, error.settings):
        match _context.list_commands_with_flag(flag):
            case [command] if command != _context.running_command and f"`st {command}" not in message:
                yield f"{flag} is an option of `st {command}`."


def _advise_on_failed_download(error: StError) -> Iterator[str]:
    if isinstance(error, ModelError):
        from st.models.hub import FetchError  # too slow to import for `st --help`

        if isinstance(error.__cause__, FetchError):
            yield "`st doctor` checks the connection to the hub."


def _format_log_argument(argument: object) -> object:
    if isinstance(argument, StError):
        return format_error(argument)
    return _format_option(argument) if isinstance(argument, Setting) else argument


def _format_option(setting: Setting) -> str:
    flag = _context.get_flag(setting)
    return flag if setting.value is None else f"{flag} {setting.value}"
