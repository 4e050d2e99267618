"""`sightd`, in which a part raises an exception for as long as the file $FAULT_FILE holds that part's name.

The faults in a camera's pipeline hit only frames that are VICTIM_WIDTH pixels wide. Workers get them by
importing WORKER_HOOK as `sitecustomize`.
"""

import os
from pathlib import Path

from sightd.daemon import cli
from sightd.daemon.cameras import camera
from sightd.daemon.events import object_images
from sightd.daemon.sinks.mqtt.sink import MqttSink
from sightd.pipeline.stream.scene import Scene
from sightd.pipeline.video import PacketDecoder

VICTIM_WIDTH = 352
WORKER_HOOK = f"""
import runpy, sys

if "sightd.daemon.workers" in sys.orig_argv:
    runpy.run_path({__file__!r})["inject_into_worker"]()
"""


def inject(fault, owner, name, applies=lambda *_: True):
    original = getattr(owner, name)
    error_class = type(f"{fault.title()}Error", (Exception,), {})  # a repeated error is logged only once

    def faulty(*arguments, **options):
        if Path(os.environ["FAULT_FILE"]).read_text() == fault and applies(*arguments):
            raise error_class(f"injected into {fault}")
        return original(*arguments, **options)

    setattr(owner, name, faulty)


def inject_into_worker():
    inject("decoding", PacketDecoder, "decode", lambda decoder, _: decoder.codec.width == VICTIM_WIDTH)
    inject("planning", Scene, "plan", lambda _, luma, *rest: luma.shape[1] == VICTIM_WIDTH)
    inject("tracking", Scene, "update", lambda _, plan, *rest: plan.luma.shape[1] == VICTIM_WIDTH)
    inject("snapshots", object_images, "encode_images", lambda frame, _: frame.luma.shape[1] == VICTIM_WIDTH)


if __name__ == "__main__":
    inject("mqtt", MqttSink, "deliver")
    inject("page", camera.Camera, "status")
    camera.MAX_RESTART_S = camera.FIRST_RESTART_S
    cli.main()
