"""Telling systemd how the service is doing, and logging as its journal likes."""

import logging
import os
import socket
from contextlib import suppress

PRIORITIES = {logging.DEBUG: 7, logging.INFO: 6, logging.WARNING: 4, logging.ERROR: 3, logging.CRITICAL: 2}


def notify(*assignments: str) -> None:
    """sd_notify(3). Does nothing outside a service, and never waits."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender, suppress(OSError):
            abstract = address.startswith("@")
            message = "\n".join(assignments).encode()
            sender.sendto(message, socket.MSG_DONTWAIT, "\0" + address[1:] if abstract else address)


def watchdog_seconds() -> float | None:
    """How long systemd waits for a sign of life, if it does."""
    ours = os.environ.get("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
    microseconds = os.environ.get("WATCHDOG_USEC")
    return int(microseconds) / 1e6 if ours and microseconds else None


class _JournalFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        priority = PRIORITIES.get(record.levelno, 6)
        return "\n".join(f"<{priority}>{line}" for line in super().format(record).splitlines())


def log_as_service() -> None:
    """The journal adds the time and wants a priority; anywhere else, lines carry the time."""
    stderr, handler = os.fstat(2), logging.StreamHandler()
    if os.environ.get("JOURNAL_STREAM") == f"{stderr.st_dev}:{stderr.st_ino}":
        handler.setFormatter(_JournalFormatter())
    else:
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logging.basicConfig(handlers=[handler], force=True)
    logging.getLogger("sightd").setLevel(logging.INFO)
