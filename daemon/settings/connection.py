"""Editing a camera's addresses and login, which can be set and never read back.

An edit names no file of this machine, and sends no stored password to a host that it was not stored for.
"""

import re
from collections.abc import Mapping
from typing import Any

from sightd.daemon.cameras.settings import CameraConfig
from sightd.daemon.cameras.sources import Source
from sightd.daemon.config import Tables
from sightd.daemon.mistakes import SettingError
from sightd.daemon.settings.base import host_of
from sightd.daemon.settings.display import HIDDEN

_WEBCAM = re.compile(r"\d{1,3}|/dev/video\d{1,3}|/dev/v4l/by-(id|path)/\w[\w.:+@#=-]*", re.ASCII)


def edit_connection(camera: Tables, old: CameraConfig | None, given: Mapping[str, Any]) -> None:
    """Of `given`, it takes the sources and the login. None unsets a key."""
    values = {key: given[key] for key in ("source", "record_source", "username", "password") if key in given}
    if old:
        _drop_unchanged(values, old)
    if "source" in values and not values["source"]:
        raise SettingError(["source"], "missing")
    parsed = {key: _parse(key, values) for key in ("source", "record_source") if values.get(key)}
    if old and old.video.remote and "source" in parsed:
        values = _kept_login(old, parsed["source"], values) | values
    elif (
        old
        and old.video.remote
        and "password" in values
        and camera["source"] != old.video.remote.without_login
    ):
        # The old password may be in the URL, where it would outlive this change.
        values = {"source": old.video.remote.without_login, "username": username_of(old)} | values
    if "password" in values:
        camera.pop("password_file", None)
    for key, value in values.items():
        if value:
            camera[key] = value
        else:
            camera.pop(key, None)


def _drop_unchanged(values: Tables, old: CameraConfig) -> None:
    """A client may send back what it was shown."""
    shown = {
        "source": old.video.redacted,
        "record_source": old.record_video and old.record_video.redacted,
        "username": username_of(old),
    }
    for key, value in shown.items():
        if value and values.get(key) == value:
            del values[key]


def username_of(camera: CameraConfig) -> str | None:
    return (camera.video.remote and camera.video.remote.username) or None


def _parse(key: str, values: Tables) -> Source:
    text = values[key] = values[key].strip()
    if "://" not in text and not _WEBCAM.fullmatch(text):
        raise SettingError(
            [key], "expected an address such as rtsp://host/path, or a webcam such as /dev/video0"
        )
    if HIDDEN in text:
        raise SettingError([key], f"{HIDDEN} stands for a part that is not shown; enter the whole address")
    # With a password beside it, an @ in the URL's path is not taken for the end of a login.
    login = "-" if values.get("password") and "://" in text else None
    try:
        return Source.parse(text, login, login)
    except ValueError as error:
        raise SettingError([key], str(error)) from None


def _kept_login(old: CameraConfig, new: Source, values: Tables) -> Tables:
    """The login's keys, for a new source. The old login may have been in the old URL."""
    assert old.video.remote
    login = old.video.remote
    if not new.remote or (new.remote.password and not values.get("password")):
        return {"username": None, "password": None}
    if host_of(new) != host_of(old.video) and login.password and "password" not in values:
        raise SettingError(["password"], "enter it again, since the camera's address has changed")
    kept = {} if old.username else {"username": login.username}
    return kept if old.password else kept | {"password": login.password}
