"""The config's `web` table."""

import re
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, model_validator

from sightd.daemon.config_fields import Credential, HostPort, Table
from sightd.daemon.transport.context import is_local
from sightd.models.errors import SightdError


def _check_public_url(url: str) -> str:
    if not re.fullmatch(r"https?://[^\s/?#@]+(/[^\s?#]*)?", url.strip(), re.IGNORECASE):
        raise ValueError("expected the page's address without its token, such as https://home.example")
    return url.strip().rstrip("/")


PublicUrl = Annotated[str, AfterValidator(_check_public_url)]


class WebSettings(Table):
    """A table, or just the address."""

    address: HostPort
    public_url: PublicUrl | None = None
    """The base of links in alerts."""
    tls: bool | None = None
    """By default, on with a certificate or an address that other machines can reach."""
    cert_file: Credential | None = None
    """A PEM certificate, followed by any intermediate ones. Without it, sightd makes one."""
    key_file: Credential | None = None
    """The certificate's private key, unless that is in the same file."""

    @property
    def uses_tls(self) -> bool:
        if self.tls is not None:
            return self.tls
        return bool(self.cert_file) or not is_local(f"tcp://{self.address}")

    @property
    def certificate_files(self) -> tuple[Path, Path] | None:
        return (self.cert_file, self.key_file or self.cert_file) if self.cert_file else None

    def warnings(self) -> list[str]:
        if not self.cert_file:
            return []
        # Here and below: cryptography takes 8 MB, which a daemon without a page can do without.
        from sightd.daemon.transport.certificate import read_certificate, validity_warning

        certificate = read_certificate(self.cert_file)
        warning = validity_warning(certificate) if certificate else None
        return [f"web.cert_file: {warning}"] if warning else []

    @model_validator(mode="before")
    @classmethod
    def _from_address(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"address": value}

    @model_validator(mode="after")
    def _check_certificate(self) -> Self:
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        if self.certificate_files:
            from sightd.daemon.transport.certificate import load_context

            if not self.uses_tls:
                raise ValueError("cert_file is not used with tls = false")
            try:
                load_context(*self.certificate_files)
            except SightdError as error:
                raise ValueError(str(error)) from None
        return self
