"""Allows the import of each `package.module:Class` that the user typed, and of none that a file supplies."""

import os
import re
from argparse import Namespace
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from st.utils.child_processes import set_child_environment
from st.utils.registry import ALLOWED_IMPORTS_VARIABLE, allow_import, is_reference

# The options that select an implementation. Others are excluded: their values may be secrets, such as
# --token, or the result of a shell glob over untrusted file names. `overrides` is KEY=VALUE of `st run`.
_PLUGIN_FIELDS = ("policy", "model", "mt", "judge", "metric", "metrics", "layout", "overrides")
# Set in a recipe's stages and their descendants, such as those of torchrun, whose arguments come from a file.
_RECIPE_STAGE_VARIABLE = "ST_RECIPE_STAGE"


@contextmanager
def allow_typed_plugins(options: Namespace) -> Iterator[None]:
    """Allow the references in `options` within the block, unless this process is a stage of a recipe."""
    inherited = os.environ.get(ALLOWED_IMPORTS_VARIABLE)
    if _RECIPE_STAGE_VARIABLE not in os.environ:
        for reference in _list_references(options):
            allow_import(reference)
    try:
        yield
    finally:
        if inherited is None:
            os.environ.pop(ALLOWED_IMPORTS_VARIABLE, None)
        else:
            os.environ[ALLOWED_IMPORTS_VARIABLE] = inherited


def mark_recipe_stages() -> AbstractContextManager[None]:
    """Keep the `st` commands that start within the block from allowing further references."""
    return set_child_environment(**{_RECIPE_STAGE_VARIABLE: "1"})


def _list_references(options: Namespace) -> Iterator[str]:
    """Yield the references in `options`, including those in lists and in pairs such as `de-fr=NAME`."""
    for field in _PLUGIN_FIELDS:
        value = getattr(options, field, None)
        for text in value if isinstance(value, list | tuple) else [value]:
            if isinstance(text, str) and "://" not in text:  # the query of a URL may hold a key
                yield from filter(is_reference, map(str.strip, re.split("[,=]", text)))
