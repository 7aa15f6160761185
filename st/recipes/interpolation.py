"""Resolves a recipe's `${NAME}` references and merges its groups of options."""

import re
from collections.abc import Mapping
from typing import Any

from st.errors import ConfigError, describe_unknown_name
from st.recipes.overrides import Overrides
from st.text.yaml_file import NULL_SCALARS

MERGE_KEY = "<<"

_REFERENCE = re.compile(r"\$\{([^{}]*)\}")


def resolve_settings(
    recipe_settings: Mapping[str, Any], overrides: Overrides, builtin_settings: dict[str, str]
) -> dict[str, Any]:
    """Return `recipe_settings`, interpolated and with `overrides`, together with `builtin_settings`.

    A plain setting may refer to `builtin_settings`, and a group to the plain settings too.
    """
    groups = {name: value for name, value in recipe_settings.items() if isinstance(value, dict)}
    plain_settings = {
        name: interpolate_references(value, builtin_settings)
        for name, value in recipe_settings.items()
        if name not in groups
    }
    settings = overrides.apply_to_settings(plain_settings | groups) | builtin_settings
    return settings | {
        name: _normalize_keys(interpolate_references(group, settings)) | overrides.pop_options(name)
        for name, group in groups.items()
    }


def interpolate_references(value: Any, settings: Mapping[str, Any]) -> Any:
    """Replace the references throughout `value`. One that is a whole string may become a list or a group."""

    def get_setting(reference: re.Match[str]) -> Any:
        if reference[1] not in settings:
            raise ConfigError(describe_unknown_name("setting", reference[1], settings))
        return settings[reference[1]]

    def get_text_setting(reference: re.Match[str]) -> str:
        if not isinstance(text := get_setting(reference), str) or text in NULL_SCALARS:
            raise ConfigError(f"{reference[1]} needs one value, as it is part of {value}.")
        return text

    if isinstance(value, list):
        return [interpolate_references(item, settings) for item in value]
    if isinstance(value, dict):
        return {key: interpolate_references(item, settings) for key, item in value.items()}
    if reference := _REFERENCE.fullmatch(value):
        return get_setting(reference)
    return _REFERENCE.sub(get_text_setting, value)


def merge_groups(options: Mapping[str, Any]) -> dict[str, Any]:
    """Merge the groups under `MERGE_KEY` into a stage's `options`. The last value of a key wins."""
    groups = options.get(MERGE_KEY, [])
    merged: dict[str, Any] = {}
    for group in [*(groups if isinstance(groups, list) else [groups]), options]:
        if not isinstance(group, dict):
            raise ConfigError(f"{MERGE_KEY} takes settings that are groups of options, not {group!r}.")
        merged |= {key: value for key, value in _normalize_keys(group).items() if key != MERGE_KEY}
    return merged


def _normalize_keys(options: Mapping[str, Any]) -> dict[str, Any]:
    """Replace hyphens in the keys with underscores. Raises ConfigError if two keys then coincide."""
    normalized = {}
    for key, value in options.items():
        if (name := key.replace("-", "_")) in normalized:
            raise ConfigError(f"{name} is given twice, with hyphens and with underscores: remove one.")
        normalized[name] = value
    return normalized
