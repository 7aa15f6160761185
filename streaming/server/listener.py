"""The server's listening socket, and the URLs at which it is reachable."""

import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from st.errors import ConfigError, Setting

_WILDCARD_HOSTS = ("0.0.0.0", "::")
_TCP_USER_TIMEOUT_MS = 120_000  # a peer that acknowledges nothing for this long is disconnected


def bind_socket(host: str, port: int) -> socket.socket:
    """Return a socket that is bound but not yet listening, or raise `ConfigError`.

    Call this before loading models, so that a port in use is reported at once.
    """
    with _convert_socket_errors(host, port):
        family, socket_type, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.socket(family, socket_type, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if sys.platform == "linux":  # accepted sockets inherit this option
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _TCP_USER_TIMEOUT_MS)
        listener.bind((address[0], port, *address[2:]))
    return listener


def start_listening(listener: socket.socket) -> None:
    """Accept connections. Raises `ConfigError` if another server has begun to listen on the port."""
    with _convert_socket_errors(*listener.getsockname()[:2]):
        listener.listen()


def get_local_url(listener: socket.socket, scheme: str) -> str:
    """Return the base URL of `listener` for clients on this machine."""
    host, port = listener.getsockname()[:2]
    return _format_url(scheme, "localhost" if host in _WILDCARD_HOSTS else host, port)


def get_network_url(listener: socket.socket, scheme: str) -> str:
    """Return the base URL of `listener` for other machines, provided that they can reach it."""
    host, port = listener.getsockname()[:2]
    return _format_url(scheme, _find_default_route_address() if host in _WILDCARD_HOSTS else host, port)


def _format_url(scheme: str, host: str, port: int) -> str:
    return f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}"


def _find_default_route_address() -> str:
    """Return this machine's address on the default route. Connecting a UDP socket sends nothing."""
    with suppress(OSError), socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect(("192.0.2.1", 9))  # reserved for documentation
        return probe.getsockname()[0]
    return socket.gethostname()


@contextmanager
def _convert_socket_errors(host: str, port: int) -> Iterator[None]:
    try:
        yield
    except (OSError, OverflowError) as error:
        reason = getattr(error, "strerror", None) or error
        raise ConfigError(
            t"Cannot listen on {host}:{port} ({reason}): give another {Setting('port')} or {Setting('host')}."
        ) from error
