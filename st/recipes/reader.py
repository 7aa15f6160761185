"""Reads a recipe into command lines. docs/recipes.md describes the format."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from st.errors import ConfigError, StError, describe_unknown_name, describe_validation_error
from st.recipes.arguments import format_arguments
from st.recipes.interpolation import interpolate_references, merge_groups, resolve_settings
from st.recipes.overrides import Overrides
from st.recipes.permissions import check_stage_permissions
from st.text.yaml_file import read_settings
from st.utils.command_spec import CommandSpec

_REQUIRED_VALUE = "???"


class _Recipe(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: Literal["1"] = "1"
    settings: dict[str, Any] = {}
    stages: list[Annotated[dict[str, dict[str, Any]], Field(min_length=1, max_length=1)]]


def read_recipe(
    path: Path, assignments: Sequence[str], output_directory: Path, commands: Mapping[str, CommandSpec]
) -> list[list[str]]:
    """Return the arguments of `st` for each stage of the recipe at `path`.

    `assignments` are the user's KEY=VALUE overrides, and `commands` the available commands by name. Raises
    ConfigError if the recipe or an override is invalid, or if the recipe exceeds its permissions.
    """
    recipe, overrides = _load_recipe(path), Overrides(assignments)
    with prefix_recipe_errors(path, "settings"):
        builtin_settings = {"output": str(output_directory), "recipe": str(path.parent)}
        settings = resolve_settings(recipe.settings, overrides, builtin_settings)
    if missing_key := next((key for key, value in settings.items() if value == _REQUIRED_VALUE), None):
        raise ConfigError(f"{path} needs a value for {missing_key}: add {missing_key}=… after it.")
    stages = []
    for name, raw_options in (item for stage in recipe.stages for item in stage.items()):
        with prefix_recipe_errors(path, f"stage {name[:40]}"):
            if name not in commands or name == "run":
                raise ConfigError(describe_unknown_name("stage", name, commands))
            options = merge_groups(interpolate_references(raw_options, settings))
            user_options = _get_stage_overrides(name, options, overrides, output_directory)
            untrusted_options = {key: value for key, value in options.items() if key not in user_options}
            check_stage_permissions(name, untrusted_options, commands[name], output_directory)
            stages.append([name, *format_arguments(options | user_options, commands[name])])
    with prefix_recipe_errors(path, "overrides"):
        overrides.check_all_used()
    return stages


@contextmanager
def prefix_recipe_errors(recipe_path: Path, section: str) -> Iterator[None]:
    """Raise any StError of the block as a ConfigError that names `recipe_path` and its `section`."""
    try:
        yield
    except StError as error:
        raise ConfigError(t"{recipe_path}, {section}: {error}") from None


def _load_recipe(path: Path) -> _Recipe:
    document = read_settings(path)
    try:
        return _Recipe.model_validate(document if isinstance(document, dict) else {})
    except ValidationError as error:
        raise ConfigError(f"{path}: {describe_validation_error(error, _Recipe.model_fields)}") from None


def _get_stage_overrides(
    command_name: str, options: dict[str, Any], overrides: Overrides, output_directory: Path
) -> dict[str, Any]:
    """Return the overrides for `command_name`, then those for the name of the stage's own output."""
    user_options = overrides.get_options(command_name)
    stage_output = Path(str((options | user_options).get("output", output_directory)))
    if stage_output != output_directory and stage_output.name:
        user_options |= overrides.get_options(stage_output.name)
    return user_options
