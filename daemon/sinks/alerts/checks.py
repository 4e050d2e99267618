"""Finding the names in a rule that no camera has. Such a rule would stay silent for ever."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from sightd.daemon.cameras.registry import CameraRegistry
from sightd.daemon.cameras.settings import CameraConfig
from sightd.daemon.cameras.spec import CameraSpec
from sightd.daemon.modes import find_likely_typos
from sightd.daemon.sinks.alerts.settings import RuleSettings, is_among
from sightd.models.catalog import SHIPPED
from sightd.models.errors import suggest
from sightd.models.network.model import COCO_CLASSES
from sightd.pipeline.stream.settings import Line, Zone


class RuleProblem(NamedTuple):
    text: str
    is_fatal: bool
    """False if the cause may lie outside the config, which must not keep the daemon from starting."""


def find_warnings(cameras: CameraRegistry, rule: RuleSettings) -> list[str]:
    """What keeps a rule from firing, with the cameras as they run now."""
    specs = {name: camera.spec for name, camera in cameras.items()}
    return [problem.text for problem in find_problems(rule, cameras.configs, specs)]


def find_problems(
    rule: RuleSettings, cameras: Mapping[str, CameraConfig], specs: Mapping[str, CameraSpec]
) -> list[RuleProblem]:
    """`specs` has the enabled cameras."""
    typos = [RuleProblem(f"modes: {text}", is_fatal=False) for text in find_likely_typos(rule.modes)]
    return typos + _find_unknown_names(rule, cameras, specs)


def _find_unknown_names(
    rule: RuleSettings, cameras: Mapping[str, CameraConfig], specs: Mapping[str, CameraSpec]
) -> list[RuleProblem]:
    if unknown := list(_unknown("cameras", rule.cameras, cameras, "no camera is named")):
        return [RuleProblem(text, is_fatal=True) for text in unknown]
    chosen = [name for name in cameras if is_among(name, rule.cameras)]
    running = [specs[name] for name in chosen if name in specs]
    if not running:
        return [RuleProblem("cameras: none of its cameras is enabled", is_fatal=False)]

    # What a disabled camera would find is not known.
    are_all_enabled = len(running) == len(chosen)
    names = [name for spec in running for known in spec.names_by_label.values() for name in known]
    labels = [label for spec in running for label in (*spec.labels, *spec.config.trigger_labels)]
    of_triggers = [label for label in rule.labels if _is_of_a_trigger(label, labels)]
    zones = [zone for spec in running for zone in spec.config.zones]
    lines = [line for spec in running for line in spec.config.lines]
    in_models = [
        *_unknown(
            "labels", sorted({*rule.labels} - {*of_triggers}), labels, "none of its cameras has a model for"
        ),
        *_unknown("names", rule.names, names, "none of its cameras has a gallery with"),
    ]
    in_shapes = [
        *_unknown("zones", rule.zones, zones, "none of its cameras has the zone"),
        *_unknown("lines", rule.lines, lines, "none of its cameras has the line"),
    ]
    problems = [RuleProblem(text, are_all_enabled) for text in in_models]
    problems += [RuleProblem(text, are_all_enabled) for text in in_shapes]
    for label in of_triggers:
        text = f"labels: only a trigger can be a {label!r}; if it is one, add it to trigger_labels"
        problems.append(RuleProblem(text, is_fatal=False))
    if not problems:
        problems = [RuleProblem(text, are_all_enabled) for text in _unreachable_names(rule, running)]
    if rule.modes and not any(set(rule.modes) & set(spec.config.modes or rule.modes) for spec in running):
        problems.append(
            RuleProblem("modes: it can never fire, since its cameras are off in them", is_fatal=False)
        )
    if not problems and not any(_can_match(rule, spec) for spec in running):
        text = "labels: it can never fire, since on no one camera do its labels, zones and lines go together"
        problems.append(RuleProblem(text, is_fatal=False))
    return problems


def _unknown(key: str, wanted: Iterable[str], known: Iterable[str], problem: str) -> Iterator[str]:
    choices = sorted(set(known))
    for name in wanted:
        if name.casefold() not in map(str.casefold, choices):
            hint = suggest(name, choices) or f"; there are: {', '.join(choices) or 'none'}"
            yield f"{key}: {problem} {name!r}{hint}"


def _is_of_a_trigger(label: str, known: list[str]) -> bool:
    """Rather than a known label, a typo of one, or that of a model which the camera lacks."""
    return not suggest(label, known) and label.casefold() not in (*SHIPPED, *COCO_CLASSES, "motion")


def _unreachable_names(rule: RuleSettings, specs: Iterable[CameraSpec]) -> Iterator[str]:
    """A gallery names the objects of one label, such as faces, and not the people whom they belong to."""
    galleries = [pair for spec in specs for pair in spec.names_by_label.items()]
    for name in rule.names:
        labels = sorted({str(label) for label, names in galleries if is_among(name, tuple(names))})
        if not any(is_among(label, rule.labels) for label in labels):
            yield (
                f"labels: it can never fire for {name!r}, who is recognised only as a {' or '.join(labels)}; "
                "add that label, or leave labels out"
            )


def _can_match(rule: RuleSettings, spec: CameraSpec) -> bool:
    def allows(shapes: Mapping[str, Zone | Line], wanted: tuple[str, ...], label: str) -> bool:
        matching = (shape for name, shape in shapes.items() if is_among(name, wanted))
        return not wanted or any(shape.applies_to(label) for shape in matching)

    suits_triggers = not (rule.zones or rule.lines or rule.names)
    return any(
        suits_triggers and is_among(label, rule.labels) for label in spec.config.trigger_labels
    ) or any(
        is_among(label, rule.labels)
        and (not rule.names or label in spec.names_by_label)
        and allows(spec.config.zones, rule.zones, label)
        and allows(spec.config.lines, rule.lines, label)
        for label in spec.labels
    )
