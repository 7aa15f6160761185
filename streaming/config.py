"""The typed configurations of `st serve` and `st live`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from st.errors import ConfigError, Setting
from streaming.server.auth import parse_hostname

_SITE_URL = re.compile(r"https?://[^/?#@\s]+/?")


@dataclass(frozen=True, kw_only=True)
class ServerConfig:
    """docs/server.md explains each setting. Raises `ConfigError` for an invalid combination."""

    host: str = "127.0.0.1"
    port: int = 8000  # 0 selects a free port
    data_directory: Path | None = None  # None keeps rooms in memory only
    max_streams: int | None = None  # None measures the machine's capacity
    token: str | None = None
    tls: bool = False  # with a self-signed certificate
    tls_cert: Path | None = None
    tls_key: Path | None = None
    url: str | None = None  # at which others reach the server, as through a proxy
    allowed_origins: tuple[str, ...] = ()
    languages: tuple[str, ...] = ()  # empty offers all
    voices: tuple[str, ...] = ()
    system: str = "auto"  # a built-in name, a YAML file or a directory
    system_settings: Mapping[str, Any] = field(default_factory=dict)  # override those of `system`

    def __post_init__(self) -> None:
        if self.max_streams is not None and self.max_streams < 1:
            raise ConfigError(t"{Setting('max_streams')} cannot be {self.max_streams}: give 1 or more.")
        if self.tls_key and not self.tls_cert:
            raise ConfigError(t"{Setting('tls_key')} needs its certificate: add {Setting('tls_cert')}.")
        if self.url and not (parse_hostname(self.url) and _SITE_URL.fullmatch(self.url)):
            raise ConfigError(
                t"{Setting('url')} is a site with no path: give one such as https://captions.example.org."
            )


@dataclass(frozen=True, kw_only=True)
class LiveConfig:
    """What to caption, and on which server."""

    targets: tuple[str, ...]
    source: str | None = None
    file: Path | None = None  # None records the microphone
    microphone: str | None = None  # its index, or part of its name
    speak: str | None = None  # a WAV file for the first target's speech, or "" for the loudspeaker
    url: str | None = None  # None tries this machine's server, and otherwise starts a private one
    token: str | None = None
    force_private_server: bool = False
    voices: tuple[str, ...] = ()
    system: str | None = None  # None leaves the choice to the server
    system_settings: Mapping[str, Any] = field(default_factory=dict)
