"""The options that several commands share, and the functions that fill typed configs from parsed options."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import st

if TYPE_CHECKING:
    from st.pipeline.config import SystemConfig
    from st.pipeline.system import System

# Runs a command with its parsed options, and returns the exit status.
CommandHandler = Callable[[Namespace], int]

# The fields of `SystemConfig` that are fixed when the models load, and those that each session may change.
MODEL_SETTINGS = (
    "model",
    "mt",
    "mt_model",
    "mt_timeout",
    "restorer",
    "vocoder",
    "beam",
    "ctc_weight",
    "exact",
    "device",
    "precision",
    "threads",
)
SESSION_SETTINGS = ("policy", "latency", "glossary")


def parse_comma_list(names: str) -> list[str]:
    return [name.strip() for name in names.split(",") if name.strip()]


def add_language_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--target",
        dest="targets",
        metavar="LANG",
        required=True,
        action="extend",
        type=parse_comma_list,
        help="the language to write, or several, as in en,fr; `original` gives a transcript",
    )
    parser.add_argument("--source", metavar="LANG", help="the spoken language (default: detected)")


def add_cluster_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--cluster",
        metavar="ADDRESS",
        help="work on a running Ray cluster, at HOST:PORT or auto; --threads is then each worker's",
    )


def add_system_options(
    parser: ArgumentParser, live: bool, device_flag: str = "--device", several: bool = False
) -> None:
    """Add --system and an option for each setting of `SystemConfig`.

    `live` adds --latency and --policy. With `several`, those two and --system each take a list.
    """
    group_description = (
        "--system, --latency and --policy take lists, as in direct,cascade" if several else None
    )
    add = parser.add_argument_group("system", group_description).add_argument
    list_arguments: dict[str, Any] = (
        {"action": "extend", "type": parse_comma_list, "default": []} if several else {}
    )
    add(
        "--system",
        help="direct, cascade, pivot, rescoring, mbr, a YAML file or a directory (default: by the pair)",
        **list_arguments,
    )
    add(
        "--model",
        help="parakeet, canary, a Whisper size, a hub name or a directory (default: depends on the pair)",
    )
    add(
        "--mt",
        action="append",
        metavar="[PAIR=]NAME",
        help="a cascade's translator: a hub name, directory or chat endpoint's URL; repeat it as de-fr=NAME "
        "for single pairs (default: by the pair)",
    )
    add("--mt-model", metavar="NAME", help="the model at that endpoint (default: its only one)")
    add("--mt-timeout", type=float, metavar="S", help="that endpoint's timeout (default: 30)")
    add("--restorer", metavar="DIR", help="a trained model that gives that translator case and punctuation")
    add("--vocoder", metavar="DIR", help="a trained vocoder, for a model that translates into speech units")
    add("--glossary", metavar="FILE", help="names, terms to keep and fixed translations, as CSV or TSV")
    if live:
        add(
            "--latency",
            help="how long to wait before a word is final: low, medium (default), high or seconds",
            **list_arguments,
        )
        add("--policy", help="confirmed (default), alignatt, local-agreement or wait-k", **list_arguments)
    add("--beam", type=int, metavar="WIDTH", help="search width (default: 1, greedy)")
    add(
        "--ctc-weight", type=float, metavar="SHARE", help="in the search, if the model has CTC (default: 0.3)"
    )
    add("--exact", action="store_true", default=None, help="pad audio to 30 s as Whisper does; much slower")
    add(device_flag, dest="device", help="cpu or cuda (default: cuda if there is one)")
    add("--precision", help="int8 (default on a CPU), bf16 (default on CUDA) or fp32")
    add("--threads", type=int, metavar="N", help="CPU cores to use (default: all)")


def add_voice_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--voice",
        dest="voices",
        action="append",
        default=[],
        metavar="VOICE",
        help="a Piper voice's name, its .onnx file or a directory of them (default: one for each language)",
    )


def fill_config[C](config_type: type[C], options: Namespace, **values: Any) -> C:
    """Return the dataclass `config_type`, with each field from `values` or from the option of its name.

    A field whose option is None or absent keeps its default. Lists become tuples.
    """
    names = [field.name for field in fields(config_type) if field.init]  # type: ignore[arg-type]
    parsed = {name: value for name in names if (value := getattr(options, name, None)) is not None}
    parsed = {name: tuple(value) if isinstance(value, list) else value for name, value in parsed.items()}
    return config_type(**parsed | values)


def get_system_settings(options: Namespace) -> dict[str, Any]:
    """Return the settings of `SystemConfig` that were given, which override those of --system."""
    names = MODEL_SETTINGS + SESSION_SETTINGS
    return {name: value for name in names if (value := getattr(options, name, None)) is not None}


def build_system_config(options: Namespace) -> SystemConfig:
    from st.pipeline.config import read_config

    return read_config(options.system or "auto", **get_system_settings(options))


def load_system(options: Namespace) -> System:
    return st.System(build_system_config(options)).load_speech_models()
