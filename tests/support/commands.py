"""Runs `st` as users do."""

import io
import logging
import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from st.cli.main import main

ST = str(Path(sys.executable).with_name("st"))


def run_st(*arguments, cwd=None, **environment):
    """Run the installed command in a subprocess, with the additional `environment` variables."""
    command = [ST, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, cwd=cwd, env=os.environ | environment, timeout=600
    )


def call_st(*arguments):
    """Call the command in this process, which is faster than `run_st` and returns the same."""
    stdout, stderr = io.TextIOWrapper(io.BytesIO(), write_through=True), io.StringIO()
    with redirect_stdout(stdout), redirect_stderr(stderr):
        try:
            status = main(list(map(str, arguments)))
        finally:
            for package in ("st", "streaming", "data_prep"):
                logging.getLogger(package).handlers.clear()
    return subprocess.CompletedProcess(
        arguments, status, stdout.buffer.getvalue().decode(), stderr.getvalue()
    )


def assert_cli_error(result, advice):
    """Assert that the command failed with a one-line error that contains `advice`."""
    assert result.returncode == 1
    assert result.stderr.startswith("st: ")
    assert result.stderr.count("\n") == 1
    assert advice in result.stderr
