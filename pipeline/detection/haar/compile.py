"""From a Haar cascade to the flat tables that its kernel runs."""

import math
from collections.abc import Iterable, Iterator
from itertools import combinations
from weakref import WeakKeyDictionary

import numpy as np

from sightd.models.haar.model import Feature, HaarCascade, Node, Rectangle, Stage
from sightd.pipeline.detection.haar.kernels.features import CORNERS, FEATURE_SCALE, NODE, STAGE, PackedHaar
from sightd.pipeline.detection.haar.kernels.integrals import LANES

_MAX_PIXELS = 0xFFFF // 0xFF
"""In a term, so that its sum fits 16 bits."""
_STAGE_SLACK = np.float32(1e-5)
"""OpenCV lowers every stage's threshold by this."""
_TERMS_IN_PLACE = 512
"""Stages beyond this many terms run only in batches, which spares placing their corners in every tile."""
_COPY_COST, _COPY_COST_IN_PLACE = 1.0, 0.6
"""What copying one entry into a batch costs, in terms run there or in place, roughly."""

_packed_cascades: WeakKeyDictionary[HaarCascade, PackedHaar] = WeakKeyDictionary()


def pack_haar(cascade: HaarCascade) -> PackedHaar:
    """Made once, and kept for as long as the cascade is."""
    if cascade not in _packed_cascades:
        tables = _Tables(cascade.width, cascade.height)
        for stage in cascade.stages:
            tables.add_stage(stage)
        _packed_cascades[cascade] = tables.pack()
    return _packed_cascades[cascade]


def pack_features(width: int, height: int, features: Iterable[Feature]) -> PackedHaar:
    """Without stages, so not for a scan. The features must lie inside the window."""
    tables = _Tables(width, height)
    for feature in features:
        tables.add_feature(feature)
    return tables.pack()


class _Tables:
    def __init__(self, width: int, height: int) -> None:
        self.width, self.height = width, height
        self.corners: list[tuple[int, int, bool]] = []
        self.weights: list[float] = []
        self.nodes: list[tuple[int, float, int, int, int, bool]] = []
        self.stages: list[tuple[int, int, int, int]] = [(1, 0, 0, 0)]
        inner = Rectangle(1, 1, width - 2, height - 2, 1)
        self._add_term(inner, tilted=False)
        self.add_feature(Feature((inner,)))

    def pack(self) -> PackedHaar:
        width, height = self.width, self.height
        nodes, stages = np.array(self.nodes, NODE), np.array(self.stages, STAGE)
        xs, ys, planes = corners = np.array(self.corners, np.int32).T
        in_batch = ((planes * (height + 1) + ys) * (width + 1) + xs) * LANES

        # A queued window pays its part of a copy and of the stage; the others pay for the whole stage.
        ends = nodes["end"][stages["end"] - 1]
        terms, entries = np.diff(ends, prepend=0), (int(planes.max()) + 1) * (width + 1) * (height + 1)
        stages["min_lanes"] = np.ceil(LANES * terms / (terms + entries * _COPY_COST))
        stages["min_lanes_in_place"] = np.ceil(LANES * terms / (terms + entries * _COPY_COST_IN_PLACE))
        in_place = max(2, int(np.searchsorted(ends, _TERMS_IN_PLACE)))
        stages["min_lanes_in_place"][in_place:] = LANES + 1
        return PackedHaar(
            width,
            height,
            int(planes.max()) + 1,
            corners[:, : 4 * ends[:in_place][-1]].copy(),
            in_batch.astype(np.uint32).view(CORNERS),
            np.array(self.weights, np.float32),
            np.array(self.weights).astype(np.int64).astype(np.uint16),
            nodes,
            stages,
        )

    def add_stage(self, stage: Stage) -> None:
        """Leaf values become integer gains over the score of a window that is above every split."""
        nodes = stage.nodes()
        max_gain = sum(abs(_gain(node)) for node in nodes)
        unit = max(max_gain, 1e-9) / 2**30
        # Integer sums don't depend on the order, and similar trees in a row help branch prediction.
        for tree in sorted(stage.trees, key=_shape):
            self._add_tree(tree, unit, depth=0, branch=0)
        needed = float(np.float32(stage.threshold) - _STAGE_SLACK) - sum(map(_last_vote, stage.trees))
        threshold = min(max(math.ceil(needed / unit), -(2**31)), 2**31 - 1)
        self.stages.append((len(self.nodes), threshold, 0, 0))

    def _add_tree(self, node: Node, unit: float, depth: int, branch: int) -> None:
        is_narrow = _is_narrow(node.feature)
        self._add_terms(node.feature, is_narrow)
        children = 2 * depth + 1 if isinstance(node.below, Node) or isinstance(node.above, Node) else 0
        split, gain = float(np.float32(node.split)) * FEATURE_SCALE, round(_gain(node) / unit)
        self.nodes.append((len(self.weights), split, gain, branch, children, is_narrow))
        for side, child in enumerate((node.below, node.above)):
            if isinstance(child, Node):
                self._add_tree(child, unit, depth + 1, children + side)

    def add_feature(self, feature: Feature) -> None:
        self._add_terms(feature, is_narrow=False)
        self.nodes.append((len(self.weights), 0, 0, 0, 0, False))

    def _add_terms(self, feature: Feature, is_narrow: bool) -> None:
        for term in _terms(feature, is_narrow):
            self._add_term(term, feature.tilted)

    def _add_term(self, term: Rectangle, tilted: bool) -> None:
        self.corners += [(x, y, tilted) for x, y in term.corners(tilted)]
        self.weights.append(term.weight)


