"""`st train`, whose options are generated from the fields of `TrainingConfig`."""

import os
import subprocess
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import Field, fields
from functools import cache
from pathlib import Path
from typing import Any, get_args, get_origin

from st.cli.options import CommandHandler, fill_config, parse_comma_list
from st.training.config import LAUNCHER_PID_VARIABLE, OptionSpec, TrainingConfig
from st.utils.child_processes import set_child_environment
from st.utils.extras import require_extra

_METAVARS = {int: "N", float: "X", Path: "PATH", str: "NAME"}


def define_train_command(parser: ArgumentParser) -> CommandHandler:
    """Train or fine-tune a model, into a directory that --system takes."""
    parser.add_argument(
        "data", nargs="+", type=Path, metavar="DATA", help="manifests, or the output of `st prepare`"
    )
    parser.add_argument("--output", type=Path, required=True, metavar="DIR", help="directory for the model")
    get_group = cache(parser.add_argument_group)
    for field in _get_option_fields():
        get_group(field.metadata["spec"].group).add_argument(
            _format_flag(field), **_build_argument_keywords(field)
        )
    parser.set_defaults(check=_build_config)

    def run_command(options: Namespace) -> int:
        config = _build_config(options)
        if config.processes > 1:
            return _launch_torchrun(config)
        # This allocates large tensors in huge pages. torch reads it once, when it is imported.
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
        from st.training.run import train_model

        train_model(config)
        return 0

    return run_command


def _build_config(options: Namespace) -> TrainingConfig:
    require_extra("train")
    return fill_config(TrainingConfig, options)


def _get_option_fields() -> list[Field[Any]]:
    """Return the fields of `TrainingConfig` that have an `OptionSpec`: all but `data` and `output`."""
    return [field for field in fields(TrainingConfig) if "spec" in field.metadata]


def _format_flag(field: Field[Any]) -> str:
    return f"--{field.name.replace('_', '-')}"


def _build_argument_keywords(field: Field[Any]) -> dict[str, Any]:
    """Return the keywords of `add_argument` for `field`, from its type, its default and its `OptionSpec`."""
    spec: OptionSpec = field.metadata["spec"]
    item_type: Any = (*get_args(field.type), field.type)[0]  # the T of T, T | None or tuple[T, ...]
    default, help_text = field.default, spec.description
    if item_type is bool:
        return {"action": "store_true", "help": help_text}
    if default not in (None, ()):
        help_text += f" (default: {','.join(map(str, default)) if isinstance(default, tuple) else default})"
    if spec.choices:
        return {"help": help_text, "choices": spec.choices, "type": str.lower}
    keywords: dict[str, Any] = {"help": help_text, "metavar": _METAVARS[item_type], "type": item_type}
    if get_origin(field.type) is tuple:  # a path may contain commas, so it is never split
        keywords |= (
            {"action": "append"}
            if item_type is Path
            else {"action": "extend", "type": _create_list_parser(item_type)}
        )
    return keywords


def _create_list_parser(parse_item: Callable[[str], Any]) -> Callable[[str], list[Any]]:
    """Return a function that parses a comma-separated list with `parse_item`."""

    def list_of_values(text: str) -> list[Any]:  # argparse quotes this name in its error message
        return list(map(parse_item, parse_comma_list(text)))

    return list_of_values


def _launch_torchrun(config: TrainingConfig) -> int:
    """Run `st train` with `config` in `config.processes` processes, and return the exit status."""
    arguments = [f"--output={config.output}"]
    for field in _get_option_fields():
        if (value := getattr(config, field.name)) != field.default and field.name != "processes":
            flag, items = _format_flag(field), value if isinstance(value, tuple) else [value]
            arguments += [flag if item is True else f"{flag}={item}" for item in items]
    arguments += [str(path.absolute()) for path in config.data]
    torchrun = ["-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={config.processes}"]
    with set_child_environment(OMP_NUM_THREADS="1", **{LAUNCHER_PID_VARIABLE: str(os.getpid())}):
        return subprocess.run([sys.executable, *torchrun, "-m", "st", "train", *arguments]).returncode
