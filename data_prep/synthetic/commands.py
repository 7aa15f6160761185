"""The commands that make synthetic data. Each imports its implementation late, to keep `st --help` fast."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from data_prep.synthetic.config import (
    DEFAULT_BEAM_SIZE,
    BackTranslationConfig,
    DistillationConfig,
    SynthesisConfig,
)
from st.cli.options import CommandHandler, fill_config, parse_comma_list


def define_distil_command(parser: ArgumentParser) -> CommandHandler:
    """Replace the translations of training rows with a teacher's translations of their transcripts."""
    add_data_and_output_arguments(parser)
    _add_translator_arguments(parser, "the teacher")
    parser.add_argument("--target", required=True, metavar="LANG", help="the language to translate into")

    def run_command(options: Namespace) -> int:
        from data_prep.synthetic.translations import distill_translations

        distill_translations(fill_config(DistillationConfig, options))
        return 0

    return run_command


def define_back_translate_command(parser: ArgumentParser) -> CommandHandler:
    """Generate source text for text in the target language, for `st train --back-translated`."""
    add_data_and_output_arguments(
        parser, "files with one sentence per line, manifests, or the output of `st prepare`"
    )
    _add_translator_arguments(
        parser, "a translator from the target into the source, as `st train --reverse` makes"
    )
    parser.add_argument("--source", required=True, metavar="LANG", help="the language to generate")
    parser.add_argument("--target", required=True, metavar="LANG", help="the language of the text")

    def run_command(options: Namespace) -> int:
        from data_prep.synthetic.translations import back_translate_texts

        back_translate_texts(fill_config(BackTranslationConfig, options))
        return 0

    return run_command


def define_synthesise_command(parser: ArgumentParser) -> CommandHandler:
    """Synthesize speech for the rows that have only text, from their transcripts or translations."""
    add_data_and_output_arguments(parser)
    add_argument = parser.add_argument
    add_argument("--target", metavar="LANG", help="synthesize this language's text, in one fixed Piper voice")
    add_argument(
        "--voice",
        dest="voices",
        action="append",
        default=[],
        metavar="VOICE",
        help="a Piper voice; may be repeated (default: espeak-ng; for --target, the language's own)",
    )
    add_argument(
        "--variants",
        action="extend",
        type=parse_comma_list,
        default=[],
        metavar="NAMES",
        help="espeak-ng voices to sample from, as in m1,f2,klatt (default: ten of them)",
    )
    add_argument("--copies", type=int, default=1, metavar="N", help="rows per transcript (default: 1)")
    add_argument("--seed", type=int, default=1, help="for each row's voice and speed (default: 1)")
    parser.set_defaults(check=_build_synthesis_config)

    def run_command(options: Namespace) -> int:
        config = _build_synthesis_config(options)
        from data_prep.synthetic.speech import synthesize_speech

        synthesize_speech(config)
        return 0

    return run_command


def add_data_and_output_arguments(
    parser: ArgumentParser, data_help: str = "manifests, or the output of `st prepare`"
) -> None:
    parser.add_argument("data", nargs="+", type=Path, metavar="DATA", help=data_help)
    parser.add_argument(
        "--output", type=Path, required=True, metavar="DIR", help="gets one manifest per input file"
    )


def _add_translator_arguments(parser: ArgumentParser, mt_help: str) -> None:
    parser.add_argument("--mt", required=True, metavar="MODEL", help=f"{mt_help}: a hub name or directory")
    parser.add_argument(
        "--beam",
        type=int,
        default=DEFAULT_BEAM_SIZE,
        metavar="WIDTH",
        help=f"beam size (default: {DEFAULT_BEAM_SIZE})",
    )


def _build_synthesis_config(options: Namespace) -> SynthesisConfig:
    return fill_config(SynthesisConfig, options)
