"""The argument parsers of `st`, which add to argparse only through its documented interface."""

import argparse
from collections.abc import Callable, Mapping
from functools import partial
from importlib.metadata import version
from typing import Any

from st.cli.options import CommandHandler
from st.errors import ConfigError
from st.utils.command_spec import CommandSpec, OptionSpec
from st.utils.extras import DISTRIBUTION

# Adds a command's options to its parser. Its docstring is the command's description.
CommandDefinition = Callable[[argparse.ArgumentParser], CommandHandler]


class RootParser(argparse.ArgumentParser):
    """The parser of `st`, with a parser in `commands` for each of `definitions`.

    The parsed options have the command's name as `command_name`, and its handler as `run`. Without
    `exit_on_error`, a usage error raises `argparse.ArgumentError`.
    """

    def __init__(self, definitions: Mapping[str, CommandDefinition], exit_on_error: bool = True) -> None:
        description = "Speech translation for files and live streams."
        super().__init__(prog="st", description=description, exit_on_error=exit_on_error)
        self.add_argument("--version", action="version", version=f"st {version(DISTRIBUTION)}")
        subparsers = self.add_subparsers(
            title="commands", metavar="COMMAND", required=True, parser_class=CommandParser
        )
        self.commands: dict[str, CommandParser] = {}
        for name, define_command in definitions.items():
            summary = (define_command.func if isinstance(define_command, partial) else define_command).__doc__
            parser = subparsers.add_parser(
                name, help=summary, description=summary, exit_on_error=exit_on_error
            )
            parser.set_defaults(command_name=name, run=define_command(parser))
            self.commands[name] = parser

    @property
    def specs(self) -> dict[str, CommandSpec]:
        """The declaration of each command, by its name."""
        return {name: parser.spec for name, parser in self.commands.items()}


class CommandParser(argparse.ArgumentParser):
    """The parser of one command, which records its options as a `CommandSpec`.

    It accepts positional arguments before, between or after the options, and each single-valued option
    only once.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.declared_options: list[tuple[OptionSpec, argparse.Action]] = []
        self.stored_values: dict[argparse.Action, Any] = {}  # of the command line that is being parsed
        self._notes: list[str] = []
        super().__init__(*args, **kwargs)
        for action_name in (None, "store"):
            self.register("action", action_name, _StoreOnceAction)

    @property
    def spec(self) -> CommandSpec:
        options = tuple(option for option, _ in self.declared_options)
        return CommandSpec(self.description or "", options, tuple(self._notes))

    def add_argument(self, *args: Any, **kwargs: Any) -> argparse.Action:
        return self._declare_option(super().add_argument, *args, **kwargs)

    def add_argument_group(self, *args: Any, **kwargs: Any) -> Any:
        group = super().add_argument_group(*args, **kwargs)
        if group.description:
            self._notes.append(group.description)
        return self._record_options_of(group)

    def add_mutually_exclusive_group(self, **kwargs: Any) -> Any:
        return self._record_options_of(super().add_mutually_exclusive_group(**kwargs))

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        self.stored_values.clear()
        if "--" in args:  # intermixed parsing would drop it
            return super().parse_known_args(args, namespace)
        return self.parse_known_intermixed_args(args, namespace)

    def _record_options_of(self, group: Any) -> Any:
        """Make `group` and its subgroups record their options here. argparse's group classes are private."""
        add_subgroup = group.add_mutually_exclusive_group
        group.add_argument = partial(self._declare_option, group.add_argument)
        group.add_mutually_exclusive_group = lambda **kwargs: self._record_options_of(add_subgroup(**kwargs))
        return group

    def _declare_option(
        self, add_argument: Callable[..., argparse.Action], *args: Any, **kwargs: Any
    ) -> argparse.Action:
        """Call argparse's `add_argument`, and record the option unless it is --help."""
        action = add_argument(*args, **kwargs)
        if kwargs.get("action") != "help":
            is_documented = action.help and action.help != argparse.SUPPRESS
            option = OptionSpec(
                field=action.dest,
                flags=tuple(action.option_strings),
                nargs=action.nargs,
                choices=None if action.choices is None else tuple(action.choices),
                metavar=" ".join(action.metavar) if isinstance(action.metavar, tuple) else action.metavar,
                help=str(action.help) % (vars(action) | {"prog": self.prog}) if is_documented else None,
                is_required=action.required,
                is_repeatable=kwargs.get("action") in ("append", "extend"),
            )
            self.declared_options.append((option, action))
        return action


class _StoreOnceAction(argparse.Action):
    """Stores a value and refuses a second, different one, where argparse would silently discard the first."""

    def __call__(
        self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: str | None = None
    ) -> None:
        first_values = parser.stored_values.setdefault(self, values)
        if first_values is not values and first_values != values:  # the identity test is for NaN
            raise ConfigError(
                f"{option_string} takes one value, but was given more than once: remove all but one."
            )
        setattr(namespace, self.dest, values)
