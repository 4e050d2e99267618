"""CURVE keys. The daemon and each client have one TOML file each, which suits systemd credentials."""

import re
import tomllib
from pathlib import Path
from typing import Annotated, Literal, Self, get_args

import zmq
from pydantic import BaseModel, ConfigDict, Field

from sightd.models.errors import SightdError
from sightd.models.files import atomic_write

Key = Annotated[str, Field(pattern=r"^[0-9a-zA-Z.\-:+=^!/*?&<>()\[\]{}@%$#]{40}$")]
"""32 bytes in Z85."""
Role = Literal["subscriber", "worker"]
ROLES: tuple[Role, ...] = get_args(Role)


class _KeyFile(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    public: Key
    secret: Key = Field(repr=False)

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate(tomllib.loads(path.read_text("utf-8-sig")))
        except OSError as error:
            raise SightdError(f"cannot read the key file {path}: {error.strerror}") from None
        except ValueError:  # its message would quote the secret
            owner = "client" if cls is ClientKey else "daemon"
            raise SightdError(f"{path} is not a {owner}'s key file; `sightd keys` makes one") from None

    def write(self, path: Path) -> None:
        import tomlkit  # workers only read keys

        atomic_write(path, tomlkit.dumps(self.model_dump(exclude_defaults=True)).encode(), mode=0o600)


class DaemonKey(_KeyFile):
    """The daemon's key pair, and the public keys of its clients by name."""

    subscribers: dict[str, Key] = {}
    workers: dict[str, Key] = {}
    allow: dict[str, Key] = {}
    """Clients that have both roles, from releases in which the role could be left out."""

    def clients(self, role: Role) -> set[str]:
        table = self.workers if role == "worker" else self.subscribers
        return {*table.values(), *self.allow.values()}

    def roles_of(self, public_key: str) -> set[Role]:
        return {role for role in ROLES if public_key in self.clients(role)}

    def extends(self, earlier: Self) -> bool:
        """Whether every client may still do what it could before."""
        return self.secret == earlier.secret and all(
            self.clients(role) >= earlier.clients(role) for role in ROLES
        )


class ClientKey(_KeyFile):
    daemon: Key
    """The daemon's public key."""


def make_keys(folder: Path, clients: list[str], role: Role) -> list[Path]:
    """Write a key for each new client, admit them in `daemon.key`, and return the paths."""
    daemon_path = folder / "daemon.key"
    paths = {name: folder / f"{name}.key" for name in clients}
    try:
        for name, path in paths.items():
            if not re.fullmatch(r"\w[\w.-]{0,63}", name, re.ASCII) or path == daemon_path:
                raise SightdError(f"{name!r} cannot name a client: use letters, digits, '.', '-' and '_'")
            if path.exists():
                raise SightdError(f"{path} exists already; remove it to give {name} a new key")
        folder.mkdir(parents=True, exist_ok=True)
        is_new = not daemon_path.exists()
    except OSError as error:
        raise SightdError(f"cannot write to {folder}: {error.strerror}") from error
    daemon = DaemonKey.model_validate(_new_pair()) if is_new else DaemonKey.read(daemon_path)
    tables = {"subscriber": daemon.subscribers, "worker": daemon.workers}
    for name, path in paths.items():
        client = ClientKey(**_new_pair(), daemon=daemon.public)
        client.write(path)
        for table in *tables.values(), daemon.allow:
            table.pop(name, None)
        tables[role][name] = client.public
    daemon.write(daemon_path)
    return [daemon_path, *paths.values()]


def _new_pair() -> dict[str, str]:
    public, secret = zmq.curve_keypair()
    return {"public": public.decode(), "secret": secret.decode()}
