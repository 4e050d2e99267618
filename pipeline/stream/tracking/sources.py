"""Each kind of detector's output as measurements."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sightd.pipeline.detections import Boxes, Detections
from sightd.pipeline.stream.geometry import Box, Region, area, centre, clipped, intersection, iou, size
from sightd.pipeline.stream.labels import class_of, is_exclusive
from sightd.pipeline.stream.params import EXISTENCE, FILTER
from sightd.pipeline.stream.tracking.evidence import CASCADE_FLOOR, NETWORK_FLOOR
from sightd.pipeline.stream.tracking.existence import logit
from sightd.pipeline.stream.tracking.measurements import (
    BODY_HEIGHT,
    BODY_WIDTH,
    Measurement,
    NetworkCrop,
    Search,
    Source,
    suppress,
)
from sightd.pipeline.stream.tracking.object_class import ObjectClass
from sightd.pipeline.stream.types import SearchPlan
from sightd.pipeline.stream.view import CameraView

MIN_HEIGHT_TOLERANCE = 0.8
"""An object of just the minimum height may get a somewhat shorter box."""
_BODY_ERRORS = [FILTER.silhouette * each for each in (1, 0.5, 1, 2)]
"""A head and shoulders show where the top is, and little of where the feet are."""
_CASCADE_SOURCES: dict[str, Source] = {"object": "cascade", "part": "part"}


class Detection(NamedTuple):
    box: Box
    score: float
    label: str
    model: int


def rows_of(found: Detections) -> list[Detection]:
    if not len(found):
        return []
    boxes = map(tuple, found.boxes.astype(float).tolist())
    return list(map(Detection, boxes, found.scores.tolist(), found.labels.tolist(), found.models.tolist()))


def searches(
    object_class: ObjectClass, view: CameraView, plan: SearchPlan, found: Sequence[Detection]
) -> Iterator[Search]:
    """One for each kind of the class's models that was run on this frame."""
    for role, source in _CASCADE_SOURCES.items():
        models = [n for n, model in object_class.models.items() if model.role == role and n in plan.regions]
        if models:
            regions = [region for index in models for region in plan.regions[index].tolist()]
            own = [each for each in found if each.model in models]
            yield _cascade_search(source, object_class, view, regions, own)
    if plan.network in object_class.models:
        assert plan.network is not None
        model = object_class.models[plan.network]
        crops = [
            NetworkCrop(tuple(row[:4]), model.height / row[4]) for row in plan.regions[plan.network].tolist()
        ]
        own = [each for each in found if each.model == plan.network]
        yield _network_search(object_class.name, view.min_height(model), crops, own)


def blob_search(view: CameraView, min_height: float, explained: Boxes, objects: Sequence[Box]) -> Search:
    """The foreground that no other model explains.

    A blob that joins `objects` to each other or to a change of light is split into them.
    """
    frame = NetworkCrop((0, 0, view.width, view.height), 1 / view.background.cell)
    measurements = []
    for blob in view.background.blobs(explained, min_height):
        joined = [box for box in objects if intersection(box, blob) > area(box) / 2]
        if size(blob) >= MIN_HEIGHT_TOLERANCE * min_height:
            is_merged = len(joined) > 1 or any(area(blob) > 2 * area(box) for box in joined)
            boxes = joined if is_merged else [blob]
            measurements += [Measurement(box, 1, is_cut=_cut_edges(box, frame)) for box in boxes]
    return Search("blob", measurements, [(*frame.box, 0, 2 * view.height)])


def _cascade_search(
    source: Source, object_class: ObjectClass, view: CameraView, regions: list[Region], found: list[Detection]
) -> Search:
    measurements = []
    for box, score, _, index in found:
        margin = logit(score) - logit(object_class.models[index].threshold)
        strength = min(margin, -CASCADE_FLOOR) - CASCADE_FLOOR
        if strength <= 0:
            continue
        if source == "cascade":
            measurements.append(Measurement(box, strength))
        elif body := clipped(_body_below(box), view.width, view.height):
            measurements.append(Measurement(body, strength, _BODY_ERRORS, height=box[3] - box[1]))
    is_from_several = len({each.model for each in found}) > 1
    return Search(source, suppress(measurements) if is_from_several else measurements, regions)


def _body_below(part: Box) -> Box:
    x, half_width = centre(part)[0], BODY_WIDTH * (part[2] - part[0]) / 2
    return x - half_width, part[1], x + half_width, part[1] + BODY_HEIGHT * (part[3] - part[1])


def _network_search(name: str, min_height: float, crops: list[NetworkCrop], found: list[Detection]) -> Search:
    """Suppression is across classes too: what is more likely a dog is not also a person."""
    found = [each for each in found if each.box[3] - each.box[1] >= MIN_HEIGHT_TOLERANCE * min_height]
    rivals = [each for each in found if class_of(each.label) != name and is_exclusive(each.label)]
    measurements = [
        Measurement(
            box,
            max(logit(score) - NETWORK_FLOOR, 0.01),
            is_cut=min((_cut_edges(box, crop) for crop in crops), key=sum),
            votes={label: score},
        )
        for box, score, label, _ in found
        if class_of(label) == name
        and not any(each.score > score and iou(box, each.box) > EXISTENCE.duplicate_iou for each in rivals)
    ]
    animals = [(each.box, each.score) for each in rivals if class_of(each.label) == "animal"]
    return Search("network", suppress(measurements), crops=crops, animals=animals)


def _cut_edges(box: Box, crop: NetworkCrop) -> Sequence[bool]:
    (x1, y1, x2, y2), margin = crop.box, 2 / crop.zoom
    if not (x1 <= centre(box)[0] <= x2 and y1 <= centre(box)[1] <= y2):
        return True, True, True, True
    return box[0] < x1 + margin, box[1] < y1 + margin, box[2] > x2 - margin, box[3] > y2 - margin
