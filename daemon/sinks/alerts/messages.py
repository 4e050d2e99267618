"""Alerts and rules in words."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from sightd.daemon.cameras.settings import DEFAULT_TRIGGER_LABEL
from sightd.daemon.events.types import AlertEvent, ObjectEvent
from sightd.daemon.sinks.alerts.rules import Rule
from sightd.daemon.sinks.alerts.schedule import DAY_NAMES
from sightd.daemon.sinks.alerts.settings import RuleSettings
from sightd.daemon.sinks.alerts.template import fill_template
from sightd.pipeline.stream.types import LineCrossing

LATE_AFTER_S = 10
MAX_SUMMARY_LINES = 10


class Sighting(NamedTuple):
    """What has fired a rule."""

    event: ObjectEvent
    zones: Sequence[str]
    crossing: LineCrossing | None
    dwell: float
    matching: Sequence[str]
    """The label of each object that matches."""


def own_message(rule: Rule, camera: str, now: float, **values: object) -> str | None:
    """The rule's `message`, if it has one."""
    if not rule.settings.message:
        return None
    clock = f"{datetime.fromtimestamp(now):%H:%M}"
    return fill_template(
        rule.settings.message, rule=rule.name, camera=camera, time=clock, mode=rule.modes.current, **values
    )


def object_message(rule: Rule, sighting: Sighting, now: float) -> str:
    event, crossing = sighting.event, sighting.crossing
    return own_message(
        rule,
        event["camera"],
        now,
        label=event["label"],
        name=event.get("identity") or event["label"],
        zone=_listed(sighting.zones, "and"),
        line=crossing and crossing["line"],
        direction=crossing and crossing["direction"],
        dwell=round(sighting.dwell),
        count=len(sighting.matching),
    ) or _default_message(rule.settings, sighting)


def _default_message(rule: RuleSettings, sighting: Sighting) -> str:
    event, crossing = sighting.event, sighting.crossing
    if event.get("triggered"):
        cause = "" if event["label"] == DEFAULT_TRIGGER_LABEL else f": {event['label']}"
        return f"Camera {event['camera']} was triggered{cause}."
    zones = _named("zone", sighting.zones, "and") if sighting.zones else ""
    inside = zones and f" in {zones}"
    if rule.min_count and (count := len(sighting.matching)) > 1:
        what = _plural(event["label"]) if len(set(sighting.matching)) == 1 else "objects"
        return f"{count} {what} were seen{inside if rule.zones else ''} on camera {event['camera']}."
    actions = [f"crossed line {crossing['line']} going {crossing['direction']}"] if crossing else []
    if rule.when == "arrives":
        actions.append(f"arrived{inside}")
    elif rule.when == "leaves":
        actions.append(f"left {zones}".rstrip())
    elif rule.min_dwell:
        actions.append(
            f"has been{inside if rule.zones else ' in view'} for {_seconds(round(sighting.dwell))}"
        )
    elif zones or not crossing:
        actions.append(f"was seen{inside}")
    subject = event.get("identity") or _capitalised(_with_article(event["label"]))
    return f"{subject} {' and '.join(actions)} on camera {event['camera']}."


def offline_message(camera: str, minutes: float, reason: str | None) -> str:
    return f"Camera {camera} has been offline for {_minutes(minutes)}{f': {reason}' if reason else ''}."


def online_message(camera: str) -> str:
    return f"Camera {camera} is back online."


def tamper_message(camera: str, is_back: bool, reason: str) -> str:
    if is_back:
        return f"Camera {camera} is back: {reason}."
    return f"Check camera {camera}: {reason}."


def trial_message(rule: str) -> str:
    return f"This is a test of the alert rule {rule}."


def is_late(alert: AlertEvent, now: float) -> bool:
    return now - alert["time"] > LATE_AFTER_S


