"""Who a token stands for: the page's own link, a named token, or a share link."""

import base64
import hmac
import logging
import re
import time
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from sightd.daemon.transport.page_token import PageToken
from sightd.daemon.transport.tokens import hash_token, read_tokens
from sightd.models.errors import SightdError

log = logging.getLogger(__name__)

Role = Literal["admin", "viewer", "share"]
Subject = Literal["object_id", "alert_seq"]
"""What a share link shows, by the name that it has in a session and in a route's path."""

SIGNATURE_BYTES = 18
SHARE_HOURS = 24
"""How long a share link lasts, unless its maker says otherwise."""


class Session(BaseModel):
    role: Role
    name: str | None = None
    """Of a named token."""
    object_id: int | None = None
    """The one object that a share link shows."""
    alert_seq: int | None = None
    """Or else the one alert, which is about a camera."""
    expires: int | None = None


class Authenticator:
    def __init__(self, state_dir: Path) -> None:
        self.page_token = PageToken(state_dir)
        self._state_dir = state_dir
        self._named: dict[str, Session] = {}
        """By hash."""
        self.reread()

    def reread(self) -> None:
        try:
            tokens = read_tokens(self._state_dir)
        except SightdError as error:
            log.error("named tokens are refused: %s", error)
            tokens = {}
        self._named = {each.sha256: Session(role=each.role, name=name) for name, each in tokens.items()}
        self.page_token.reread()

    def session_of(self, token: str) -> Session | None:
        if self.page_token.verify(token):
            return Session(role="admin")
        if share := re.fullmatch(r"(a?)(\d{1,18})\.(\d{1,12})\.[\w-]+", token, re.ASCII):
            subject: Subject = "alert_seq" if share[1] else "object_id"
            number, expires = int(share[2]), int(share[3])
            if (
                hmac.compare_digest(token, self.share_token(subject, number, expires))
                and time.time() < expires
            ):
                return Session.model_validate({"role": "share", subject: number, "expires": expires})
        return self._named.get(hash_token(token))

    def share_token(self, subject: Subject, number: int, expires: int) -> str:
        """Nothing is stored. It is signed with the page's token, so replacing that ends every share link."""
        claim = f"{'a' if subject == 'alert_seq' else ''}{number}.{expires}"
        signature = hmac.digest(self.page_token.text.encode(), f"share {claim}".encode(), "sha256")
        return f"{claim}.{base64.urlsafe_b64encode(signature[:SIGNATURE_BYTES]).decode()}"
