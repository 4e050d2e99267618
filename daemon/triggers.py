"""Objects that come from outside, such as the press of a doorbell. Each fills its camera's whole view."""

import asyncio
import time
from contextlib import suppress

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from sightd.daemon.cameras.camera import Camera
from sightd.daemon.cameras.registry import CameraRegistry
from sightd.daemon.cameras.settings import DEFAULT_TRIGGER_LABEL, CameraName
from sightd.daemon.events.bus import EventBus
from sightd.daemon.events.emitter import CameraEmitter
from sightd.daemon.events.protocol import state_of
from sightd.daemon.events.snapshots import MAX_SCENE_PX, ObjectImage, SceneImage, Snapshot, decode_image
from sightd.daemon.transport.control import Command
from sightd.models.errors import SightdError
from sightd.pipeline.stream.types import ObjectChange, ObjectState

MAX_OPEN_PER_CAMERA = 16
MAX_MESSAGE_BYTES = 1024
TIMEOUT_S = 10


class Trigger(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    label: CameraName = DEFAULT_TRIGGER_LABEL
    seconds: float = Field(default=10, ge=1, le=3600)
    """How long the object lasts."""


class Triggered(TypedDict):
    id: int
    has_picture: bool
    clip: bool
    """Whether the camera records it."""


def parse_trigger(message: bytes) -> Trigger:
    """A label, a JSON object with `label` and `seconds`, or nothing. Raises SightdError."""
    if len(message) > MAX_MESSAGE_BYTES:
        raise SightdError(f"a trigger has at most {MAX_MESSAGE_BYTES} bytes")
    text = message.decode(errors="replace").strip()
    try:
        if text.startswith("{"):
            return Trigger.model_validate_json(text)
        if text.upper() == "OFF":
            raise SightdError("OFF triggers nothing")
        return Trigger() if text.upper() in ("", "ON", "PRESS") else Trigger(label=text)
    except ValidationError as error:
        raise SightdError(_explain(error)) from None


class Triggers:
    """Make it on the event loop."""

    def __init__(self, cameras: CameraRegistry, bus: EventBus) -> None:
        self.commands: dict[str, Command] = {"trigger": self._command}
        self._cameras, self._bus = cameras, bus
        self._loop = asyncio.get_running_loop()

    async def fire(self, name: str, trigger: Trigger) -> Triggered:
        """It works on a camera that is offline or paused too, without a picture. Raises SightdError."""
        started_at, camera = round(time.time(), 6), self._cameras.named(name)
        self._emitter_with_room(name)
        picture = await _take_picture(camera)
        emitter = self._emitter_with_room(name)  # a reload may have replaced it meanwhile
        state = ObjectState(
            id=next(self._bus.ids),
            label=trigger.label,
            score=1.0,
            top_score=1.0,
            box=list(picture[0].box) if picture else [0, 0, 1, 1],
            start_time=started_at,
            end_time=None,
            velocity=[0, 0],
            stationary=False,
            zones=[],
            dwell={},
            crossed=[],
            approaching=False,
            time_to_contact=None,
            distance=None,
            triggered=True,
        )
        images = [ObjectImage(state["id"], "best", *picture)] if picture else []
        emitter.report([ObjectChange("new", state)], images)
        self._loop.call_later(trigger.seconds, _end, emitter, state["id"])
        return Triggered(id=state["id"], has_picture=bool(picture), clip=emitter.is_recording())

    def fire_from_thread(self, name: str, message: bytes) -> None:
        """For a sink's thread. See `parse_trigger`."""
        with suppress(TimeoutError):  # the loop has stopped
            asyncio.run_coroutine_threadsafe(self.fire(name, parse_trigger(message)), self._loop).result(
                TIMEOUT_S
            )

    def _emitter_with_room(self, name: str) -> CameraEmitter:
        emitter = self._bus.emitters[self._cameras.named(name).name]
        if sum("triggered" in event for event in emitter.objects.values()) >= MAX_OPEN_PER_CAMERA:
            raise SightdError(f"{name} already has {MAX_OPEN_PER_CAMERA} triggers that have not ended")
        return emitter

    async def _command(self, camera: str, fields: dict[str, object]) -> Triggered:
        try:
            trigger = Trigger.model_validate(fields)
        except ValidationError as error:
            raise SightdError(_explain(error)) from None
        return await self.fire(camera, trigger)


async def _take_picture(camera: Camera) -> tuple[SceneImage, Snapshot] | None:
    if not (view := await camera.view(MAX_SCENE_PX)):
        return None

    def crop() -> Snapshot:
        image = decode_image(view.image)
        return Snapshot.crop(image, (0, 0, image.shape[1], image.shape[0]))

    with suppress(SightdError):
        scene = SceneImage(view.image, (0, 0, *view.source_size), view.source_size)
        return scene, await asyncio.to_thread(crop)
    return None


def _end(emitter: CameraEmitter, object_id: int) -> None:
    """Like any object, it has ended already if its camera's stream has."""
    if event := emitter.objects.get(object_id):
        emitter.report([ObjectChange("end", {**state_of(event), "end_time": round(time.time(), 6)})])


def _explain(error: ValidationError) -> str:
    mistake = error.errors()[0]
    place = "".join(map(str, mistake["loc"])) or "the trigger"
    return f"{place}: {mistake['msg'].removeprefix('Value error, ')}"
