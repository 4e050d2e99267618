"""A neural network that detects many classes."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, Self

from sightd.models.model import DEFAULT_MIN_SIZE_FRACTION, Role

STRIDE = 32
"""Every network's `stride` is a multiple of this."""
MAX_UPSCALING = 4

Layout = Literal["yolox", "yolox-decoded", "ultralytics", "ultralytics-end-to-end"]
"""What a network takes and returns.

| Layout | Input | Output |
|---|---|---|
| `yolox` | BGR, 0 to 255 | (cells, 5 + classes): offset in the cell, log size, objectness, class scores |
| `yolox-decoded` | BGR, 0 to 255 | The same, but the centre and size are in pixels |
| `ultralytics` | RGB, 0 to 1 | (4 + classes, cells): centre and size in pixels, class scores |
| `ultralytics-end-to-end` | RGB, 0 to 1 | (boxes, 6): corners in pixels, score, class |
"""

COCO_CLASSES = tuple(
    """
    person bicycle car motorcycle airplane bus train truck boat traffic_light fire_hydrant stop_sign
    parking_meter bench bird cat dog horse sheep cow elephant bear zebra giraffe backpack umbrella handbag tie
    suitcase frisbee skis snowboard sports_ball kite baseball_bat baseball_glove skateboard surfboard
    tennis_racket bottle wine_glass cup fork knife spoon bowl banana apple sandwich orange broccoli carrot
    hot_dog pizza donut cake chair couch potted_plant bed dining_table toilet tv laptop mouse remote keyboard
    cell_phone microwave oven toaster sink refrigerator book clock vase scissors teddy_bear hair_drier
    toothbrush
    """.split()  # noqa: SIM905
)


def as_label(class_name: str) -> str:
    """One spelling for a class, however it is typed: "Traffic Light" is `traffic_light`."""
    return re.sub(r"[\s_-]+", "_", class_name.strip().lower())


@dataclass(frozen=True, eq=False)
class NetworkModel:
    kind: ClassVar[str] = "onnx"
    role: ClassVar[Role] = "network"
    threshold: ClassVar[float] = 0.4
    is_mobile: ClassVar[bool] = False
    height: ClassVar[float] = 32
    aspect: ClassVar[float] = 1

    name: str
    """The file's, for messages."""
    graph: bytes = field(repr=False)
    """An ONNX model with one input and one output."""
    layout: Layout
    input_size: tuple[int, int]
    """The width and height that it was exported for."""
    is_fixed_size: bool
    """Whether it takes no other size."""
    classes: tuple[str, ...]
    """All that it knows, in the order of its output."""
    labels: tuple[str, ...]
    """The classes that the user asked for."""
    stride: int = STRIDE
    """That of its coarsest grid. The sides of its input are multiples of this."""

    def with_labels(self, labels: Iterable[str]) -> Self:
        """The same network, asked for those of `labels` that it knows."""
        return replace(self, labels=tuple(label for label in dict.fromkeys(labels) if label in self.classes))

    def smallest_size(self, min_size: float | None, frame_height: int) -> float:
        return max(min_size or DEFAULT_MIN_SIZE_FRACTION * frame_height, self.height / MAX_UPSCALING)

    def describe(self) -> dict[str, Any]:
        width, height = self.input_size
        return {
            "label": self.classes[0] if len(self.classes) == 1 else f"{len(self.classes)} classes",
            "features": "neural network",
            "layout": self.layout,
            "input_size": f"{width}x{height}",
            "fixed_size": self.is_fixed_size,
            "threshold": self.threshold,
            "classes": list(self.classes),
        }
