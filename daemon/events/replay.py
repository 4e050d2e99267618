"""The replay socket: stored events after a `seq` or a time, and snapshots."""

import asyncio
import logging
import secrets
from dataclasses import dataclass
from pathlib import Path

import zmq.asyncio
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from sightd.daemon.events.objects import ObjectQueries
from sightd.daemon.events.protocol import MAX_INTEGER, VERSION, encode
from sightd.daemon.events.query import EventQuery
from sightd.daemon.transport.page_token import TOKEN_FILE, read_token
from sightd.models.errors import SightdError

USAGE = (
    'expected one frame of JSON: {"after": SEQ, "topics": [PREFIX, ...]}, {"time": UNIX_SECONDS} '
    'or {"snapshot": ID, "token": TOKEN}'
)

log = logging.getLogger(__name__)


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class _AfterSeq(_Request):
    after: int = Field(ge=0, le=MAX_INTEGER)
    topics: tuple[str, ...] = ("",)


class _FromTime(_Request):
    time: float
    topics: tuple[str, ...] = ("",)


class _SnapshotRequest(_Request):
    snapshot: int
    token: str = ""


_REQUEST: TypeAdapter[_AfterSeq | _FromTime | _SnapshotRequest] = TypeAdapter(
    _AfterSeq | _FromTime | _SnapshotRequest
)


@dataclass(frozen=True)
class ReplayServer:
    state_dir: Path
    needs_token: bool
    """For images. Any local user can reach a loopback port, though not the state folder."""

    async def serve(self, socket: zmq.asyncio.Socket) -> None:
        """Answer on a REP socket, which takes its clients in turn and drops what one doesn't read."""
        while True:
            frames = await socket.recv_multipart()
            await socket.send_multipart(await asyncio.to_thread(self._answer, frames))

    def _answer(self, frames: list[bytes]) -> list[bytes]:
        try:
            request = _REQUEST.validate_json(frames[0] if len(frames) == 1 else b"")
            return self._snapshot(request) if isinstance(request, _SnapshotRequest) else self._events(request)
        except ValidationError:
            return [_header(error=USAGE)]
        except SightdError as error:
            return [_header(error=str(error))]
        except Exception:
            log.exception("cannot answer a replay request")
            return [_header(error="the daemon failed to answer; its log says why")]

    def _events(self, request: _AfterSeq | _FromTime) -> list[bytes]:
        query = EventQuery(self.state_dir)
        extra = {}
        if isinstance(request, _FromTime):
            after = extra["after"] = query.seq_before(request.time)
        else:
            after = request.after
        batch = query.after(after)
        frames = [_header(**batch.extent._asdict(), **extra)]
        for topic, body in batch.events:
            if topic.startswith(request.topics):
                frames += [topic.encode(), body.encode()]
        return frames

    def _snapshot(self, request: _SnapshotRequest) -> list[bytes]:
        if self.needs_token:
            token = read_token(self.state_dir)
            if not token or not secrets.compare_digest(request.token.encode(), token.encode()):
                raise SightdError(
                    f'a snapshot needs "token" in the request, with the text of {TOKEN_FILE} in the state '
                    "folder; or set events.public = true to serve them to anyone who can reach this port"
                )
        jpeg = ObjectQueries(self.state_dir).snapshot(request.snapshot)
        if jpeg is None:
            raise SightdError(f"the event log has no snapshot of object {request.snapshot}")
        return [_header(), jpeg]


def _header(**fields: object) -> bytes:
    return encode({"v": VERSION, **fields}).encode()
