"""The secret that gives access to the page and to stored images."""

import logging
import re
import secrets
from pathlib import Path

from sightd.daemon.state_dir import write_secret
from sightd.models.errors import SightdError

log = logging.getLogger(__name__)

TOKEN_FILE = "page.token"
TOKEN_BYTES = 18


def read_token(state_dir: Path) -> str | None:
    """The stored token, or None if there is none yet."""
    path = state_dir / TOKEN_FILE
    try:
        text = path.read_text("utf-8-sig", "replace").strip()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise SightdError(f"cannot read {path}: {error.strerror}") from error
    if not re.fullmatch(r"[\w-]{20,200}", text, re.ASCII):
        raise SightdError(
            f"{path} should hold 20 to 200 letters, digits, '-' or '_'; remove it for a new token"
        )
    return text


def renew_token(state_dir: Path) -> str:
    text = secrets.token_urlsafe(TOKEN_BYTES)
    write_secret(state_dir / TOKEN_FILE, f"{text}\n")
    return text


class PageToken:
    """Kept in the state folder, so that bookmarks and open pages outlive a restart."""

    def __init__(self, state_dir: Path) -> None:
        self._state_dir = state_dir
        stored = read_token(state_dir)
        try:
            self.text = stored or renew_token(state_dir)
        except SightdError as error:  # a full disk doesn't stop the daemon
            self.text = secrets.token_urlsafe(TOKEN_BYTES)
            log.warning("the page's token will change with the next start: %s", error)

    def verify(self, given: str) -> bool:
        return given.isascii() and secrets.compare_digest(given, self.text)

    def reread(self) -> None:
        self.text = read_token(self._state_dir) or self.text