def notification_text(alerts: Sequence[AlertEvent], now: float) -> str:
    """One alert, with its time if it is late, or a summary of several."""
    first, last = alerts[0], alerts[-1]
    if len(alerts) == 1:
        delay = f" This happened at {_clock_time(last, now)}; the alert was delayed."
        return last["message"] + (delay if is_late(last, now) else "")
    listed = alerts[-MAX_SUMMARY_LINES:]
    heading = f"{len(alerts)} alerts from {_clock_time(first, now)} to {_clock_time(last, now)} were delayed."
    if len(listed) < len(alerts):
        heading += f" The last {len(listed)}:"
    return "\n".join([heading, *(f"{_clock_time(alert, now)} {alert['message']}" for alert in listed)])


def describe_rule(rule: RuleSettings) -> str:
    """Such as "A person in zone porch on camera door, 22:00-06:00"."""
    cameras = _named("camera", rule.cameras) if rule.cameras else "any camera"
    causes = []
    if rule.is_about_objects:
        causes.append(f"{_describe_objects(rule)} on {cameras}")
    if rule.offline_minutes:
        causes.append(f"{cameras} offline for {_minutes(rule.offline_minutes)}")
    if rule.tamper:
        causes.append(f"{cameras} tampered with")
    parts = [", or ".join(causes)]
    if rule.hours:
        parts.append(_listed(map(str, rule.hours), "and"))
    if rule.days:
        days = _listed((DAY_NAMES[day][:3] for day in sorted(rule.days)), "and")
        parts.append(f"starting on {days}" if rule.hours else f"on {days}")
    if rule.modes:
        parts.append(f"in {_named('mode', rule.modes)}")
    description = ", ".join(parts)
    return description if rule.names else _capitalised(description)


def _describe_objects(rule: RuleSettings) -> str:
    words = [_listed(rule.names or map(_with_article, rule.labels), "or") or "anything"]
    if rule.min_count and rule.min_count > 1:
        kinds = _listed(rule.names or map(_plural, rule.labels), "or") or "objects"
        words = [f"{rule.min_count} or more {'of ' if rule.names else ''}{kinds}"]
    if rule.when:
        words.append({"arrives": "arriving", "leaves": "leaving"}[rule.when])
    if rule.zones:
        words.append(("" if rule.when == "leaves" else "in ") + _named("zone", rule.zones))
    if rule.min_dwell:
        words.append(f"{'after' if rule.when else 'for'} {_seconds(rule.min_dwell)}")
    if rule.lines:
        words.append(f"crossing {_named('line', rule.lines)}")
    if rule.direction:
        words.append(f"going {rule.direction}")
    return " ".join(words)


def _clock_time(alert: AlertEvent, now: float) -> str:
    local = datetime.fromtimestamp(alert["time"])
    is_today = local.date() == datetime.fromtimestamp(now).date()
    return f"{local:%H:%M:%S}" if is_today else f"{local:%H:%M:%S} on {local:%a} {local.day} {local:%b}"


def _with_article(label: str) -> str:
    if label == "motion":
        return label
    return f"{'an' if label[0].lower() in 'aeiou' else 'a'} {label}"


def _plural(label: str) -> str:
    irregular = {"person": "people", "motion": "moving things", "sheep": "sheep"}
    return irregular.get(label, label + ("es" if label.endswith(("s", "x", "ch", "sh")) else "s"))


def _seconds(count: float) -> str:
    if count >= 120:
        return _minutes(round(count / 60, 1))
    return "1 second" if count == 1 else f"{count:g} seconds"


def _capitalised(text: str) -> str:
    return text[0].upper() + text[1:]


def _minutes(count: float) -> str:
    return "1 minute" if count == 1 else f"{count:g} minutes"


def _named(kind: str, names: Sequence[str], conjunction: str = "or") -> str:
    plural = "s" if len(names) > 1 and conjunction == "and" else ""
    return f"{kind}{plural} {_listed(names, conjunction)}"


def _listed(items: Iterable[str], conjunction: str) -> str:
    words = list(items)
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}" if len(words) > 1 else "".join(words)
