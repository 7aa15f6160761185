"""Converts the options of a recipe's stage into command-line arguments."""

from collections.abc import Mapping
from typing import Any

from st.errors import ConfigError
from st.recipes.interpolation import MERGE_KEY
from st.text.yaml_file import NULL_SCALARS
from st.utils.command_spec import CommandSpec

_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}


def format_arguments(options: Mapping[str, Any], command: CommandSpec) -> list[str]:
    """Return the arguments that give `options` to `command`.

    A value is joined to its flag with `=`, or follows `--`, so it can never be parsed as another option.
    """
    flags, positionals = [], []
    for key, value in options.items():
        option, values = command.get_option(key), flatten_values(key, value)
        if len(values) > 1 and not option.is_multivalued:
            raise ConfigError(f"{key} takes one value, not {', '.join(values)}.")
        if not option.flag:
            positionals += values
        elif option.is_switch:
            flags += [option.flag for item in values if parse_boolean(key, item)]
        else:
            flags += [f"{option.flag}={item}" for item in values]
    separator = ["--"] if any(item.startswith("-") for item in positionals) else []
    return flags + separator + positionals


def flatten_values(key: str, value: Any) -> list[str]:
    """Return the non-null strings in `value`, which may be a nested list. `key` is for the error message."""
    if isinstance(value, dict):
        raise ConfigError(f"{key} takes a value or a list: only {MERGE_KEY} takes a group.")
    if isinstance(value, list):
        return [text for item in value for text in flatten_values(key, item)]
    return [] if value in NULL_SCALARS else [value]


def parse_boolean(key: str, value: str) -> bool:
    if value.lower() not in _BOOLEANS:
        raise ConfigError(f"{key} is true or false, not {value!r}.")
    return _BOOLEANS[value.lower()]
