"""What a sink may use of the daemon."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Protocol

from sightd.daemon.events.bus import EventBus
from sightd.daemon.events.emitter import CameraEmitter
from sightd.daemon.events.snapshots import MAX_SCENE_PX, ObjectImage, SceneImage
from sightd.daemon.events.types import AlertEvent, StoredEvent
from sightd.daemon.modes import Modes
from sightd.daemon.workers.protocol import View
from sightd.models.errors import SightdError

PUBLISH_TIMEOUT_S = 30


class CameraControl(Protocol):
    """Read it from any thread, but pause it through `SinkContext.set_paused`."""

    @property
    def state(self) -> str: ...

    @property
    def keyframes(self) -> int: ...

    def view_from_thread(self, width: int | None = None) -> View | None: ...

    def pause(self) -> None: ...

    def resume(self) -> None: ...


class RuleControl(Protocol):
    """An alert rule, as other sinks see it. Any thread may use it."""

    @property
    def is_armed(self) -> bool: ...

    def set_armed(self, is_armed: bool) -> None: ...


class SinkContext:
    """Make it on the event loop. Its methods are for a sink's thread."""

    def __init__(self, bus: EventBus, cameras: Mapping[str, CameraControl]) -> None:
        self.state_dir = bus.state_dir
        self.bus = bus
        """For its `query` and `objects`, which any thread may use."""
        self.cameras = cameras
        self.modes = Modes(bus.state_dir)
        self.rules: Mapping[str, RuleControl] = {}
        """Set by the sink that runs the alert rules. Replace it whole: other threads iterate over it."""
        self.share_link: Callable[[AlertEvent], str | None] = lambda alert: None
        """Makes an alert's link, which expires. It gives None without `public_url`."""
        self.trigger: Callable[[str, bytes], None] = lambda camera, message: None
        """See `Triggers.fire_from_thread`."""
        self._loop = asyncio.get_running_loop()

    def emitters(self) -> dict[str, CameraEmitter]:
        """Each camera's present state: `info`, `is_online` and `objects`."""
        return self.bus.emitters.copy()

    def publish(self, event: StoredEvent, jpeg: bytes | None = None) -> None:
        """Store an event, with an alert's picture, and publish it. Returns once that is done."""
        asyncio.run_coroutine_threadsafe(self.bus.publish(event, jpeg), self._loop).result(PUBLISH_TIMEOUT_S)

    def set_paused(self, name: str, is_paused: bool) -> None:
        """Pause or resume a camera soon, unless a reload has removed it by then."""

        def on_loop() -> None:
            if camera := self.cameras.get(name):
                action = camera.pause if is_paused else camera.resume
                action()

        self._loop.call_soon_threadsafe(on_loop)
        if emitter := self.bus.emitters.get(name):
            self.modes.snooze(emitter.info.id, None)

    def alert_image(self, alert: AlertEvent) -> bytes | None:
        """The JPEG that was published with it, or else its object's scene."""
        jpeg = self.bus.writer.unsaved_alert_image(alert)
        with suppress(SightdError):
            jpeg = jpeg or self.bus.query.alert_image(alert)
        return jpeg or (self.outlined_scene(alert["object"]["id"]) if alert["object"] else None)

    def current_view(self, camera: str, object_id: int | None = None) -> bytes | None:
        """A JPEG of what the camera shows now, with that object outlined if it is there."""
        control, emitter = self.cameras.get(camera), self.bus.emitters.get(camera)
        view = control.view_from_thread(MAX_SCENE_PX) if control else None
        if not (view and emitter):
            return None
        jpeg = view.image
        boxes = emitter.positions.boxes if emitter.positions else {}
        if object_id is None or object_id not in boxes:
            return jpeg
        with suppress(SightdError):
            return SceneImage(jpeg, tuple(boxes[object_id]), view.source_size).outlined()
        return None

    def snapshot(self, object_id: int) -> bytes | None:
        """The JPEG of the object's best shot so far, cropped."""
        for image in self._unsaved_images(object_id):
            if image.snapshot:
                return image.snapshot.jpeg
        with suppress(SightdError):  # the writer reports what is wrong with the log
            return self.bus.objects.snapshot(object_id)
        return None

    def scene(self, object_id: int) -> SceneImage | None:
        """The object's whole frame at its last change that could fire an alert, or else at its best."""
        unsaved = self._unsaved_images(object_id)
        for image in unsaved:
            if image.kind == "entry":
                return image.scene
        with suppress(SightdError):
            if stored := self.bus.objects.scene(object_id, prefer="entry"):
                return stored
        return unsaved[0].scene if unsaved else None

    def outlined_scene(self, object_id: int) -> bytes | None:
        """`scene` as a JPEG with the object's box, unless it is missing or damaged."""
        scene = self.scene(object_id)
        with suppress(SightdError):
            return scene.outlined() if scene else None
        return None

    def _unsaved_images(self, object_id: int) -> list[ObjectImage]:
        """Newest first. With these, a slow or full disk costs no alert its image."""
        return [image for image in reversed(self.bus.writer.unsaved_images()) if image.object_id == object_id]
