"""The options of `st prepare`. Every `st --help` loads this module, so the pipeline is imported lazily."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from data_prep.pipeline.config import EXPORTS, FILTERS, SPLIT_UNITS, VOCABULARIES, PreparationConfig
from st.cli.options import CommandHandler, fill_config, parse_comma_list

_COMMA_LIST: dict[str, Any] = {"action": "extend", "type": parse_comma_list}


def define_prepare_command(parser: ArgumentParser) -> CommandHandler:
    """Turn corpora into manifests, with filters, splits, vocabularies and features."""
    add = parser.add_argument
    add("corpora", nargs="+", type=Path, metavar="CORPUS", help="a corpus's directory, or a table")
    add("--output", type=Path, required=True, metavar="DIR", help="receives SPLIT.jsonl for each split")
    add("--source", metavar="LANG", help="the spoken language (default: as the corpus says)")
    add(
        "--target",
        dest="targets",
        **_COMMA_LIST,
        metavar="LANG,...",
        help="the translations to keep (default: all)",
    )
    add(
        "--layout",
        metavar="NAME",
        help="such as must-c, kaldi or table, or package.module:Class (default: detected)",
    )
    add("--workers", type=int, metavar="N", help="processes to use (default: one for each core)")

    add = parser.add_argument_group("audio").add_argument
    add("--audio-root", type=Path, metavar="DIR", help="where the recordings are, if apart from the corpus")
    add("--skip-audio-checks", action="store_true", help="open no recording")
    add("--run-commands", action="store_true", help="run the corpus's shell commands, as in wav.scp")
    add("--features", action="store_true", help="cache log-mel features, with their mean and variance")

    add = parser.add_argument_group("filters").add_argument
    filters_help = f"any of {', '.join(FILTERS)}; or all, or none (default: all but language and silence)"
    add("--filters", **_COMMA_LIST, metavar="NAME,...", help=filters_help)
    add("--filter-all-splits", action="store_true", help="default: only training splits")
    for flag, metavar, unit in (
        ("--min-duration", "S", "in seconds"),
        ("--max-duration", "S", "in seconds"),
        ("--max-length-ratio", "RATIO", "of the longer text to the shorter"),
        ("--min-speech-rate", "CPS", "in characters a second"),
        ("--max-speech-rate", "CPS", "in characters a second"),
    ):
        default = getattr(PreparationConfig, flag[2:].replace("-", "_"))
        add(flag, type=float, metavar=metavar, help=f"{unit} (default: {default})")

    add = parser.add_argument_group("splits").add_argument
    add("--split", metavar="NAME", help="for rows that have no split (default: train)")
    add(
        "--hold-out", **_COMMA_LIST, metavar="NAME=SIZE,...", help="split off train, as in valid=5%%,test=500"
    )
    add("--split-by", choices=SPLIT_UNITS, help="default: speaker, if the speakers allow it")
    add("--seed", type=int, help=f"default: {PreparationConfig.seed}")

    add = parser.add_argument_group("vocabulary and export").add_argument
    add("--vocabulary", choices=VOCABULARIES, help="train SentencePiece on the training text")
    add(
        "--vocabulary-size",
        type=int,
        metavar="N",
        help=f"at most (default: {PreparationConfig.vocabulary_size})",
    )
    add("--separate-vocabularies", action="store_true", help="one for each language (default: one for all)")
    add(
        "--export",
        dest="exports",
        **_COMMA_LIST,
        metavar="LAYOUT,...",
        help=f"also write {' or '.join(EXPORTS)}",
    )

    parser.set_defaults(check=_build_config)
    return _run_preparation


def _build_config(options: Namespace) -> PreparationConfig:
    return fill_config(PreparationConfig, options)


def _run_preparation(options: Namespace) -> int:
    from data_prep.pipeline.preparation import prepare_corpora

    prepare_corpora(_build_config(options))
    return 0
