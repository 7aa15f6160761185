"""Writes safetensors files atomically."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import Tensor

from st.utils.atomic_write import commit_on_success


def save_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    """Write `tensors` to `path` atomically, and flush them to disk.

    Raises `OSError` if the write fails, which safetensors itself reports as a `SafetensorError`.
    """
    temporary_path = path.with_name("partial")
    try:
        with commit_on_success(temporary_path, path):
            contiguous = {name: tensor.detach().contiguous() for name, tensor in tensors.items()}
            save_file(contiguous, temporary_path, metadata)
            with temporary_path.open("rb+") as file:
                os.fsync(file.fileno())
    except SafetensorError as error:
        if match := re.search(r"os error (\d+)", str(error)):
            raise OSError(int(match[1]), os.strerror(int(match[1]))) from error
        raise
