"""A worker that the daemon started. It exits when its standard input closes, so it can't outlive the daemon.

The arguments are the daemon's address and the descriptor of its note.
"""

import logging
import os
import signal
import sys
import threading

from sightd.daemon.systemd import log_as_service, print_fatal
from sightd.models.errors import SightdError


def _exit_with_daemon() -> None:
    os.read(0, 1)
    os.killpg(os.getpid(), signal.SIGKILL)  # with any child that compiles for it


def main(address: str, descriptor: int) -> None:
    threading.Thread(target=_exit_with_daemon, daemon=True).start()
    log_as_service()
    logging.getLogger("sightd.daemon.workers").setLevel(logging.WARNING)
    # This takes a second to import, so the thread above is started first.
    from sightd.daemon.workers.worker import Worker

    try:
        Worker(address, note=descriptor).serve()
    except SightdError as error:
        print_fatal(f"sightd worker: {error}")
        sys.exit(1)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
