"""Parses the overrides of a recipe: KEY=VALUE for a setting, and NAME.KEY=VALUE for an option."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from st.errors import ConfigError, describe_unknown_name

_SETTINGS_SCOPE = ""


class Overrides:
    """The overrides by scope, which is the NAME of a group, a command or a stage's output directory."""

    def __init__(self, assignments: Sequence[str]) -> None:
        self._values_by_scope: dict[str, dict[str, list[str]]] = {}
        self._known_scopes: dict[str, None] = {}  # an ordered set of those that were looked up
        for assignment in assignments:
            qualified_key, separator, value = assignment.partition("=")
            if not separator:
                raise ConfigError(f"Give settings as KEY=VALUE, not {assignment!r}.")
            scope, _, key = qualified_key.rpartition(".")
            values = self._values_by_scope.setdefault(scope, {}).setdefault(key.replace("-", "_"), [])
            values.append(str(Path(value).expanduser()) if value.startswith("~/") else value)

    def apply_to_settings(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Return `settings` with the KEY=VALUE overrides. Raises ConfigError if KEY is no plain setting."""
        overrides = self.get_options(_SETTINGS_SCOPE)
        for key in overrides:
            if key not in settings:
                raise ConfigError(describe_unknown_name("setting", key, settings))
            if isinstance(settings[key], dict):
                raise ConfigError(f"{key} is a group of options: give one of them, as in {key}.KEY=VALUE.")
        return settings | overrides

    def get_options(self, scope: str) -> dict[str, Any]:
        """Return the overrides in `scope`. The value of a repeated key is a list."""
        self._known_scopes[scope] = None
        values_by_key = self._values_by_scope.get(scope, {})
        return {key: values if len(values) > 1 else values[0] for key, values in values_by_key.items()}

    def pop_options(self, group: str) -> dict[str, Any]:
        """Return and remove the overrides of `group`, so that no stage of the same name receives them."""
        options = self.get_options(group)
        self._values_by_scope.pop(group, None)
        return options

    def check_all_used(self) -> None:
        """Raise ConfigError if an override has a scope that was never looked up."""
        for scope in self._values_by_scope:
            if scope not in self._known_scopes:
                known_scopes = list(filter(None, self._known_scopes))
                raise ConfigError(describe_unknown_name("group, command or stage", scope, known_scopes))
