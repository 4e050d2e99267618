"""Named tokens for the page and the API. Only their hashes are stored. Any process may change them."""

import fcntl
import hashlib
import os
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from sightd.daemon.state_dir import write_secret
from sightd.daemon.transport.page_token import TOKEN_BYTES
from sightd.models.errors import SightdError

FILE = "tokens.json"
MAX_TOKENS = 256
NAME_PATTERN = r"\w([\w .-]{0,62}\w)?"

TokenRole = Literal["viewer", "admin"]


class TokenRecord(BaseModel):
    role: TokenRole
    created: float
    sha256: str


class _TokenFile(BaseModel):
    version: Literal[1] = 1
    tokens: dict[str, TokenRecord] = {}


def hash_token(token: str) -> str:
    """Tokens are random and long, so they need neither a salt nor a slow hash."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def read_tokens(state_dir: Path) -> dict[str, TokenRecord]:
    """By name."""
    path = state_dir / FILE
    try:
        return _TokenFile.model_validate_json(path.read_bytes()).tokens
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise SightdError(f"cannot read {path}: {error.strerror}") from None
    except ValidationError:
        raise SightdError(f"{path} is damaged; remove it, and make the tokens again") from None


def add_token(state_dir: Path, name: str, role: TokenRole) -> str:
    if not re.fullmatch(NAME_PATTERN, name):
        raise SightdError("a name has up to 64 letters and digits, with '_', '-', '.' or spaces between them")
    token = secrets.token_urlsafe(TOKEN_BYTES)
    with _editing(state_dir) as tokens:
        if name in tokens:
            raise SightdError(f"a token is named {name} already; revoke it first")
        if len(tokens) >= MAX_TOKENS:
            raise SightdError(f"more than the limit of {MAX_TOKENS} tokens")
        tokens[name] = TokenRecord(role=role, created=round(time.time()), sha256=hash_token(token))
    return token


def revoke_token(state_dir: Path, name: str) -> None:
    with _editing(state_dir) as tokens:
        if not tokens.pop(name, None):
            raise SightdError(f"no token has that name; there are: {', '.join(tokens) or 'none'}")


@contextmanager
def _editing(state_dir: Path) -> Iterator[dict[str, TokenRecord]]:
    """Locked, so that one process adding a token can't undo another's revocation."""
    folder = os.open(state_dir, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        tokens = read_tokens(state_dir)
        yield tokens
        write_secret(state_dir / FILE, _TokenFile(tokens=tokens).model_dump_json(indent=2))
    finally:
        os.close(folder)
