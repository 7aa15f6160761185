"""Validates TLS certificates, and creates self-signed ones for servers with no public hostname."""

import ipaddress
import ssl
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from st.errors import ConfigError, Setting
from streaming.server.auth import get_state_path, write_secret

_VALIDITY_PERIOD = timedelta(days=390)  # Apple's systems reject a longer one
_RENEWAL_MARGIN = timedelta(days=30)


def get_or_create_certificate(hosts: Iterable[str]) -> tuple[Path, Path]:
    """Return the paths of a self-signed certificate for `hosts` and of its key.

    The stored pair is reused while it is valid for `hosts`, so that each browser warns only once.
    """
    certificate_path, key_path = get_state_path("certificate.pem"), get_state_path("key.pem")
    names = list(dict.fromkeys(map(_build_alternative_name, hosts)))
    if not (key_path.is_file() and _is_reusable(certificate_path, names)):
        _create_certificate(certificate_path, key_path, names)
    return certificate_path, key_path


def check_certificate(certificate_path: Path, key_path: Path | None) -> None:
    """Raise `ConfigError` unless the files hold a certificate and its unencrypted key."""
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate_path, key_path, password="")
    except OSError as error:
        raise ConfigError(
            t"Cannot use {certificate_path} ({error.strerror}): give {Setting('tls_cert')} and "
            t"{Setting('tls_key')} a matching pair of PEM files with no password."
        ) from None


def _build_alternative_name(host: str) -> x509.GeneralName:
    with suppress(ValueError):
        return x509.IPAddress(ipaddress.ip_address(host))
    return x509.DNSName(host.encode("idna").decode())


def _is_reusable(path: Path, names: list[x509.GeneralName]) -> bool:
    """Return whether the certificate at `path` covers `names` and is not about to expire."""
    with suppress(OSError, ValueError, x509.ExtensionNotFound):
        certificate = x509.load_pem_x509_certificate(path.read_bytes())
        certified_names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        return (
            set(names) <= set(certified_names)
            and certificate.not_valid_after_utc > datetime.now(UTC) + _RENEWAL_MARGIN
        )
    return False


def _create_certificate(certificate_path: Path, key_path: Path, names: list[x509.GeneralName]) -> None:
    """Write a new private key and a self-signed server certificate for `names`, both as PEM."""
    key, valid_from = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC) - timedelta(days=1)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "st")])
    certificate = (
        x509.CertificateBuilder(
            subject,
            subject,
            key.public_key(),
            x509.random_serial_number(),
            valid_from,
            valid_from + _VALIDITY_PERIOD,
        )
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    write_secret(
        key_path, key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    write_secret(certificate_path, certificate.public_bytes(pem))
