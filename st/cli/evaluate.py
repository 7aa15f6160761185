"""The options of `st evaluate` and `st compare`."""

import logging
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from st.cli.options import (
    CommandHandler,
    add_cluster_option,
    add_system_options,
    add_voice_option,
    fill_config,
    get_system_settings,
    parse_comma_list,
)
from st.evaluation.config import DEFAULT_JUDGE, DEFAULT_SEED, EvaluationConfig
from st.utils.atomic_write import print_result

log = logging.getLogger(__name__)


def define_evaluate_command(parser: ArgumentParser) -> CommandHandler:
    """Score a system, or another toolkit's output, for quality, lag and cost."""
    return _define_command(parser, is_comparison=False)


def define_compare_command(parser: ArgumentParser) -> CommandHandler:
    """Score systems side by side, with significance tests and curves of quality against lag."""
    return _define_command(parser, is_comparison=True)


def _define_command(parser: ArgumentParser, is_comparison: bool) -> CommandHandler:
    """Add the options that both commands share to `parser`, and return the handler."""
    add = parser.add_argument
    add("data", nargs="*", type=Path, metavar="DATA", help="manifests, or corpora that `st prepare` reads")
    add("--source", metavar="LANG", help="the spoken language, if the data has several")
    add("--target", metavar="LANG", help="the language to score, if the data has several")
    add("--split", metavar="NAME", help="if the data has several (default: test)")
    add("--layout", metavar="NAME", help="the corpus layout, as for `st prepare` (default: detected)")
    add(
        "--whole-talks",
        action="store_true",
        help="give systems whole recordings, not the reference's sentences",
    )
    add("--live", action="store_true", help="also simultaneously" if is_comparison else "simultaneously")
    add("--output", type=Path, metavar="DIR", help="for the report, the tables and each system's output")
    formats = ("table", "json", "markdown", "latex")
    add(
        "--format",
        choices=formats,
        default="table",
        type=str.lower,
        help="of the standard output (default: table)",
    )

    add = parser.add_argument_group("another toolkit's output").add_argument
    add(
        "--hypotheses",
        action="append",
        default=[],
        type=Path,
        metavar="PATH",
        help="lines of text, a SimulEval log, subtitles or a directory of speech; may be given several times",
    )
    add(
        "--references",
        action="append",
        default=[],
        type=Path,
        metavar="FILE",
        help="a line for each sentence, in place of DATA; repeat it for several references per sentence",
    )
    add("--segments", type=Path, metavar="FILE", help="their times in the talks, as MuST-C's YAML")
    add("--keep-elapsed", action="store_true", help="do not correct a long-form SimulEval log's compute time")

    add = parser.add_argument_group("scoring").add_argument
    add(
        "--metric",
        dest="metrics",
        action="extend",
        type=parse_comma_list,
        default=[],
        metavar="NAME",
        help="an extra text metric: an entry point or package.module:Class; may be given several times",
    )
    add("--tokenizer", metavar="NAME", help="sacreBLEU's, for BLEU (default: by the language)")
    add("--plain", action="store_true", help="score without case or punctuation")
    add("--comet", nargs="?", const="Unbabel/wmt22-comet-da", metavar="MODEL", help="also COMET")
    add(
        "--subtitles", type=Path, metavar="PATH", help="reference subtitles, for SubER: a file or a directory"
    )
    add(
        "--speak",
        action="store_true",
        help="read the translations aloud, for ASR-BLEU; a system with a vocoder always speaks",
    )
    add(
        "--judge",
        default=DEFAULT_JUDGE,
        metavar="MODEL",
        help=f"the Whisper model that transcribes speech output (default: {DEFAULT_JUDGE})",
    )
    add(
        "--seed",
        type=int,
        default=DEFAULT_SEED,
        help=f"for resampling and the voice (default: {DEFAULT_SEED})",
    )
    add_voice_option(parser)
    add_cluster_option(parser)
    add_system_options(parser, live=True, several=True)
    build_config = partial(_build_config, is_comparison=is_comparison)
    parser.set_defaults(check=build_config)
    return lambda options: _print_evaluation(build_config(options), options.format)


def _build_config(options: Namespace, is_comparison: bool) -> EvaluationConfig:
    settings = get_system_settings(options)
    return fill_config(
        EvaluationConfig,
        options,
        systems=tuple(options.system),
        policies=tuple(settings.pop("policy", ())),
        latencies=tuple(settings.pop("latency", ())),
        system_settings=settings,
        is_comparison=is_comparison,
        output_directory=options.output,
    )


def _print_evaluation(config: EvaluationConfig, format_name: str) -> int:
    """Run the evaluation `config`, print its results in the format `format_name`, and return 0."""
    from st.evaluation.experiment import REPORT_FILE, run_experiment
    from st.evaluation.report.formats import FORMATTERS

    print_result(FORMATTERS[format_name](run_experiment(config)))
    if config.output_directory:
        log.info("The report is %s", config.output_directory / REPORT_FILE)
    return 0
