"""The commands that describe this installation."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable

from st.cli.errors import format_error
from st.cli.options import CommandHandler
from st.cli.parser import RootParser
from st.errors import StError


def define_languages_command(parser: ArgumentParser) -> CommandHandler:
    """List the languages that the default models recognize, translate into and speak."""
    parser.add_argument("--source", metavar="LANG", help="also name the model that translates it into each")

    def print_language_table(options: Namespace) -> int:
        from st.cli.tables import print_languages

        print_languages(options.source)
        return 0

    return print_language_table


def define_models_command(parser: ArgumentParser) -> CommandHandler:
    """List the default models and those on this machine, with their sizes."""
    parser.add_argument(
        "--clean", action="store_true", help="first remove unfinished downloads and outdated int8 copies"
    )

    def print_model_table(options: Namespace) -> int:
        from st.cli.tables import print_models
        from st.installation.inventory import clean_caches

        if options.clean:
            clean_caches()
        print_models()
        return 0

    return print_model_table


def define_microphones_command(parser: ArgumentParser) -> CommandHandler:
    """List the microphones, by the numbers that `st live --device` takes."""

    def print_microphone_list(options: Namespace) -> int:
        print_microphones()
        return 0

    return print_microphone_list


def print_microphones() -> None:
    from st.audio import devices

    lines = [f"{number:3}  {name}" for number, name in devices.list_microphones().items()]
    print(*lines or ["No microphone found: plug one in, or use `st live --file`."], sep="\n")


def define_doctor_command(parser: ArgumentParser) -> CommandHandler:
    """Check the packages, the hardware, the caches and the model hub, and say how to fix each problem."""

    def print_findings(options: Namespace) -> int:
        from st.installation.diagnostics import run_checks

        has_error = False
        for topic, (severity, message) in run_checks():
            label = "FAULT" if severity == "error" else severity
            print(f"{label:5}  {topic:10}  {format_error(StError(message))}", flush=True)
            has_error |= severity == "error"
        return int(has_error)

    return print_findings


def define_completion_command(
    parser: ArgumentParser, create_parser: Callable[[], RootParser]
) -> CommandHandler:
    """Print the script with which a shell completes commands, options and languages."""
    parser.add_argument("shell", choices=("bash", "zsh", "fish", "tcsh"))

    def print_script(options: Namespace) -> int:
        from st.cli.completion import build_completion_script

        print(build_completion_script(create_parser(), options.shell))
        return 0

    return print_script
