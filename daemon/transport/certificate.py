"""The page's TLS certificate: the user's own, or one that sightd makes and keeps in the state folder."""

import ipaddress
import logging
import socket
import ssl
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NoReturn

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from sightd.models.errors import SightdError
from sightd.models.files import atomic_write

log = logging.getLogger(__name__)

OWN_CERTIFICATE = "page.crt"
OWN_KEY = "page.key"
LIFETIME = timedelta(days=825)
"""The longest that Apple's systems accept."""
RENEWAL_MARGIN = timedelta(days=90)
WARNING_MARGIN = timedelta(days=7)


def load_context(cert_file: Path, key_file: Path) -> ssl.SSLContext:
    """Always a new context: one that is loaded again goes on serving a key of another type."""

    def refuse_passphrase() -> NoReturn:  # OpenSSL would wait for one on the terminal
        raise SightdError(f"{key_file} is encrypted; store the key without a passphrase")

    for path in cert_file, key_file:  # the ssl module doesn't say which file it could not open
        try:
            path.open("rb").close()
        except OSError as error:
            raise SightdError(f"cannot read {path}: {error.strerror}") from None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(cert_file, key_file, refuse_passphrase)
    except ssl.SSLError as error:
        if error.reason in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
            raise SightdError(f"{key_file} is not the key of the certificate {cert_file}") from None
        problem = f"expected a PEM certificate in {cert_file} and its PEM key in {key_file}"
        raise SightdError(f"{problem} ({error.reason})" if error.reason else problem) from None
    return context


def read_certificate(path: Path) -> x509.Certificate | None:
    """The first in the file, or None if there is none that can be read."""
    with suppress(OSError, ValueError):
        return x509.load_pem_x509_certificate(path.read_bytes())
    return None


def validity_warning(certificate: x509.Certificate) -> str | None:
    now = datetime.now(UTC)
    start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
    if now < start:
        return f"the page's certificate is not valid before {start:%Y-%m-%d}, so browsers refuse it"
    if end < now:
        return f"the page's certificate expired on {end:%Y-%m-%d}, so browsers refuse it"
    # Some authorities issue certificates for less than a week.
    if end - now < min(WARNING_MARGIN, (end - start) / 4):
        return f"the page's certificate expires on {end:%Y-%m-%d}"
    return None


def own_certificate(state_dir: Path, hosts: Sequence[str]) -> tuple[Path, Path]:
    """The files of a self-signed certificate and its key.

    It is kept while it is valid, even if `hosts` change, since each browser must accept a new one.
    """
    files = cert_file, key_file = state_dir / OWN_CERTIFICATE, state_dir / OWN_KEY
    kept, now = read_certificate(cert_file), datetime.now(UTC)
    if kept and kept.not_valid_before_utc < now < kept.not_valid_after_utc - RENEWAL_MARGIN:
        with suppress(SightdError):
            load_context(*files)
            return files
    key = ec.generate_private_key(ec.SECP256R1())
    certificate = _self_signed(key, [*hosts, "localhost", socket.gethostname()], now)
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    atomic_write(key_file, secret, mode=0o600)
    atomic_write(cert_file, certificate.public_bytes(pem))
    fingerprint = certificate.fingerprint(hashes.SHA256()).hex(":").upper()
    log.info("made a certificate for the page, which browsers ask about once; its SHA-256 is %s", fingerprint)
    return files


def _self_signed(key: ec.EllipticCurvePrivateKey, hosts: Iterable[str], now: datetime) -> x509.Certificate:
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "sightd")])
    start = now - timedelta(days=1)  # for a phone whose clock is behind
    return (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(start)
        .not_valid_after(start + LIFETIME)
        .add_extension(x509.SubjectAlternativeName(map(_general_name, dict.fromkeys(hosts))), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host.encode("idna").decode())
