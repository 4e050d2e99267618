"""An `[alerts.NAME]` table of the config."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, SecretStr, model_validator

from sightd.daemon.cameras.settings import CameraName
from sightd.daemon.config_fields import Credential, Table, as_list, read_text
from sightd.daemon.modes import ModeNames
from sightd.daemon.sinks.alerts.schedule import DailyPeriod, parse_days
from sightd.daemon.sinks.alerts.targets import AppriseTarget, Target, WebhookTarget
from sightd.daemon.sinks.alerts.template import check_template
from sightd.models.errors import SightdError

MAX_RULES = 128
MAX_TARGETS = 128
"""Of all rules together."""
MAX_RECIPIENTS = 512
"""Of all targets together, since each has a thread."""
MAX_LIST_LENGTH = 256


def _parse_days(value: Any) -> frozenset[int]:
    entries = value if isinstance(value, list) else [value]
    return parse_days([str(entry) for entry in entries])


def _check_name(name: str) -> str:
    if "://" in name:  # later messages quote the name
        raise ValueError("expected a name, not a URL")
    return name.strip()


Name = Annotated[str, Field(min_length=1, max_length=100), AfterValidator(_check_name)]
Names = Annotated[tuple[Name, ...], BeforeValidator(as_list), Field(max_length=MAX_LIST_LENGTH)]
Hours = Annotated[
    tuple[Annotated[DailyPeriod, PlainValidator(DailyPeriod.parse, json_schema_input_type=str)], ...],
    BeforeValidator(as_list),
    Field(max_length=MAX_LIST_LENGTH),
]
Days = Annotated[frozenset[int], PlainValidator(_parse_days, json_schema_input_type=list[str])]
_ANY_CASE = BeforeValidator(lambda value: str(value).strip().lower())
Direction = Annotated[Literal["in", "out"], _ANY_CASE]
When = Annotated[Literal["arrives", "leaves"], _ANY_CASE]


class RuleSettings(Table):
    """Every key that is given must match. A list holds alternatives, and an empty one allows anything."""

    cameras: Names = ()
    labels: Names = ()
    zones: Names = ()
    lines: Names = ()
    direction: Direction | None = None
    names: Names = ()
    """Of a gallery."""
    min_dwell: float | None = Field(default=None, ge=0)
    """Seconds in one of its zones, or without zones, in view."""
    min_count: int | None = Field(default=None, ge=1, le=256)
    """Objects that match at once."""
    when: When | None = None
    """It has come and stopped, or has stood and gone. By default, as soon as it matches."""
    modes: ModeNames = ()
    hours: Hours = ()
    days: Days = frozenset()
    cooldown: float = Field(default=10, ge=0)
    """Seconds after an alert in which the rule doesn't fire again for the same camera."""
    offline_minutes: float | None = Field(default=None, gt=0)
    tamper: bool = False
    """Fire when a camera is covered, blinded, blurred, turned or frozen."""
    message: Annotated[str, AfterValidator(check_template)] | None = None
    notify: Annotated[tuple[SecretStr, ...], BeforeValidator(as_list), Field(max_length=MAX_TARGETS)] = ()
    notify_file: Credential | None = None
    webhook: SecretStr | None = None
    webhook_file: Credential | None = None
    _targets: tuple[Target, ...] = ()

    @property
    def targets(self) -> tuple[Target, ...]:
        return self._targets

    @property
    def is_about_objects(self) -> bool:
        """A rule for outages or tampering is about objects too only if it says which."""
        conditions = (
            self.labels,
            self.zones,
            self.lines,
            self.names,
            self.min_dwell,
            self.min_count,
            self.when,
        )
        return not (self.offline_minutes or self.tamper) or any(conditions)

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if self.direction and not self.lines:
            raise ValueError("direction: it applies to lines, and the rule names none")
        if self.when == "leaves" and self.min_count:
            raise ValueError('min_count: it counts objects that are there, so it does not go with "leaves"')
        return self

    @model_validator(mode="after")
    def _parse_targets(self) -> Self:
        if self.webhook is not None and self.webhook_file:
            raise ValueError("give webhook or webhook_file, not both")
        targets = [_parse(AppriseTarget.parse, place, url) for place, url in self._notify_urls()]
        targets += [_parse(WebhookTarget.parse, place, url) for place, url in self._webhook_urls()]
        self._targets = tuple(dict.fromkeys(targets))
        return self

    def _notify_urls(self) -> Iterator[tuple[str, str]]:
        for number, url in enumerate(self.notify, 1):
            yield f"notify, URL {number}", url.get_secret_value()
        if self.notify_file:
            yield from _read_urls("notify_file", self.notify_file, MAX_TARGETS)

    def _webhook_urls(self) -> Iterator[tuple[str, str]]:
        if self.webhook is not None:
            yield "webhook", self.webhook.get_secret_value()
        if self.webhook_file:
            yield from _read_urls("webhook_file", self.webhook_file, 1)


def is_among(name: str | None, wanted: tuple[str, ...]) -> bool:
    """Whether a rule's list allows a name, in any case."""
    return not wanted or (name is not None and name.casefold() in map(str.casefold, wanted))


def _read_urls(key: str, path: Path, limit: int) -> list[tuple[str, str]]:
    """One on each line, with its place for error messages."""
    try:
        lines = [line.strip() for line in read_text(path).splitlines()]
    except SightdError as error:
        raise ValueError(f"{key}: {error}") from None
    urls = [
        (f"{key}: {path}, line {number}", line)
        for number, line in enumerate(lines, 1)
        if line and not line.startswith("#")
    ]
    if not urls:
        raise ValueError(f"{key}: {path} holds no URL")
    if len(urls) > limit:
        raise ValueError(f"{key}: {path} holds {len(urls)} URLs, and the limit is {limit}")
    return urls


def _parse(parse: Callable[[str], Target], place: str, url: str) -> Target:
    try:
        return parse(url.strip())
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None


def _limit_targets(rules: dict[str, RuleSettings]) -> dict[str, RuleSettings]:
    if sum(len(rule.targets) for rule in rules.values()) > MAX_TARGETS:
        raise ValueError(f"the rules have more than the limit of {MAX_TARGETS} targets in all")
    if sum(len(target.recipients) for rule in rules.values() for target in rule.targets) > MAX_RECIPIENTS:
        raise ValueError(f"the rules have more than the limit of {MAX_RECIPIENTS} recipients in all")
    return rules


Rules = Annotated[dict[CameraName, RuleSettings], Field(max_length=MAX_RULES), AfterValidator(_limit_targets)]
