"""A worker that the daemon started. It ends with its standard input, so it cannot outlive the daemon."""

import logging
import os
import sys
import threading

from sightd.daemon.systemd import log_as_service
from sightd.models.errors import SightdError


def _exit_with_daemon() -> None:
    os.read(0, 1)
    os._exit(0)


threading.Thread(target=_exit_with_daemon, daemon=True).start()
log_as_service()
logging.getLogger("sightd.daemon.workers").setLevel(logging.WARNING)

from sightd.daemon.workers.worker import Worker  # noqa: E402 (slow, so the daemon is watched first)

try:
    Worker(sys.argv[1]).serve()
except SightdError as error:
    sys.exit(f"sightd worker: {error}")
