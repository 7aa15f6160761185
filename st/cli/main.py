"""The entry point of `st`.

Each command is a `CommandDefinition`: a function that adds the command's options to a parser and returns
its handler. All are loaded for every `st --help`, so a handler imports the code that it runs.
"""

import logging
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from importlib.metadata import entry_points

from st.cli.combine import define_combine_command
from st.cli.environment import (
    define_completion_command,
    define_doctor_command,
    define_languages_command,
    define_microphones_command,
    define_models_command,
)
from st.cli.errors import LogFormatter, print_error, use_command_flags
from st.cli.evaluate import define_compare_command, define_evaluate_command
from st.cli.parser import CommandDefinition, RootParser
from st.cli.plugins import allow_typed_plugins
from st.cli.run import define_run_command
from st.cli.train import define_train_command
from st.cli.translate import define_translate_command
from st.errors import StError

_INTERRUPTED_STATUS, _BROKEN_PIPE_STATUS = 130, 141  # 128 + SIGINT and 128 + SIGPIPE, as shells report them


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line `arguments` (default: `sys.argv`), and return the exit status."""
    parser = create_parser()
    _configure_output()
    with ExitStack() as contexts:  # they stay active while an error is printed
        try:
            options = parser.parse_args(arguments)
            contexts.enter_context(use_command_flags(parser.specs, options.command_name))
            contexts.enter_context(allow_typed_plugins(options))
            return options.run(options)
        except StError as error:
            print_error(error)
            return 1
        except MemoryError:
            print_error(StError("The machine ran out of memory: give a smaller --model, or fewer --threads."))
            return 1
        except KeyboardInterrupt:
            return _INTERRUPTED_STATUS
        except BrokenPipeError:  # as in `st translate … | head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return _BROKEN_PIPE_STATUS
        except OSError as error:
            if error.filename is None:
                raise
            print_error(StError(f"Cannot use {error.filename} ({error.strerror}): check the path."))
            return 1


def create_parser(exit_on_error: bool = True) -> RootParser:
    """Return a parser of the built-in commands and of the `st.commands` entry points, in --help's order."""
    definitions: dict[str, CommandDefinition] = {
        "translate": define_translate_command,
        **{entry_point.name: entry_point.load() for entry_point in entry_points(group="st.commands")},
        "train": define_train_command,
        "combine": define_combine_command,
        "evaluate": define_evaluate_command,
        "compare": define_compare_command,
        "run": partial(define_run_command, create_parser=create_parser, run_command=main),
        "languages": define_languages_command,
        "models": define_models_command,
        "microphones": define_microphones_command,
        "doctor": define_doctor_command,
        "completion": partial(define_completion_command, create_parser=create_parser),
    }
    return RootParser(definitions, exit_on_error)


def _configure_output() -> None:
    """Write UTF-8 to standard output, and the packages' logs to standard error."""
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    for package in ("st", "streaming", "data_prep"):
        logger = logging.getLogger(package)
        logger.setLevel(logging.INFO)
        if not logger.handlers:
            handler = logging.StreamHandler()
            handler.setFormatter(LogFormatter())
            logger.addHandler(handler)
    warnings.filterwarnings("ignore", "Not enough free disk space")  # the hub client's; st's error follows
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
