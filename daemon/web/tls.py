"""The TLS context of the page's listener, whose certificate can be replaced while it runs."""

import logging
import ssl
from collections.abc import Sequence
from pathlib import Path

from sightd.daemon.transport.certificate import load_context, own_certificate
from sightd.daemon.transport.web_settings import WebSettings

log = logging.getLogger(__name__)


class ServerTls:
    """`listener` has no certificate: it hands each new connection to the context that was loaded last."""

    def __init__(self, state_dir: Path, hosts: Sequence[str]) -> None:
        self.listener = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.listener.sni_callback = self._choose_context  # also called for a client that names no host
        self._state_dir = state_dir
        self._hosts = hosts

    def load(self, settings: WebSettings) -> None:
        """Raises SightdError, and then the earlier certificate stays."""
        files = settings.certificate_files or own_certificate(self._state_dir, self._hosts)
        self._current = load_context(*files)
        for warning in settings.warnings():
            log.warning("%s", warning)

    def _choose_context(self, connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
        connection.context = self._current
