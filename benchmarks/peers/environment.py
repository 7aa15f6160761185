"""Installs the peers in .peers, and converts models for them, each on first use."""

import logging
import re
import subprocess
import sys
from pathlib import Path

from benchmarks.machine import REPOSITORY_ROOT

PEERS_DIRECTORY = REPOSITORY_ROOT / ".peers"
REQUIREMENTS = Path(__file__).with_name("requirements.txt")
BARE_REQUIREMENTS = Path(__file__).with_name("bare-requirements.txt")

log = logging.getLogger(__name__)


def ensure_program(name: str) -> str:
    """Return the path of the peers' program `name`. Install the peers first if their requirements changed."""
    installed_path, requirements = PEERS_DIRECTORY / REQUIREMENTS.name, _read_requirements()
    if not installed_path.exists() or installed_path.read_text() != requirements:
        log.info("Installing the peers in %s", PEERS_DIRECTORY)
        _run_setup_command(sys.executable, "-m", "venv", PEERS_DIRECTORY.resolve())
        _run_setup_command(
            PEERS_DIRECTORY / "bin/python", "-m", "pip", "install", "--requirement", REQUIREMENTS
        )
        _run_setup_command(
            PEERS_DIRECTORY / "bin/python",
            "-m",
            "pip",
            "install",
            "--no-deps",
            "--requirement",
            BARE_REQUIREMENTS,
        )
        installed_path.write_text(requirements)
    return str(PEERS_DIRECTORY / "bin" / name)


def describe_pinned_versions(*packages: str) -> str:
    """Return each of `packages` with the version that the requirements files pin."""
    versions = dict(re.findall(r"^(\S+)==(\S+)", _read_requirements(), re.MULTILINE))
    return ", ".join(f"{name} {versions[name]}" for name in packages)


def ensure_converted_model(hub_name: str) -> str:
    """Return the directory of `hub_name` in CTranslate2's int8 format. Convert it on first use."""
    directory = PEERS_DIRECTORY / "models" / hub_name
    if not directory.exists():
        log.info("Converting %s for the peers", hub_name)
        temporary_directory = directory.with_name(f"{directory.name}.unfinished")
        flags = ["--quantization", "int8", "--force", "--copy_files", "tokenizer.json"]
        if "whisper" in hub_name:  # faster-whisper reads the number of mel bins from it
            flags.append("preprocessor_config.json")
        _run_setup_command(
            ensure_program("ct2-transformers-converter"),
            "--model",
            hub_name,
            "--output_dir",
            temporary_directory,
            *flags,
        )
        temporary_directory.rename(directory)
    return str(directory)


def _read_requirements() -> str:
    return REQUIREMENTS.read_text() + BARE_REQUIREMENTS.read_text()


def _run_setup_command(*command: str | Path) -> None:
    if subprocess.run(command, stdout=sys.stderr).returncode:
        sys.exit(f"Could not set up the peers: `{' '.join(map(str, command))}` failed.")
