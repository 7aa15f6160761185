"""`st run`: runs the stages of a recipe, each of which is one of the other commands."""

import logging
import shlex
from argparse import ArgumentError, ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from pathlib import Path

from st.cli.options import CommandHandler
from st.cli.parser import CommandParser, RootParser
from st.cli.plugins import mark_recipe_stages
from st.errors import ConfigError

log = logging.getLogger(__name__)


def define_run_command(
    parser: ArgumentParser, create_parser: Callable[..., RootParser], run_command: Callable[[list[str]], int]
) -> CommandHandler:
    """Run a recipe, from a corpus to a report."""
    parser.add_argument("recipe", type=Path, metavar="RECIPE.yaml")
    parser.add_argument(
        "overrides", nargs="*", metavar="KEY=VALUE", help="or NAME.KEY=VALUE for one stage's option"
    )
    parser.add_argument(
        "--output", type=Path, metavar="DIR", help="default: exp/ and the name of the recipe's directory"
    )

    def run_stages(options: Namespace) -> int:
        from st.utils.workers import run_in_subprocess

        output_directory = options.output or Path("exp", options.recipe.absolute().parent.name)
        root_parser = create_parser(exit_on_error=False)
        stages = parse_stages(options.recipe, options.overrides, output_directory, root_parser)
        with mark_recipe_stages():
            for arguments, _ in stages:
                log.info("$ st %s", shlex.join(arguments))
                # Only the exit of a process returns the memory of torch and the allocator to the system.
                if status := run_in_subprocess(run_command, arguments):
                    return status
        return 0

    return run_stages


def parse_stages(
    recipe: Path, overrides: Sequence[str], output_directory: Path, parser: RootParser
) -> list[tuple[list[str], Namespace]]:
    """Return the arguments and the parsed options of each stage. `parser` must not exit on errors.

    All stages are validated here, so that an error in the last is reported before the first has run.
    """
    from st.recipes.reader import prefix_recipe_errors, read_recipe

    stages = []
    for arguments in read_recipe(recipe, overrides, output_directory, parser.specs):
        command_name, *command_arguments = arguments
        with prefix_recipe_errors(recipe, f"stage {command_name}"):
            stages.append((arguments, _parse_stage(parser.commands[command_name], command_arguments)))
    return stages


def _parse_stage(parser: CommandParser, arguments: list[str]) -> Namespace:
    """Parse `arguments`, and call the `check` that the command may have set to validate its config."""
    try:
        options = parser.parse_args(arguments)
    except ArgumentError as error:
        raise ConfigError(f"{error}.") from None
    if check_options := getattr(options, "check", None):
        check_options(options)
    return options
