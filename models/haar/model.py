"""A Viola-Jones cascade: stages of small trees that compare weighted rectangle sums."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from sightd.models.errors import ModelError
from sightd.models.model import DEFAULT_MIN_SIZE_FRACTION, MAX_LABEL_LENGTH, Role, is_label

MAX_SIDE = 256
"""Of the window, in pixels. The sum of its squared pixels then fits 32 bits."""
MAX_STAGES = 256
MAX_NODES = 50_000
MAX_TREE_NODES = 64
MAX_AREA = 50_000_000
"""Of all rectangles together, which bounds the memory that a cascade needs."""
MAX_NUMBER = 1e6
"""No weight, split, vote or threshold is larger, so that no sum overflows."""


class Rectangle(NamedTuple):
    """Upright, x and y are its top left corner. Tilted by 45 degrees they are its top corner, from
    which `width` runs down to the right and `height` down to the left."""

    x: int
    y: int
    width: int
    height: int
    weight: float

    def corners(self, tilted: bool) -> tuple[tuple[int, int], ...]:
        """The x, y of four entries of an integral image; the sum is first - second - third + fourth."""
        x, y, width, height, _ = self
        if tilted:
            bottom = x + width - height, y + width + height
            return (x, y), (x + width, y + width), (x - height, y + height), bottom
        return (x, y), (x + width, y), (x, y + height), (x + width, y + height)


class Feature(NamedTuple):
    """The weighted sum of its rectangles, divided by the window's contrast: the area times the standard
    deviation of the window without its outermost pixels."""

    rectangles: tuple[Rectangle, ...]
    tilted: bool = False


class Node(NamedTuple):
    """Leads to `below` if the feature is less than `split`, else to `above`: a vote, or another node."""

    feature: Feature
    split: float
    below: "Node | float"
    above: "Node | float"

    def walk(self) -> Iterator["Node"]:
        """This node and all under it, parents first."""
        yield self
        for child in (self.below, self.above):
            if isinstance(child, Node):
                yield from child.walk()


class Stage(NamedTuple):
    """A window passes if the votes of the trees add up to `threshold`."""

    trees: tuple[Node, ...]
    threshold: float

    def nodes(self) -> list[Node]:
        return [node for tree in self.trees for node in tree.walk()]


@dataclass(frozen=True, eq=False)
class HaarCascade:
    """Checked when made, because the kernels don't check bounds. The object fills the whole window."""

    kind: ClassVar[str] = "haar"
    role: ClassVar[Role] = "object"

    label: str
    width: int
    height: int
    stages: tuple[Stage, ...] = field(repr=False)
    is_mobile: bool = False
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """How it was trained, for display; empty for a cascade from elsewhere."""

    threshold: ClassVar[float] = 0.5
    """The score between groups of three and four windows, as OpenCV's default `minNeighbors` has it."""

    @property
    def aspect(self) -> float:
        return self.width / self.height

    @property
    def labels(self) -> tuple[str, ...]:
        return (self.label,)

    def smallest_size(self, min_size: float | None, frame_height: int) -> float:
        """As in OpenCV, the image is never enlarged."""
        return max(min_size or DEFAULT_MIN_SIZE_FRACTION * frame_height, self.height)

    def describe(self) -> dict[str, Any]:
        return {
            "label": self.label,
            "object_size": f"{self.width}x{self.height}",
            "features": "Haar",
            "stages": len(self.stages),
            "trees": sum(len(stage.trees) for stage in self.stages),
            "verifier": None,
            "threshold": self.threshold,
            "objects_move": self.is_mobile,
            "training": dict(self.metadata) or None,
        }

    def __post_init__(self) -> None:
        if not is_label(self.label):
            raise ModelError(f"a label is 1 to {MAX_LABEL_LENGTH} printable characters")
        if not (3 <= self.width <= MAX_SIDE and 3 <= self.height <= MAX_SIDE):
            raise ModelError(f"the window is {self.width}x{self.height}; its sides must be 3 to {MAX_SIDE}")
        if not 1 <= len(self.stages) <= MAX_STAGES:
            raise ModelError(f"it has {len(self.stages)} stages; there must be 1 to {MAX_STAGES}")
        area = 0
        for number, stage in enumerate(self.stages):
            try:
                area += self._check_stage(stage)
            except ModelError as error:
                raise ModelError(f"stage {number} {error}") from None
        if area > MAX_AREA:
            raise ModelError(f"its rectangles cover more than {MAX_AREA:,} pixels in all")

    def _check_stage(self, stage: Stage) -> int:
        """Returns the area of its rectangles."""
        if not stage.trees:
            raise ModelError("has no trees")
        if any(len(list(tree.walk())) > MAX_TREE_NODES for tree in stage.trees):
            raise ModelError(f"has a tree of more than {MAX_TREE_NODES} nodes")
        numbers, area = [stage.threshold], 0
        for (rectangles, tilted), split, *children in stage.nodes():
            if not 1 <= len(rectangles) <= 3:
                raise ModelError(f"has a feature of {len(rectangles)} rectangles; there must be 1 to 3")
            numbers += [split, *(child for child in children if not isinstance(child, Node))]
            for rectangle in rectangles:
                inside = (
                    0 <= x <= self.width and 0 <= y <= self.height for x, y in rectangle.corners(tilted)
                )
                if min(rectangle.width, rectangle.height) < 0 or not all(inside):
                    raise ModelError(f"has a rectangle outside the window: {rectangle[:4]}")
                numbers.append(rectangle.weight)
                area += rectangle.width * rectangle.height
        if not all(abs(number) <= MAX_NUMBER for number in numbers):
            raise ModelError(f"has a number that is not between -{MAX_NUMBER:,.0f} and {MAX_NUMBER:,.0f}")
        return area
