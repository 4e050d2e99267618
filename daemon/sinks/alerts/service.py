"""The daemon's handle on alerts: it makes their sinks, and lists, arms and tests rules."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from sightd.daemon.events.protocol import alert_event
from sightd.daemon.events.snapshots import encode_scene
from sightd.daemon.sinks.alerts.delivery import TargetSink
from sightd.daemon.sinks.alerts.matcher import MATCHER_NAME, RuleMatcher
from sightd.daemon.sinks.alerts.messages import describe_rule, trial_message
from sightd.daemon.sinks.alerts.rules import DisarmedRules, Rule
from sightd.daemon.sinks.alerts.settings import RuleSettings, is_among
from sightd.daemon.sinks.alerts.targets import Notification, SendError, Target
from sightd.daemon.sinks.base import Sink
from sightd.daemon.sinks.manager import SinkManager
from sightd.daemon.transport.control import Command, as_command
from sightd.models.errors import SightdError, suggest

log = logging.getLogger(__name__)


class TargetReport(TypedDict):
    name: str
    error: str | None
    warning: str | None


class RuleReport(TypedDict):
    name: str
    armed: bool
    description: str
    last_fired: float | None
    warnings: list[str]
    targets: list[TargetReport]


class AlertService:
    """Use it on the event loop. `find_warnings` says why a rule can't fire with the cameras as they are."""

    def __init__(self, sinks: SinkManager, find_warnings: Callable[[RuleSettings], list[str]]) -> None:
        self.commands: dict[str, Command] = {
            "alerts": as_command(self.rules),
            "arm_alert": self.set_armed,
            "test_alert": self.test,
        }
        self._sinks = sinks
        self._context = sinks.context
        self._find_warnings = find_warnings
        self._disarmed = DisarmedRules(self._context.state_dir)
        self._rules: dict[str, Rule] = {}

    async def apply(self, rules: Mapping[str, RuleSettings], other_sinks: Iterable[Sink] = ()) -> None:
        """Run these rules, and no sinks but theirs and `other_sinks`."""
        has_had_rules = bool(self._rules or rules)
        self._rules = {name: Rule(name, settings, self._disarmed) for name, settings in rules.items()}
        self._context.rules = self._rules
        await self._sinks.apply([*self._create_sinks(), *other_sinks])
        await asyncio.to_thread(self._forget_removed, set(self._sinks.sinks), has_had_rules)
        for name, settings in rules.items():
            for warning in self._find_warnings(settings):
                log.warning("alerts.%s.%s", name, warning)

    def rules(self) -> list[RuleReport]:
        return [self._report(rule) for rule in self._rules.values()]

    async def set_armed(self, rule: str, armed: bool) -> RuleReport:
        chosen = self._named(rule)
        await asyncio.to_thread(chosen.set_armed, armed)
        return self._report(chosen)

    async def test(self, rule: str) -> list[TargetReport]:
        """Send a camera's current view to each target, once. It stores no event, and starts no cooldown."""
        chosen = self._named(rule)
        targets = chosen.settings.targets
        notification = await asyncio.to_thread(self._trial_notification, chosen)
        # Not the loop's own threads, which dead targets would keep from other work.
        threads = ThreadPoolExecutor(len(targets) or 1, "alert-test")
        sending = [asyncio.wrap_future(threads.submit(_try, target, notification)) for target in targets]
        threads.shutdown(wait=False)
        return await asyncio.gather(*sending)

    def _named(self, name: str) -> Rule:
        if name in self._rules:
            return self._rules[name]
        hint = suggest(str(name), self._rules) or f"; there are: {', '.join(self._rules) or 'none'}"
        raise SightdError(f"no alert rule is named {name!r}{hint}")

    def _create_sinks(self) -> Iterator[Sink]:
        if self._rules:
            yield RuleMatcher(lambda: list(self._rules.values()), self._context)
        for rule in self._rules.values():
            for name, target in _by_sink_name(rule).items():
                yield TargetSink(name, rule.name, target, self._context)

    def _forget_removed(self, running: set[str], has_had_rules: bool) -> None:
        """From an old checkpoint, a rule or target that is added again would send all that it had missed.

        A run without any rule, such as one without the config, keeps what is disarmed or waits to be sent.
        """
        folder = self._context.state_dir
        checkpoints = [folder / f"{MATCHER_NAME}.json"]
        if has_had_rules:
            self._disarmed.keep_only(self._rules)
            checkpoints += folder.glob(f"{MATCHER_NAME}/*/*.json")
        for path in checkpoints:
            if str(path.relative_to(folder).with_suffix("")) not in running:
                with suppress(OSError):
                    path.unlink()

    def _report(self, rule: Rule) -> RuleReport:
        statuses = {status["name"]: status for status in self._sinks.status()}
        targets = []
        for name, target in _by_sink_name(rule).items():
            status = statuses.get(name, {})
            targets.append(
                TargetReport(name=target.name, error=status.get("error"), warning=status.get("warning"))
            )
        matcher = self._sinks.sinks.get(MATCHER_NAME)
        return RuleReport(
            name=rule.name,
            armed=rule.is_armed,
            description=describe_rule(rule.settings),
            last_fired=matcher.last_fired(rule.name) if isinstance(matcher, RuleMatcher) else None,
            warnings=[*self._find_warnings(rule.settings), *filter(None, [self._disarmed.error])],
            targets=targets,
        )

    def _trial_notification(self, rule: Rule) -> Notification:
        names = [name for name in self._context.emitters() if is_among(name, rule.settings.cameras)]
        camera = names[0] if names else ""
        jpeg = None
        for name in names:
            if (control := self._context.cameras.get(name)) and (frame := control.frame):
                camera = name
                jpeg = encode_scene(frame.colour())
                break
        alert = alert_event(rule.name, camera, time.time(), trial_message(rule.name), None)
        return Notification(alert, alert["message"], jpeg, is_test=True)


def _by_sink_name(rule: Rule) -> dict[str, Target]:
    """Targets that differ only in their secrets are numbered."""
    targets = {}
    seen: Counter[str] = Counter()
    for target in rule.settings.targets:
        seen[target.key] += 1
        number = f"_{seen[target.key]}" if seen[target.key] > 1 else ""
        targets[f"{MATCHER_NAME}/{rule.name}/{target.key}{number}"] = target
    return targets


def _try(target: Target, notification: Notification) -> TargetReport:
    try:
        return TargetReport(name=target.name, error=None, warning=target.send(notification))
    except SendError as error:
        return TargetReport(name=target.name, error=str(error), warning=None)
