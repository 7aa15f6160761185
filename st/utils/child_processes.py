"""The environment of the Python processes that a command starts."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

SAFE_PATH_VARIABLE = "PYTHONSAFEPATH"


@contextmanager
def set_child_environment(**defaults: str) -> Iterator[None]:
    """Set the environment variables `defaults` within the block, unless they are set already.

    PYTHONSAFEPATH is set too, so that child processes import nothing from the working directory, which may
    be an untrusted corpus or recipe.
    """
    added_variables = {
        name: value
        for name, value in ({SAFE_PATH_VARIABLE: "1"} | defaults).items()
        if name not in os.environ
    }
    os.environ.update(added_variables)
    try:
        yield
    finally:
        for name in added_variables:
            del os.environ[name]