def _last_vote(child: Node | float) -> float:
    return _last_vote(child.above) if isinstance(child, Node) else float(np.float32(child))


def _gain(node: Node) -> float:
    return _last_vote(node.below) - _last_vote(node.above)


def _shape(tree: Node) -> list[tuple[bool, int]]:
    return [(_is_narrow(node.feature), len(node.feature.rectangles)) for node in tree.walk()]


def _is_narrow(feature: Feature) -> bool:
    """Whether its value is a whole number that fits 16 bits, whatever the pixels."""
    first, *others = feature.rectangles
    if any(rectangle.weight % 1 for rectangle in feature.rectangles):
        return False
    areas = [part.width * part.height * (1 + feature.tilted) for part in feature.rectangles]
    weights = [part.weight for part in feature.rectangles]
    if _are_apart_inside(
        others, first, feature.tilted
    ):  # As in OpenCV's features. The weights partly cancel.
        areas[0] -= sum(areas[1:])
        weights[1:] = [first.weight + weight for weight in weights[1:]]
    parts = [0xFF * area * weight for area, weight in zip(areas, weights, strict=True)]
    return max(sum(max(part, 0) for part in parts), sum(max(-part, 0) for part in parts)) <= 0x7FFF


def _are_apart_inside(inner: list[Rectangle], outer: Rectangle, tilted: bool) -> bool:
    def shared_area(a: Rectangle, b: Rectangle) -> float:
        x, y = b.x - a.x, b.y - a.y
        along, across = ((y + x) / 2, (y - x) / 2) if tilted else (x, y)
        width = min(a.width, along + b.width) - max(along, 0)
        return max(width, 0) * max(min(a.height, across + b.height) - max(across, 0), 0)

    are_inside = all(shared_area(outer, part) == part.width * part.height for part in inner)
    return are_inside and not any(shared_area(a, b) for a, b in combinations(inner, 2))


def _terms(feature: Feature, is_narrow: bool) -> list[Rectangle]:
    terms = list(feature.rectangles)
    if not is_narrow:
        terms = [term for rectangle in terms for term in _split(rectangle, feature.tilted)]
    return terms if len(terms) > 1 else [*terms, Rectangle(0, 0, 0, 0, 0)]


def _split(rectangle: Rectangle, tilted: bool) -> Iterator[Rectangle]:
    """Halve the longer side until the pieces are small enough. A tilted one covers twice the pixels."""
    _, _, width, height, weight = rectangle
    if width * height * (1 + tilted) <= _MAX_PIXELS:
        yield rectangle
        return
    first = rectangle._replace(width=width // 2) if width > height else rectangle._replace(height=height // 2)
    _, right, down, _ = first.corners(tilted)
    if width > height:
        second = Rectangle(*right, width - first.width, height, weight)
    else:
        second = Rectangle(*down, width, height - first.height, weight)
    yield from _split(first, tilted)
    yield from _split(second, tilted)
