"""The options of `st translate`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from st.batch.translation_config import OUTPUT_FORMATS, TranslationConfig
from st.cli.errors import print_error
from st.cli.options import (
    CommandHandler,
    add_cluster_option,
    add_language_options,
    add_system_options,
    add_voice_option,
    fill_config,
    get_system_settings,
)


def define_translate_command(parser: ArgumentParser) -> CommandHandler:
    """Translate, transcribe or subtitle audio and video files."""
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="or a directory of them")
    add_language_options(parser)
    parser.add_argument(
        "--audio-track",
        metavar="INDEX|LANG",
        help="an audio track's index from 0, or its language (default: the one with speech in --source)",
    )
    parser.add_argument(
        "--format", choices=OUTPUT_FORMATS, type=str.lower, help="default: as --output ends, else txt"
    )
    parser.add_argument(
        "--output", metavar="PATH", help="a file, or a directory for several (default: standard output)"
    )
    parser.add_argument("--mark-doubtful", action="store_true", help="put (?) after words of low confidence")
    parser.add_argument(
        "--speak", metavar="OUT.wav", help="also dub it, into a file or a directory for several"
    )
    add_voice_option(parser)
    add_cluster_option(parser)
    add_system_options(parser, live=False)

    def translate_files(options: Namespace) -> int:
        from st.batch.file_job import FileTranslation

        system, settings = options.system or "auto", get_system_settings(options)
        config = fill_config(TranslationConfig, options, system=system, system_settings=settings)
        return 0 if FileTranslation(config, on_error=print_error).run() else 1

    return translate_files
