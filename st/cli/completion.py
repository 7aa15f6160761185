"""Generates shell completion scripts from the declared options of the commands."""

from argparse import Action

import shtab

from st.cli.parser import RootParser
from st.decoding.policies import POLICIES
from st.languages import COMMON_LANGUAGES
from st.pipeline.config import LATENCIES
from st.utils.command_spec import OptionSpec

# These options accept other spellings too, so they declare no `choices`.
_COMMON_VALUES = {
    "policy": list(POLICIES),
    "latency": list(LATENCIES),
    "device": ["cpu", "cuda"],
    "precision": ["int8", "bf16", "fp32"],
}


def build_completion_script(parser: RootParser, shell: str) -> str:
    """Return the script for `shell`. This adds `choices` to `parser`, so do not parse with it afterwards."""
    for command_parser in parser.commands.values():
        for option, action in command_parser.declared_options:
            if not option.is_switch and not option.choices:
                _set_suggestions(option, action)
    return shtab.complete(parser, shell)


def _set_suggestions(option: OptionSpec, action: Action) -> None:
    """Set the attributes of `action` from which shtab completes the values of `option`."""
    if str(option.metavar).startswith("LANG"):
        action.choices = sorted(COMMON_LANGUAGES)
    elif option.field in _COMMON_VALUES:
        action.choices = _COMMON_VALUES[option.field]
    elif action.type not in (int, float):
        action.complete = shtab.FILE  # type: ignore[attr-defined]
