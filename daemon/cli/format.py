"""The answers of the admin commands, as text for people."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from itertools import zip_longest
from typing import Any

Report = dict[str, Any]

NOTABLE_DROP_FRACTION = 0.02


def table(rows: Sequence[Sequence[object]]) -> str:
    """Left-aligned columns without borders. Cells are plain text, never markup."""
    from rich.cells import cell_len, set_cell_size  # Rich's own tables take a millisecond for each row

    texts = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip_longest(*texts, fillvalue="")]
    return "\n".join("  ".join(map(set_cell_size, row, widths)).rstrip() for row in texts)


def status(report: Report) -> str:
    uptime = timedelta(seconds=round(report["uptime_seconds"]))
    state = "up" if report["ready"] else "starting"
    remote = sum(worker["kind"] == "remote" for worker in report["workers"])
    lines = [
        f"sightd {report['pid']}, {state} for {uptime}, state in {report['state_dir']}",
        "",
        _camera_table(report["cameras"]),
        *(note for camera in report["cameras"] for note in _camera_notes(camera)),
        *(f"{name} is disabled" for name in report["disabled"]),
        *report["config_warnings"],
        "",
        f"workers: {len(report['workers']) - remote} local, {remote} remote",
        f"mode: {report['mode']}",
        _network_line(report["cameras"]),
        *_event_lines(report["events"]),
        *(_clip_lines(report["clips"]) if report["clips"] else []),
        *map(_sink_line, report["sinks"]),
        *(f"{purpose} on {address}" for purpose, address in report["addresses"].items()),
    ]
    return "\n".join(lines)


def _camera_table(cameras: Sequence[Report]) -> str:
    header = "CAMERA", "STATE", "SIZE", "FPS", "PROCESSED", "DROPPED", "P50 MS", "P99 MS", "OBJECTS", "SOURCE"
    return table([header, *map(_camera_row, cameras)])


def _camera_row(camera: Report) -> list[object]:
    frames = camera["frames"]
    return [
        camera["name"],
        camera["state"],
        "{}x{}".format(*camera["size"]) if camera["size"] else "-",
        camera["fps"],
        frames["processed"],
        frames["dropped"] + frames["failed"],
        *("-" if ms is None else f"{ms:.1f}" for ms in camera["latency_ms"].values()),
        camera["objects"],
        camera["source"],
    ]


def _camera_notes(camera: Report) -> Iterator[str]:
    if camera["state"] == "offline":
        yield f"{camera['name']} is offline: {camera['reason']}"
    elif camera["state"] == "paused" and camera["reason"] != "paused":
        yield f"{camera['name']} is {camera['reason']}"
    elif camera["unstable"]:
        yield f"{camera['name']} is unstable: it keeps disconnecting"
    for note in filter(None, (camera["overload"], camera["keyframe_advice"])):
        yield f"{camera['name']}: {note}"
    if (tamper := camera["tamper"]) and tamper["state"] != "clear":
        yield f"{camera['name']} may have been tampered with: {tamper['reason']}"
    if camera["record_error"]:
        yield f"{camera['name']}: record_source is offline: {camera['record_error']}"
    for warning in camera["warnings"]:
        yield f"{camera['name']}: {warning}"


def _network_line(cameras: Sequence[Report]) -> str:
    users: dict[str, list[str]] = {}
    for camera in cameras:
        users.setdefault(camera["network"] or "none", []).append(camera["name"])
    if len(users) > 1:
        return "network: " + "; ".join(
            f"{network} for {', '.join(names)}" for network, names in users.items()
        )
    return f"network: {next(iter(users), 'none')}"


def _event_lines(events: Report) -> Iterator[str]:
    yield f"event log: seq {events['seq']}, {events['bytes'] / 1e6:.1f} MB"
    yield from (f"event log {kind}: {events[kind]}" for kind in ("error", "notice") if events[kind])
    for line in events["lines"]:
        today = line["today"]
        yield f"{line['camera']}, line {line['line']}: {today['in']} in and {today['out']} out today"


def _clip_lines(clips: Report) -> Iterator[str]:
    size = "size not yet known" if clips["bytes"] is None else f"{clips['bytes'] / 1e6:.1f} MB"
    kept = f", of which {clips['kept_bytes'] / 1e6:.1f} MB kept" if clips["kept_bytes"] else ""
    yield f"clips: {size}{kept}, {clips['error'] or ('with losses' if clips['warnings'] else 'working')}"
    if (days := clips["days_that_fit"]) is not None:
        fit = f"{days:.1f}" if days >= 1 else f"{days:.2g}"
        yield f"clips: {fit} days of continuous video fit; continuous_days is {clips['continuous_days']:g}"
    yield from (f"clips: {warning}" for warning in clips["warnings"])


def _sink_line(sink: Report) -> str:
    parts = [sink.get("target"), sink["error"] or "working"]
    parts += [f"{sink[key]} {key.replace('_', ' ')}" for key in ("waiting", "given_up") if sink.get(key)]
    return f"{sink['name']}: {', '.join(filter(None, parts))}"


def capacity(report: Report) -> str:
    stages = report["ms_a_frame"]
    total = sum(stages.values())
    rows = [
        (stage, f"{ms:6.2f} ms", f"{ms / total:4.0%}") for stage, ms in [*stages.items(), ("total", total)]
    ]
    limits = {
        "cores": f"on its {report['cores']} cores",
        "main process": "in one daemon, which reads its cameras on one core; more daemons can use others",
        "cameras": "in one daemon, which is its limit",
    }
    width, height = report["size"]
    lines = [
        f"{report['source']}: {width}x{height} at {report['fps']:g} fps, for {', '.join(report['labels'])}",
        f"network: {report['network'] or 'none'}",
        "",
        table([("STAGE", "PER FRAME", "SHARE"), *rows]),
        "",
        f"One such camera takes {report['cores_a_camera']:.1%} of a core.",
        f"That is {report['ratio_to_decoding']:.1f} times what decoding it takes.",
        f"This machine can carry {report['cameras']} {limits[report['limit']]}.",
    ]
    if report["disturbed"]:
        lines.append("Other programs kept the machine busy, so the stages look longer than they are.")
    if report["dropped"] > NOTABLE_DROP_FRACTION:
        lines.append(
            f"Even alone it dropped {report['dropped']:.0%} of its frames: raise --min-size, or set --fps."
        )
    return "\n".join(lines)
