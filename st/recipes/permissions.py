"""Restricts what a recipe may do without the user's consent, because it may be untrusted.

A `package.module:Class` in a recipe needs no check here: `st.utils.registry` refuses to import it.
"""

import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from st.errors import ConfigError
from st.mt.setting import is_remote
from st.recipes.arguments import flatten_values, parse_boolean
from st.utils.command_spec import CommandSpec

# A COMET checkpoint and the replies of a cluster are pickles.
_CODE_EXECUTION_KEYS = ("run_commands", "comet", "cluster")
_OUTPUT_KEYS = ("output", "speak")


def check_stage_permissions(
    command_name: str, options: Mapping[str, Any], command: CommandSpec, output_directory: Path
) -> None:
    """Raise ConfigError if `options` run code, send text elsewhere or write outside `output_directory`.

    `options` are those from the recipe itself. The user can give any of them as an override.
    """
    for key in sorted(options.keys() & {*_CODE_EXECUTION_KEYS, *_OUTPUT_KEYS, "mt"}):
        is_switch = command.get_option(key).is_switch
        for value in flatten_values(key, options[key]):
            advice = f"if you trust it, add {shlex.quote(f'{command_name}.{key}={value}')} to the command."
            if key in _CODE_EXECUTION_KEYS and (not is_switch or parse_boolean(key, value)):
                raise ConfigError(f"{key} can run code, which a recipe cannot allow by itself: {advice}")
            if key == "mt" and is_remote(value):
                raise ConfigError(f"mt would send your text to another machine: {advice}")
            if key in _OUTPUT_KEYS and not is_switch and not _is_inside(value, output_directory):
                raise ConfigError(f"{key} is outside {output_directory}, where the results go: {advice}")


def _is_inside(path: str, directory: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(directory))
