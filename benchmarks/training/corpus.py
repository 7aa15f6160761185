"""Prepares the Mboshi corpus for the training benchmarks."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.machine import get_script_path


@contextmanager
def prepare_temporary_corpus(corpus: Path) -> Iterator[Path]:
    """Yield a temporary directory with the manifests and features that `st prepare` writes for `corpus`."""
    with TemporaryDirectory() as directory:
        command = [
            get_script_path("st"),
            "prepare",
            corpus,
            "--output",
            directory,
            "--features",
            "--hold-out=valid=5%",
        ]
        subprocess.run(command, check=True, capture_output=True)
        yield Path(directory)
