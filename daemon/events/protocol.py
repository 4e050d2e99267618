"""The wire format, shared by the daemon and its clients. `schema.json` describes each event's fields."""

import json
import re
from typing import Any
from urllib.parse import quote

VERSION = 1
EVENTS_ADDRESS = "tcp://127.0.0.1:5555"
REPLAY_ADDRESS = "tcp://127.0.0.1:5556"
HEARTBEAT_SECONDS = 1.0

MAX_REQUEST_BYTES = 4096
"""For one frame sent to the daemon: a subscription or a replay request."""
MAX_MESSAGE_BYTES = 4 * 2**20
"""For one frame sent by the daemon: an event or a snapshot."""
MAX_INTEGER = 2**63 - 1

Event = dict[str, Any]

OBJECT_TYPES = ("new", "update", "end")
STORED_TOPICS = ("object/", "camera/", "gap/")


def make_event(kind: str, camera: str, time: float, fields: dict[str, Any]) -> Event:
    return {"v": VERSION, "type": kind, "time": round(time, 6), "camera": camera, **fields}


def topic_of(event: Event) -> str:
    kind = event["type"]
    if kind == "heartbeat":
        return "heartbeat/"
    if kind in OBJECT_TYPES:
        return f"object/{segment(event['camera'])}/{segment(event['label'])}/"
    return f"{'camera' if kind in ('online', 'offline') else kind}/{segment(event['camera'])}/"


def segment(name: str) -> str:
    """A name as one level of a ZeroMQ or MQTT topic: what would be syntax there is percent-encoded."""
    return re.sub(r"[/+#%\x00-\x1f\x7f-\x9f]", lambda match: quote(match[0], safe=""), name)


encode = json.JSONEncoder(separators=(",", ":")).encode
