"""Checks of the installation. Each imports what it tests, so that a broken package fails only its own."""

import platform
import shutil
import sys
import tempfile
from collections.abc import Iterator
from importlib import import_module
from importlib.metadata import PackageNotFoundError, requires, version
from pathlib import Path
from typing import Literal

from st.errors import StError
from st.utils.extras import DISTRIBUTION, EXTRAS, format_install_command, has_extra

# A note concerns a feature that only some users need. An error means that the installation is broken.
Severity = Literal["ok", "note", "error"]
Finding = tuple[Severity, str]  # with its message

_COMPILED_MODULES = (
    "av",
    "numba",
    "onnx",
    "onnxruntime",
    "sentencepiece",
    "soundfile",
    "tokenizers",
    "torch",
)
_DEFAULT_MODEL_GB = 1.5  # with its int8 copy
_HUB_TIMEOUT_S = 5


def run_checks() -> Iterator[tuple[str, Finding]]:
    """Yield each finding with its topic, as soon as it is known."""
    checks = {
        "st": _check_installation,
        "packages": _check_packages,
        "hardware": _check_hardware,
        "caches": _check_caches,
        "models": _check_models,
        "hub": check_hub,
        "microphone": _check_microphone,
        "extras": _check_extras,
    }
    for topic, check in checks.items():
        try:
            yield from ((topic, finding) for finding in check())
        except Exception as error:  # a broken installation can raise anything
            yield topic, ("error", f"It could not be checked ({_summarize_exception(error)}).")


def _summarize_exception(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:160]}"


def _check_installation() -> Iterator[Finding]:
    python = f"Python {platform.python_version()} at {sys.executable}"
    yield "ok", f"{version(DISTRIBUTION)}, on {python}, {platform.system()} {platform.machine()}"


def _check_packages() -> Iterator[Finding]:
    messages = [*_list_unmet_requirements(), *filter(None, map(_find_import_error, _COMPILED_MODULES))]
    yield from (("error", message) for message in messages)
    if not messages:
        yield "ok", ", ".join(f"{name} {version(name)}" for name in ("torch", "onnxruntime", "numba", "av"))


def _list_unmet_requirements() -> Iterator[str]:
    """Yield a message for each required package that is missing or has an unsupported version."""
    from packaging.requirements import Requirement

    for requirement in map(Requirement, requires(DISTRIBUTION) or []):
        if requirement.marker and not requirement.marker.evaluate():
            continue
        try:
            if not requirement.specifier.contains(
                installed_version := version(requirement.name), prereleases=True
            ):
                yield f"{requirement.name} is at {installed_version}: run `pip install '{requirement}'`."
        except PackageNotFoundError:
            yield f"{requirement.name} is missing: run `pip install '{requirement}'`."


def _find_import_error(module: str, advice: str = "install it again") -> str | None:
    """Import `module`, and return a message that ends in `advice` if that fails."""
    try:
        import_module(module)
    except Exception as error:
        return f"{module} does not load ({_summarize_exception(error)}): {advice}."
    return None


def _check_hardware() -> Iterator[Finding]:
    import psutil
    import torch

    from st.engine.hardware import Hardware, has_nvidia_driver

    hardware, memory_gb = Hardware.select(), psutil.virtual_memory().total / 1e9
    device = torch.cuda.get_device_name() if hardware.device == "cuda" else "the CPU"
    yield (
        "ok",
        f"{hardware.threads} cores and {memory_gb:.0f} GB; models run in {hardware.precision} on {device}",
    )
    if has_nvidia_driver() and hardware.device == "cpu":
        advice = "check `nvidia-smi`" if torch.version.cuda else "install its CUDA build"
        yield "note", f"NVIDIA's driver is installed, but PyTorch finds no GPU: {advice}."


def _check_caches() -> Iterator[Finding]:
    from st.models.hub import get_hub_cache_directory
    from st.utils.cache_directory import get_cache_directory

    for variable, directory in (
        ("HF_HUB_CACHE", get_hub_cache_directory()),
        ("ST_CACHE", get_cache_directory()),
    ):
        yield _check_cache_directory(directory, variable)


def _check_cache_directory(directory: Path, variable: str) -> Finding:
    """Check that `directory`, which the environment `variable` selects, is writable and has free space."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        return (
            "error",
            f"Cannot add a model to {directory} ({error.strerror}): set {variable} to another directory.",
        )
    free_gb = shutil.disk_usage(directory).free / 1e9
    if free_gb < _DEFAULT_MODEL_GB:
        return (
            "note",
            f"{directory} has only {free_gb:.1f} GB free: "
            f"delete some files, or set {variable} to another directory.",
        )
    return "ok", f"{directory} has {free_gb:.0f} GB free"


def _check_models() -> Iterator[Finding]:
    """Verify the checksums of the downloaded models."""
    from st.installation.inventory import list_downloaded_models, list_models_with_damaged_config
    from st.models.hub import is_intact

    models, intact_count = list(list_downloaded_models()), 0
    for name in set(list_models_with_damaged_config()) - {model.name for model in models}:
        yield "error", f"{name} has a damaged config.json: its next use fetches that again."
    for model in models:
        if damaged_names := [file.name for file in model.files if not is_intact(file, force_rehash=True)]:
            yield (
                "error",
                f"{model.name} has a damaged {', '.join(damaged_names)}: its next use fetches that again.",
            )
        else:
            intact_count += 1
    yield "ok", f"{intact_count} intact" if models else "none fetched yet"


def check_hub() -> Iterator[Finding]:
    from huggingface_hub import constants, get_hf_file_metadata, hf_hub_url

    from st.asr.defaults import DEFAULT_WHISPERS
    from st.models.checkpoint import resolve_hub_name
    from st.models.download_errors import explain_download_error, redact_credentials

    endpoint = redact_credentials(constants.ENDPOINT)
    if constants.HF_HUB_OFFLINE:
        yield "note", "HF_HUB_OFFLINE is set, so only fetched and local models work."
        return
    try:
        url = hf_hub_url(resolve_hub_name(DEFAULT_WHISPERS["cpu"]), "config.json")
        get_hf_file_metadata(url, timeout=_HUB_TIMEOUT_S)
    except Exception as error:  # the client raises its own exceptions and those of its HTTP library
        reason = explain_download_error(error).reason
        yield (
            "note",
            f"{endpoint} does not answer ({reason}), so only fetched and local models work.",
        )
    else:
        yield "ok", f"{endpoint} answers"


def _check_microphone() -> Iterator[Finding]:
    from st.audio.devices import list_microphones

    try:
        names = list_microphones().values()
    except StError as error:
        yield "note", error.message
    else:
        yield (
            ("ok", ", ".join(names)) if names else ("note", "There is none, and only live capture needs one.")
        )


def _check_extras() -> Iterator[Finding]:
    if installed := list(filter(has_extra, EXTRAS)):
        yield "ok", ", ".join(installed)
    for name, extra in EXTRAS.items():
        if name not in installed:
            yield "note", f"{extra.purpose} needs `{format_install_command(name)}`."
    advice = "install it and torch together, from one index"
    if "train" in installed and (message := _find_import_error("torchaudio", advice)):
        yield "error", message
