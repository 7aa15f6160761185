"""Access control: by token, and for browsers by the Origin and Host headers."""

import ipaddress
import os
import re
import secrets
import socket
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from filelock import FileLock
from platformdirs import user_state_path
from starlette.requests import HTTPConnection

from st.errors import ConfigError, Setting, StError

TOKEN_VARIABLE = "ST_TOKEN"

_TOKEN_PATTERN = re.compile(r"[\w.~+/=-]{1,256}", re.ASCII)
LOCAL_ORIGIN = re.compile(r"file://|https?://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?")


class AccessPolicy:
    """Requires `token`, if any. Pages from `origins` may connect. `names` are the server's aliases."""

    def __init__(
        self, token: str | None = None, origins: Iterable[str] = (), names: Iterable[str] = ()
    ) -> None:
        if token is not None and not _TOKEN_PATTERN.fullmatch(token):
            raise ConfigError("A token is up to 256 ASCII letters, digits and . _ ~ + / = -: give another.")
        self.token = token
        self.origins = {origin.lower().rstrip("/") for origin in origins}
        hostname = socket.gethostname()
        own_names = ("localhost", hostname, f"{hostname.partition('.')[0]}.local", *names, *self.origins)
        self._hostnames = {parse_hostname(name) for name in own_names}

    def check_browser(self, request: HTTPConnection) -> None:
        """Raise `StError` unless the Host and Origin headers of `request` are allowed.

        Any web page can send requests here, or resolve its own hostname to this machine (DNS rebinding).
        """
        host = request.headers.get("host", "localhost").lower()
        name = parse_hostname(host)
        if not (
            name in self._hostnames
            or _parse_ip_address(name)
            or (self.token and self._matches_token(get_bearer_token(request)))
        ):
            raise StError(
                t"This server does not know the name {name[:100]}: give that address in {Setting('url')}.",
                "forbidden_host",
            )
        origin = request.headers.get("origin", "file://").lower()
        is_same_origin = origin.partition("://")[2] == host
        if not (is_same_origin or LOCAL_ORIGIN.fullmatch(origin) or self.origins & {origin, "*"}):
            raise StError(
                t"Pages from {origin[:100]} may not use this server: name them in {Setting('allow_origin')}.",
                "forbidden_origin",
            )

    def check_token(self, candidate: str | None) -> None:
        """Raise `StError` if the server has a token and `candidate` is not it."""
        if self.token and not self._matches_token(candidate):
            reason = "That is not this server's token" if candidate else "This server needs its token"
            raise StError(f"{reason}: ask its operator.", "unauthorised")

    def _matches_token(self, candidate: str | None) -> bool:
        return secrets.compare_digest((candidate or "").encode(errors="replace"), (self.token or "").encode())


def get_bearer_token(request: HTTPConnection) -> str | None:
    """Return the token of `request`. A websocket may have it in its URL, as browsers cannot set headers."""
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return secret.strip()
    return request.query_params.get("token") if request.scope["type"] == "websocket" else None


def is_operator(request: HTTPConnection) -> bool:
    """Return whether `request` comes from the server's own machine, and not through a proxy."""
    peer = request.client.host if request.client else ""
    is_forwarded = any(name in request.headers for name in ("forwarded", "x-forwarded-for", "x-real-ip"))
    return (
        is_loopback(peer)
        and is_loopback(parse_hostname(request.headers.get("host", "")))
        and not is_forwarded
    )


def is_loopback(host: str) -> bool:
    address = _parse_ip_address(host.removeprefix("::ffff:"))
    return address.is_loopback if address else host == "localhost"


def parse_hostname(address: str) -> str:
    """Return the hostname of a URL or of `host[:port]`, or "" if `address` is invalid."""
    try:
        return urlsplit(address if "://" in address else f"//{address}").hostname or ""
    except ValueError:
        return ""


def get_state_path(name: str) -> Path:
    """Return the path of the file `name` in this user's state directory."""
    return user_state_path("st") / name


def write_secret(path: Path, content: bytes) -> None:
    """Write `content` to `path`, readable by this user only."""
    with _prepare_state_directory(path):
        path.touch(0o600)
        path.write_bytes(content)


def resolve_token(configured_token: str | None) -> str | None:
    """Return `configured_token`, or else the one in the environment, if any."""
    return configured_token or os.environ.get(TOKEN_VARIABLE) or None


def read_stored_token() -> str | None:
    path = get_state_path("token")
    return (path.read_text().strip() or None) if path.is_file() else None


def get_or_create_token() -> str:
    """Return the stored token, after creating it if there is none.

    So clients survive a restart, and replicas that start together share one token.
    """
    if token := read_stored_token():
        return token
    path = get_state_path("token")
    with _prepare_state_directory(path), FileLock(f"{path}.lock", mode=0o600):
        if not (token := read_stored_token()):
            write_secret(path, (token := secrets.token_urlsafe(24)).encode())
    return token


@contextmanager
def _prepare_state_directory(path: Path) -> Iterator[None]:
    """Create the directory of `path`, and convert any `OSError` in the block to `ConfigError`."""
    try:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise ConfigError(
            f"Cannot write {path} ({error.strerror}): set XDG_STATE_HOME to a directory."
        ) from error


def _parse_ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
