"""Describes the hardware and the Python environment that the benchmarks run on."""

import os
import platform
import sys
from importlib.metadata import distributions
from pathlib import Path

from st.utils.workers import count_usable_cores

REPOSITORY_ROOT = Path(__file__).resolve().parents[1]
CORE_COUNT = count_usable_cores()


def get_script_path(name: str) -> str:
    """Return the path of the console script `name` in this Python environment."""
    return str(Path(sys.executable).with_name(name))


def describe_hardware() -> str:
    # Imported here because the peers import this module, and their environment lacks st's dependencies.
    from st.evaluation.runners.provenance import get_processor_name

    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return f"{get_processor_name()}, {CORE_COUNT} cores, {memory_gib:.0f} GiB, {platform.system()}"


def describe_versions(*packages: str) -> str:
    """Return the versions of Python and of those `packages` that are installed, as one line."""
    versions = {name: distribution.version for name in packages for distribution in distributions(name=name)}
    return ", ".join(map(" ".join, ({"Python": platform.python_version()} | versions).items()))
