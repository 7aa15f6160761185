"""SHA-256 digests of files and of JSON values."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_json(value: Any, default: Callable[[Any], Any] | None = None) -> str:
    """Return the digest of `value` as JSON with sorted keys. `default` is as for `json.dumps`."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=default).encode()).hexdigest()
