"""The wire format, shared by the daemon and its clients."""

from __future__ import annotations

import json
import re
from functools import lru_cache
from typing import TYPE_CHECKING, Final, cast
from urllib.parse import quote

if TYPE_CHECKING:  # the types import NumPy, which a client doesn't need
    from typing_extensions import TypeIs

    from sightd.daemon.events.types import AlertEvent, Event, ObjectEvent, StoredHeader
    from sightd.pipeline.stream.types import ObjectState

VERSION: Final = 1
EVENTS_ADDRESS = "tcp://127.0.0.1:5555"
REPLAY_ADDRESS = "tcp://127.0.0.1:5556"
HEARTBEAT_INTERVAL_S = 1.0

MAX_REQUEST_BYTES = 4096
"""For one frame sent to the daemon: a subscription or a replay request."""
MAX_MESSAGE_BYTES = 4 * 2**20
"""For one frame sent by the daemon: an event or a snapshot."""
MAX_INTEGER = 2**63 - 1
MAX_UNIX_TIME = 1e11

OBJECT_TYPES = ("new", "update", "end")
STORED_TOPICS = ("object/", "camera/", "alert/", "gap/")

encode = json.JSONEncoder(separators=(",", ":")).encode


def header(camera: str, time: float) -> StoredHeader:
    """The fields that all stored events share. The store fills in `log` and `seq`."""
    return {"v": VERSION, "time": round(time, 6), "camera": camera, "log": None, "seq": None}


def is_object_event(event: Event) -> TypeIs[ObjectEvent]:
    return event["type"] in OBJECT_TYPES


def state_of(event: ObjectEvent) -> ObjectState:
    """The event without its type and header."""
    others = {"type", "camera_id", "cut_short", *header("", 0)}
    return cast("ObjectState", {key: value for key, value in event.items() if key not in others})


def alert_event(rule: str, camera: str, time: float, message: str, cause: ObjectEvent | None) -> AlertEvent:
    """An `alert` about the object of the event `cause`, or about the camera itself."""
    state = state_of(cause) if cause else None
    return {"type": "alert", **header(camera, time), "rule": rule, "message": message, "object": state}


def alert_moment(alert: AlertEvent) -> str:
    """The same for all alerts that one moment has fired, which share a picture."""
    subject = alert["object"]["id"] if alert["object"] else alert.get("camera_id", alert["camera"])
    return f"{alert['time']}/{subject}"


def topic_of(event: Event) -> str:
    if event["type"] == "heartbeat":
        return "heartbeat/"
    camera = topic_level(event["camera"])
    if is_object_event(event):
        return f"object/{camera}/{topic_level(event['label'])}/"
    if event["type"] == "alert":
        return f"alert/{camera}/{topic_level(event['rule'])}/"
    if event["type"] in ("online", "offline", "tamper"):
        return f"camera/{camera}/"
    return f"{event['type']}/{camera}/"


@lru_cache(maxsize=1024)
def topic_level(name: str) -> str:
    """A name as one level of a ZeroMQ or MQTT topic, with their special characters percent-encoded."""
    return re.sub(r"[/+#%\x00-\x1f\x7f-\x9f]", lambda match: quote(match[0], safe=""), name)
