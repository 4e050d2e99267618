"""`sightd check`: all that a daemon would refuse, and what each camera delivers or why it doesn't."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sightd.daemon.cameras.setup import keyframe_advice
from sightd.daemon.cameras.spec import CameraSpec
from sightd.daemon.cli.format import table
from sightd.daemon.config import Config, read_config
from sightd.daemon.probe import probe_sources
from sightd.daemon.settings.configuration import load_configuration
from sightd.pipeline.aspect import aspect_advice

log = logging.getLogger(__name__)

CameraReport = dict[str, Any]


def check_config(path: Path, probe: bool) -> list[CameraReport]:
    """A report on each enabled camera. A mistake in the config or its files raises SightdError."""
    configuration = load_configuration(read_config(path))
    configuration.refuse_unknown_names()
    config, specs = configuration.config, configuration.specs
    config.read_key()
    warnings = [*configuration.warnings(), *(str(each.as_error()) for each in configuration.problems)]
    if overridden := [configuration.label(key) for key in configuration.overridden_keys]:
        warnings.append(f"changes saved from the page override {', '.join(overridden)}")
    for warning in *(config.web.warnings() if config.web else ()), *warnings:
        log.warning("%s", warning)
    reports = {
        name: {
            "name": name,
            "source": str(spec.config.video),
            "labels": spec.labels,
            "warnings": _warnings(spec, config),
        }
        for name, spec in specs.items()
    }
    if probe:
        _add_probes(reports, specs)
    return list(reports.values())


def format_reports(path: Path, cameras: Sequence[CameraReport]) -> str:
    rows = []
    for camera in cameras:
        rows.append((camera["name"], camera["source"], ", ".join(camera["labels"]), describe_video(camera)))
        if record := camera.get("record"):
            rows.append(("", record["source"], "(recorded)", describe_video(record)))
    warnings = [f"{camera['name']}: {warning}" for camera in cameras for warning in camera["warnings"]]
    return "\n".join([f"{path} is valid", table(rows) or "it has no cameras", *warnings])


def describe_video(probe: Mapping[str, Any]) -> str:
    if "codec" in probe:
        return "{codec} {width}x{height}, {fps:g} fps".format(**probe)
    return str(probe.get("error", ""))


def _warnings(spec: CameraSpec, config: Config) -> list[str]:
    warnings = list(spec.warnings)
    if spec.config.record_video and not config.clips:
        warnings.append("record_source is used only with a [clips] table or --clips")
    return warnings


def _add_probes(reports: Mapping[str, CameraReport], specs: Mapping[str, CameraSpec]) -> None:
    recorded = {name: source for name, spec in specs.items() if (source := spec.config.record_video)}
    probes = probe_sources(
        [*(spec.config.video for spec in specs.values()), *recorded.values()],
        [specs[name].config.rotate for name in [*specs, *recorded]],
    )
    for (name, spec), probe in zip(specs.items(), probes, strict=False):
        reports[name].update(probe)
        if "likely_aspect" in probe and not spec.config.aspect:
            reports[name]["warnings"].append(aspect_advice(probe["likely_aspect"]))
        if advice := keyframe_advice(spec, probe.get("keyframe_interval")):
            reports[name]["warnings"].append(advice)
    for (name, source), probe in zip(recorded.items(), probes[len(specs) :], strict=True):
        reports[name]["record"] = {"source": str(source), **probe}
        if "error" in probe:
            reports[name].setdefault("error", f"record_source: {probe['error']}")
