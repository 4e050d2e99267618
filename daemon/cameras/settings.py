"""A `[cameras.NAME]` table of the config."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, ValidationInfo, model_validator

from sightd.daemon.cameras.sources import Source
from sightd.daemon.cameras.tls import tls_context
from sightd.daemon.clips.settings import RecordMode
from sightd.daemon.config_fields import Credential, File, Login, as_list, resolve_path
from sightd.daemon.identities import CameraIdentity
from sightd.daemon.limits import MAX_MODELS_PER_CAMERA
from sightd.daemon.modes import ModeNames
from sightd.models.catalog import DEFAULT_MODEL, is_file
from sightd.models.errors import SightdError
from sightd.pipeline.video_settings import VideoSettings

DEFAULT_TRIGGER_LABEL = "trigger"

_WEBCAM_FORMATS = {
    "mjpg": "mjpeg",
    "h264": "h264",
    "yuyv": "yuyv422",
    "uyvy": "uyvy422",
    "yu12": "yuv420p",
    "nv12": "nv12",
    "rgb3": "rgb24",
    "bgr3": "bgr24",
    "grey": "gray",
}


def _resolve_model(name: str, info: ValidationInfo) -> str:
    return str(resolve_path(Path(name), info)) if is_file(name, info.context or Path()) else name


def _check_name(name: str) -> str:
    if not re.fullmatch(r"\w([\w .-]{0,62}\w)?", name):
        raise ValueError("a name has up to 64 letters and digits, with '_', '-', '.' or spaces between them")
    return name


def _check_size(size: str) -> str:
    sides = re.fullmatch(r"\s*([1-9]\d{0,3})\s*[x\u00d7]\s*([1-9]\d{0,3})\s*", size.lower())
    if not sides:
        raise ValueError('expected WIDTHxHEIGHT, such as "1280x720"')
    return f"{sides[1]}x{sides[2]}"


def _webcam_format(name: str) -> str:
    """FFmpeg's name, from that or from the four letters that `v4l2-ctl --list-formats` shows."""
    usual = name.strip().lower()
    if usual in _WEBCAM_FORMATS.values():
        return usual
    if usual not in _WEBCAM_FORMATS:
        raise ValueError(f"expected one of {', '.join(_WEBCAM_FORMATS.values())}")
    return _WEBCAM_FORMATS[usual]


CameraName = Annotated[str, AfterValidator(_check_name)]
Galleries = Annotated[tuple[File, ...], BeforeValidator(as_list), Field(max_length=MAX_MODELS_PER_CAMERA)]
ModelName = Annotated[str, Field(min_length=1), AfterValidator(_resolve_model)]
Models = Annotated[
    tuple[ModelName, ...],
    BeforeValidator(as_list),
    Field(min_length=1, max_length=MAX_MODELS_PER_CAMERA),
]


SourceText = Annotated[SecretStr, BeforeValidator(lambda value: str(value) if type(value) is int else value)]
WebcamSize = Annotated[str, AfterValidator(_check_size)]
WebcamFormat = Annotated[str, AfterValidator(_webcam_format)]


class CameraConfig(Login, VideoSettings):
    id: CameraName | None = None
    """Says which camera this is, if its name and its address have both changed."""
    source: SourceText
    record_source: SourceText | None = None
    record: RecordMode = "events"
    trigger_labels: Annotated[tuple[CameraName, ...], BeforeValidator(as_list)] = (DEFAULT_TRIGGER_LABEL,)
    enabled: bool = True
    modes: ModeNames = ()
    models: Models = (DEFAULT_MODEL,)
    network: ModelName | None = None
    galleries: Galleries = ()
    loop: bool = False
    idle_interval: float | None = Field(default=None, ge=0, le=5)
    ca_file: Credential | None = None
    verify_tls: bool = True
    webcam_size: WebcamSize | None = None
    webcam_format: WebcamFormat | None = None
    _video: Source
    _record_video: Source | None = None
    _identity: CameraIdentity = CameraIdentity(id="camera", name="camera")

    @property
    def identity(self) -> CameraIdentity:
        return self._identity

    def identified_as(self, identity: CameraIdentity) -> Self:
        copy = self.model_copy()
        copy._identity = identity
        return copy

    @property
    def video(self) -> Source:
        return self._video

    @property
    def record_video(self) -> Source | None:
        return None if self.record == "never" else self._record_video

    @model_validator(mode="after")
    def _parse_sources(self, info: ValidationInfo) -> Self:
        video = self._parse("source", self.source, info.context, with_login=True)
        if (self.webcam_size or self.webcam_format) and video.kind != "webcam":
            raise ValueError("only a webcam takes webcam_size and webcam_format")
        self._video = replace(video, webcam_size=self.webcam_size, webcam_format=self.webcam_format)
        if self.record_source:
            record = self._parse("record_source", self.record_source, info.context, with_login=False)
            same_host = video.remote and record.remote and video.remote.address[0] == record.remote.address[0]
            if same_host and record.remote and not record.remote.password:
                record = self._parse("record_source", self.record_source, info.context, with_login=True)
            self._record_video = record
        if self.ca_file:
            try:
                tls_context(self._video)
            except SightdError as error:
                raise ValueError(str(error)) from None
        return self

    def _parse(self, key: str, text: SecretStr, folder: Path | None, *, with_login: bool) -> Source:
        username = self.username if with_login else None
        password = self.password.get_secret_value() if with_login and self.password else None
        try:
            source = Source.parse(text.get_secret_value(), username, password, folder)
        except ValueError as error:
            raise ValueError(f"{key}: {error}") from None
        return replace(source, ca_file=self.ca_file, verify_tls=self.verify_tls)
