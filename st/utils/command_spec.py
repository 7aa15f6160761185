"""The public declaration of a command's options, which recipes, shell completion and docs/cli.md read.

`st.cli.parser.CommandParser` records one for every command, including those from entry points.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from st.errors import ConfigError, describe_unknown_name


@dataclass(frozen=True, kw_only=True)
class OptionSpec:
    """One option or positional argument. `nargs`, `choices`, `metavar` and `help` are as in argparse."""

    field: str  # its name in the parsed options, and in the command's config
    flags: tuple[str, ...] = ()  # empty for a positional argument
    nargs: int | str | None = None
    choices: Sequence[Any] | None = None
    metavar: str | None = None
    help: str | None = None  # None if it is undocumented
    is_required: bool = False
    is_repeatable: bool = False  # each occurrence adds to a list

    @property
    def flag(self) -> str | None:
        """The long form, such as `--mt-model`."""
        return self.flags[-1] if self.flags else None

    @property
    def key(self) -> str:
        """The name in a recipe, such as `mt-model`."""
        return (self.flag or self.field).lstrip("-").replace("_", "-")

    @property
    def is_switch(self) -> bool:
        """Whether it takes no value."""
        return self.nargs == 0

    @property
    def is_multivalued(self) -> bool:
        return self.is_repeatable or self.nargs in ("*", "+")


@dataclass(frozen=True)
class CommandSpec:
    description: str
    options: tuple[OptionSpec, ...]
    notes: tuple[str, ...] = ()  # the descriptions of its option groups

    def get_option(self, key: str) -> OptionSpec:
        """Return the option that `key` names, with hyphens or underscores. Raises ConfigError if none."""
        options_by_key = {option.key: option for option in self.options}
        if not (option := options_by_key.get(key.replace("_", "-"))):
            raise ConfigError(describe_unknown_name("option", key, options_by_key))
        return option
