"""A daemon for `demo` and `bench`, which disturbs no other and leaves nothing behind."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sightd.daemon.app import Daemon
from sightd.daemon.config import read_config

ANY_PORT = "127.0.0.1:0"


@contextmanager
def temporary_daemon(settings: dict[str, Any]) -> Iterator[Daemon]:
    """On free ports and a temporary state folder. It logs only errors, since its caller reports the rest."""
    logging.getLogger("sightd.daemon").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory(prefix="sightd-state-") as state_dir:
        isolation = {
            "state_dir": state_dir,
            "events": {"address": f"tcp://{ANY_PORT}", "replay": f"tcp://{ANY_PORT}"},
            "metrics": ANY_PORT,
        }
        yield Daemon(lambda: read_config(None, settings | isolation))
