"""Locates the directory of the files that st derives and can regenerate, such as int8 exports."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def get_cache_directory() -> Path:
    return Path(os.environ.get("ST_CACHE") or user_cache_path("st"))
