"""Where a camera's video comes from."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self
from urllib.parse import quote

from sightd.daemon.cameras.urls import CameraUrl, digest, looks_like_url

SourceKind = Literal["rtsp", "http", "webcam", "file"]
NO_PROBING = {"probesize": "32", "analyzeduration": "0", "fpsprobesize": "0", "codec_whitelist": "none"}
"""FFmpeg's options to start at once and to decode nothing here, where a crash would end the daemon."""


@dataclass(frozen=True)
class Source:
    """Prints without its secrets. Two are equal if they are opened in the same way."""

    kind: SourceKind
    redacted: str
    id: str
    """Marks, learned models and saved shapes are stored under this. A new password does not change it."""
    url: str = field(repr=False)
    """As FFmpeg opens it, with the login."""
    remote: CameraUrl | None = None
    """The parts of `url`, for RTSP and HTTP."""
    ca_file: Path | None = None
    verify_tls: bool = True
    webcam_size: str | None = None
    webcam_format: str | None = None

    def __str__(self) -> str:
        return self.redacted

    @classmethod
    def parse(
        cls, text: str, username: str | None = None, password: str | None = None, folder: Path | None = None
    ) -> Self:
        """A URL, a webcam's number or device, or a file. Raises ValueError, which never quotes a secret."""
        text = text.strip()
        if "://" in text:
            url = CameraUrl.parse(text, username, password)
            kind: SourceKind = "rtsp" if url.scheme.startswith("rtsp") else "http"
            return cls(kind, url.redacted, url.id, url.with_login, url)
        path = Path(folder or "", text).absolute()
        if looks_like_url(text) and not os.path.lexists(path):
            raise ValueError("not a valid URL: it should start like rtsp://host/path")
        if not text or "\0" in text:
            raise ValueError("give a URL, a webcam or a file")
        if username or password:
            raise ValueError("only a URL takes a username and password")
        device = f"/dev/video{text}" if text.isdecimal() else text
        if device.startswith(("/dev/video", "/dev/v4l/")):
            return cls("webcam", device, digest(device), device)
        return cls("file", text, digest(os.path.realpath(path)), f"file:{path}")

    def hide_secrets(self, text: str) -> str:
        """For text that is not our own, such as the traceback of a library."""
        if not self.remote:
            return text
        for url in self.url, self.remote.without_login:
            text = text.replace(url, self.redacted)
        password = self.remote.password
        for secret in self.remote.resource[1:], password, quote(password, safe=""):
            if secret and secret not in self.redacted:
                text = text.replace(secret, "***")
        return text
