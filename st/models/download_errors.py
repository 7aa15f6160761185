"""Explains a failed download: its root cause, and advice that fits that cause."""

import json
import re
import socket
import ssl
from collections.abc import Iterator
from typing import NamedTuple

_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@|(?<=\?)\S+|\bhf_\w{16,}")
_MAX_MESSAGE_LENGTH = 160


class DownloadFailure(NamedTuple):
    """Both fields are sentence fragments that hold no credentials."""

    reason: str
    advice: str


def explain_download_error(error: BaseException) -> DownloadFailure:
    """Classify `error` by its chain of causes, because the hub client wraps most errors in generic ones."""
    import httpx2
    from huggingface_hub import errors

    chain = list(_walk_causes(error))

    def find_cause[E: BaseException](*error_types: type[E]) -> E | None:
        return next((cause for cause in chain if isinstance(cause, error_types)), None)

    if find_cause(errors.OfflineModeIsEnabled):
        return DownloadFailure("HF_HUB_OFFLINE is set", "unset it for the first download")
    if find_cause(errors.HFValidationError):
        return DownloadFailure("the name is not a valid repository id", "check the name or the path")
    if http_error := find_cause(errors.HfHubHTTPError):
        return _explain_http_status(http_error, http_error.response.status_code)
    if find_cause(httpx2.ProxyError):
        return DownloadFailure("the proxy refused the request", "check HTTPS_PROXY and its credentials")
    if find_cause(httpx2.LocalProtocolError, UnicodeEncodeError):  # their messages quote the token
        return DownloadFailure("a request header has an invalid character", "check HF_TOKEN")
    if find_cause(httpx2.UnsupportedProtocol, httpx2.InvalidURL):
        return DownloadFailure("a URL is invalid", "check HF_ENDPOINT and HTTPS_PROXY")
    if find_cause(errors.FileMetadataError, json.JSONDecodeError):
        return DownloadFailure(
            "the response is not from a model hub", "check HF_ENDPOINT and the network's login"
        )
    if certificate_error := find_cause(ssl.SSLCertVerificationError):
        return DownloadFailure(
            f"TLS certificate verification failed: {certificate_error.verify_message}",
            "check the system clock, set SSL_CERT_FILE to your network's CA certificates",
        )
    if find_cause(httpx2.TimeoutException, TimeoutError):
        return DownloadFailure(
            "the request timed out",
            "check the connection, raise HF_HUB_ETAG_TIMEOUT and HF_HUB_DOWNLOAD_TIMEOUT",
        )
    if find_cause(socket.gaierror):
        return _explain_connection("the DNS lookup failed")
    if find_cause(ConnectionRefusedError):
        return _explain_connection("the connection was refused")
    if find_cause(httpx2.ConnectError) and find_cause(ssl.SSLError):
        return _explain_connection("the TLS handshake failed")
    if find_cause(httpx2.ConnectError):
        return _explain_connection(f"the connection failed: {_quote_message(chain[-1])}")
    if find_cause(httpx2.TransportError):
        return DownloadFailure("the connection was lost", "try again")
    return DownloadFailure(f"{type(chain[-1]).__name__}: {_quote_message(chain[-1])}", "try again")


def redact_credentials(text: str) -> str:
    """Remove hub tokens, and the user information and query of each URL."""
    return _CREDENTIALS.sub("", text)


def _walk_causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield `error` and its causes, outermost first. Include suppressed contexts, as httpx2 uses those."""
    seen_ids = set()
    while error is not None and id(error) not in seen_ids:
        seen_ids.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def _explain_http_status(error: Exception, status: int) -> DownloadFailure:
    from huggingface_hub import errors

    if isinstance(error, errors.GatedRepoError):
        return DownloadFailure("the repository is gated", "accept its terms on the hub and set HF_TOKEN")
    if isinstance(error, errors.DisabledRepoError):
        return DownloadFailure("the repository is disabled", "see its page on the hub")
    if isinstance(error, errors.RevisionNotFoundError):
        return DownloadFailure("the cached revision no longer exists", "delete the model from HF_HUB_CACHE")
    if isinstance(error, errors.RepositoryNotFoundError):
        return DownloadFailure(
            "there is no such repository, or it is private", "check the name, set HF_TOKEN if it is private"
        )
    match status:
        case 401:
            return DownloadFailure("the token was rejected", "correct or unset HF_TOKEN")
        case 403:
            return DownloadFailure("access is forbidden, HTTP 403", "check the name, HF_TOKEN and any proxy")
        case 404:
            return DownloadFailure("there is no such file or repository", "check the name")
        case 407:
            return DownloadFailure("the proxy requires authentication", "put its credentials in HTTPS_PROXY")
        case 429:
            return DownloadFailure("the rate limit was exceeded", "try again later, set HF_TOKEN to raise it")
    return DownloadFailure(f"the server answered HTTP {status}", "try again later")


def _explain_connection(reason: str) -> DownloadFailure:
    """With a proxy configured, the host that failed is the proxy and not the hub."""
    from urllib.parse import urlsplit
    from urllib.request import getproxies, proxy_bypass

    from huggingface_hub import constants

    endpoint = urlsplit(constants.ENDPOINT)
    scheme = next((scheme for scheme in (endpoint.scheme, "all") if scheme in getproxies()), None)
    if scheme and not proxy_bypass(endpoint.hostname or ""):
        return DownloadFailure(f"{reason} at the proxy", f"check {scheme.upper()}_PROXY")
    return DownloadFailure(f"{reason} for {endpoint.hostname}", "check the connection and HF_ENDPOINT")


def _quote_message(error: BaseException) -> str:
    from huggingface_hub import get_token

    message = getattr(error, "strerror", None) or str(error)
    if token := get_token():
        message = message.replace(token, "")
    return " ".join(redact_credentials(message).split())[:_MAX_MESSAGE_LENGTH]
