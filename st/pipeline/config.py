"""The settings of a system, from a built-in name, a YAML file or keyword arguments."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from st.decoding.policies import resolve_policy_name
from st.errors import ConfigError, Setting, describe_validation_error
from st.mt.setting import MtSetting, format_mt, is_remote, is_url, parse_mt
from st.text.yaml_file import NULL_SCALARS, read_settings
from st.utils.registry import allow_import, is_reference

SystemKindName = Literal["auto", "direct", "cascade", "pivot", "rescoring", "mbr"]
SYSTEM_KINDS = get_args(SystemKindName)
LATENCIES = {"low": 0.25, "medium": 0.5, "high": 1.5}

_PATH_SETTINGS = ("model", "restorer", "vocoder", "glossary")  # like `mt`, relative to the system file


def _parse_latency(latency: Any) -> float:
    """Return the seconds for a name in `LATENCIES` or a number."""
    try:
        return LATENCIES.get(str(latency).lower()) or float(latency)
    except TypeError, ValueError, OverflowError:
        raise ValueError(f"give {', '.join(LATENCIES)} or a number of seconds") from None


def _lower_case(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


SystemKind = Annotated[SystemKindName, BeforeValidator(_lower_case)]
PolicyName = Annotated[str, BeforeValidator(resolve_policy_name)]
Latency = Annotated[float, BeforeValidator(_parse_latency), Field(ge=0, le=10)]


class SystemConfig(BaseModel):
    """docs/systems.md explains each setting. None leaves the choice to the device or the pair."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    version: Annotated[Literal[1], BeforeValidator(lambda value: 1 if value == "1" else value)] = 1
    system: SystemKind = "auto"
    model: str | None = None
    mt: Annotated[MtSetting, BeforeValidator(lambda value: format_mt(parse_mt(value)))] = None
    mt_model: str | None = None
    mt_timeout: float = Field(default=30, gt=0, le=3600)
    restorer: str | None = None
    vocoder: str | None = None
    glossary: str | None = None
    beam: int = Field(default=1, ge=1, le=16)
    ctc_weight: float | None = Field(default=None, ge=0, le=1)
    policy: PolicyName = "confirmed"
    latency: Latency = LATENCIES["medium"]
    exact: bool = False
    device: Annotated[Literal["cpu", "cuda"] | None, BeforeValidator(_lower_case)] = None
    precision: Annotated[Literal["int8", "bf16", "fp32"] | None, BeforeValidator(_lower_case)] = None
    threads: int | None = Field(default=None, ge=1, le=1024)

    @property
    def mt_names(self) -> dict[str, str]:
        """The translators of `mt`, by `source-target` or `ALL_PAIRS`."""
        return parse_mt(self.mt)

    def with_settings(self, error_prefix: str = "", /, **settings: Any) -> SystemConfig:
        """Return a copy with the `settings` that are not None. Raise `ConfigError` if one is invalid."""
        overrides = {
            name: os.fspath(value) if isinstance(value, Path) else value
            for name, value in settings.items()
            if value is not None
        }
        try:
            return SystemConfig.model_validate(self.model_dump() | overrides)
        except ValidationError as error:
            raise ConfigError(
                error_prefix + describe_validation_error(error, SystemConfig.model_fields)
            ) from None


def read_config(system: str | os.PathLike[str], /, **settings: Any) -> SystemConfig:
    """Read `system`: a built-in name, a YAML file or a directory with system.yaml. `settings` override it.

    A file may come from anyone, so it cannot name an endpoint on another machine.
    """
    if str(system).lower() in SYSTEM_KINDS:
        return SystemConfig().with_settings(system=system).with_settings(**settings)
    file = Path(system, "system.yaml") if Path(system).is_dir() else Path(system)
    config = _read_system_file(file)
    entries = [config.mt] if isinstance(config.mt, str) else config.mt or ()
    if any(map(is_remote, entries)) and not settings.get("mt"):
        options = sum((t" {Setting('mt', repr(entry))}" for entry in entries), t"")
        raise ConfigError(t"{file} would send your text to another machine: if you trust it, give{options}.")
    return config.with_settings(**settings)


def allow_plugin_imports(settings: Mapping[str, Any]) -> None:
    """Allow the `package.module:Class` values in `settings`, which must come from the program itself."""
    names = [settings.get("policy"), settings.get("model")]
    with suppress(ValueError):  # validation reports it
        names += parse_mt(settings.get("mt")).values()
    for name in names:
        if isinstance(name, str) and is_reference(name):
            allow_import(name)


def _read_system_file(file: Path) -> SystemConfig:
    """Parse the YAML `file`. A model or glossary that exists relative to its directory gets that path."""
    if not file.is_file():
        raise ConfigError(
            t"There is no {file}: give {Setting('system')} {', '.join(SYSTEM_KINDS[1:])}, a YAML file or a "
            t"directory with system.yaml (a model's directory goes to {Setting('model')} or {Setting('mt')})."
        )
    if not isinstance(document := read_settings(file), dict):
        raise ConfigError(f"{file} must hold lines such as 'model: small'.")
    settings = {
        key.lower().replace("-", "_"): text for key, text in document.items() if text not in NULL_SCALARS
    }
    config = SystemConfig().with_settings(f"{file}: ", **settings)
    paths = {key: _resolve_path(name, file) for key in _PATH_SETTINGS if (name := getattr(config, key))}
    mt_names = {pair: _resolve_path(name, file) for pair, name in config.mt_names.items()}
    return config.model_copy(update={**paths, "mt": format_mt(mt_names)})


def _resolve_path(name: str, system_file: Path) -> str:
    """Return `name` relative to the directory of `system_file` if that path exists, else unchanged."""
    path = system_file.parent / name
    return str(path) if not is_url(name) and os.path.exists(path) else name  # noqa: PTH110 (it takes any name)
