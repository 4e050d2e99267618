"""The daemon's handle on alerts: it makes their sinks, and lists, arms and tests rules."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from sightd.daemon.events.protocol import alert_event
from sightd.daemon.modes import snooze_end
from sightd.daemon.sinks.alerts.checkpoints import name_checkpoints
from sightd.daemon.sinks.alerts.delivery import TargetSink
from sightd.daemon.sinks.alerts.matcher import MATCHER_NAME, RuleMatcher
from sightd.daemon.sinks.alerts.messages import describe_rule, trial_message
from sightd.daemon.sinks.alerts.rules import DisarmedRules, Rule
from sightd.daemon.sinks.alerts.settings import RuleSettings, is_among
from sightd.daemon.sinks.alerts.tamper_monitor import MONITOR_NAME, TamperMonitor
from sightd.daemon.sinks.alerts.targets import Notification, SendError, Target
from sightd.daemon.sinks.base import Sink
from sightd.daemon.sinks.manager import SinkManager
from sightd.daemon.transport.control import Command, as_command
from sightd.models.errors import SightdError, suggest

TEST_RESULT_LIFE_S = 600

log = logging.getLogger(__name__)


class TrialResult(TypedDict):
    name: str
    time: float
    error: str | None
    warning: str | None


class TargetReport(TypedDict):
    name: str
    error: str | None
    warning: str | None
    failing_since: float | None
    """The time of the oldest alert that it has not taken."""
    waiting: int
    given_up: int
    """Alerts that it would not take, or did not confirm, although it took others."""
    test: TrialResult | None
    """The last, for ten minutes or until an alert has a later result."""


class DeliverySummary(TypedDict):
    """Of all targets together."""

    failing_since: float | None
    waiting: int
    failing: list[str]
    warnings: list[str]


class RuleReport(TypedDict):
    name: str
    armed: bool
    snoozed_until: float | None
    """When it arms itself again."""
    in_mode: bool
    """Whether the present mode is one of its own. If not, it can't fire even while armed."""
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
        self._recipients: dict[str, dict[str, Target]] = {}
        """By rule, and then by the name of the sink."""
        self._trials: dict[tuple[str, Target], TrialResult] = {}

    async def apply(self, rules: Mapping[str, RuleSettings], other_sinks: Iterable[Sink] = ()) -> None:
        """Run these rules, and no sinks but theirs and `other_sinks`."""
        has_had_rules = bool(self._rules or rules)
        self._recipients = await asyncio.to_thread(self._name_sinks, rules)
        self._rules = {
            name: Rule(name, settings, self._disarmed, self._context.modes)
            for name, settings in rules.items()
        }
        self._context.rules = self._rules
        await self._sinks.apply([*self._create_sinks(), *other_sinks])
        await asyncio.to_thread(self._forget_removed, set(self._sinks.sinks), has_had_rules)
        for name, settings in rules.items():
            for warning in self._find_warnings(settings):
                log.warning("alerts.%s.%s", name, warning)

    def rules(self) -> list[RuleReport]:
        statuses = self._statuses()
        return [self._report(rule, statuses) for rule in self._rules.values()]

    def summary(self) -> DeliverySummary:
        statuses = self._statuses()
        targets = [target for rule in self._rules for target in self._target_reports(rule, statuses)]
        return DeliverySummary(
            failing_since=min(filter(None, (target["failing_since"] for target in targets)), default=None),
            waiting=sum(target["waiting"] for target in targets),
            failing=sorted({target["name"] for target in targets if target["error"]}),
            warnings=sorted({f"{each['name']}: {each['warning']}" for each in targets if each["warning"]}),
        )

    async def set_armed(self, rule: str, armed: bool, seconds: float | None = None) -> RuleReport:
        """Disarmed for some `seconds`, it arms itself after them."""
        if armed and seconds is not None:
            raise SightdError("only disarming can be for a time")
        chosen = self._named(rule)
        await asyncio.to_thread(chosen.set_armed, armed, None if seconds is None else snooze_end(seconds))
        return self._report(chosen, self._statuses())

    async def test(self, rule: str) -> list[TrialResult]:
        """Send a camera's current view to each target, once. It stores no event, and starts no cooldown."""
        settings = self._named(rule).settings
        recipients = self._recipients[rule]
        results = await self.try_targets(rule, settings, list(recipients.values()))
        for (name, target), result in zip(recipients.items(), results, strict=True):
            self._trials[rule, target] = result
            if isinstance(sink := self._sinks.sinks.get(name), TargetSink) and not result["error"]:
                sink.has_worked = True
        return results

    async def try_targets(
        self, rule: str, settings: RuleSettings, targets: Sequence[Target]
    ) -> list[TrialResult]:
        """The same for any targets, of a rule that need not be running."""
        notification = await asyncio.to_thread(self._trial_notification, rule, settings)
        recipients = [recipient for target in targets for recipient in target.split()]
        # Not the loop's own threads, which dead targets would keep from other work.
        threads = ThreadPoolExecutor(len(recipients) or 1, "alert-test")
        sending = [asyncio.wrap_future(threads.submit(_try, target, notification)) for target in recipients]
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
        if any(rule.settings.tamper for rule in self._rules.values()):
            yield TamperMonitor(lambda: list(self._rules.values()), self._context)
        for rule, recipients in self._recipients.items():
            for name, target in recipients.items():
                yield TargetSink(name, rule, target, self._context)

    def _name_sinks(self, rules: Mapping[str, RuleSettings]) -> dict[str, dict[str, Target]]:
        """A recipient that has not changed stays the same object, which may have logged in."""
        sinks = {}
        for rule, settings in rules.items():
            prefix = f"{MATCHER_NAME}/{rule}/"
            running = {
                name.removeprefix(prefix): each for name, each in self._recipients.get(rule, {}).items()
            }
            named = name_checkpoints(self._context.state_dir / prefix, settings.targets, running)
            sinks[rule] = {
                prefix + name: running[name] if running.get(name) == target else target
                for name, target in named.items()
            }
        return sinks

    def _forget_removed(self, running: set[str], has_had_rules: bool) -> None:
        """From an old checkpoint, a rule or target that is added again would send all that it had missed.

        A run without any rule, such as one without the config, keeps what is disarmed or waits to be sent.
        """
        folder = self._context.state_dir
        checkpoints = [folder / f"{name}.json" for name in (MATCHER_NAME, MONITOR_NAME)]
        if has_had_rules:
            self._disarmed.keep_only(self._rules)
            checkpoints += folder.glob(f"{MATCHER_NAME}/*/*.json")
        for path in checkpoints:
            if str(path.relative_to(folder).with_suffix("")) not in running:
                with suppress(OSError):
                    path.unlink()

    def _statuses(self) -> dict[str, dict[str, Any]]:
        return {status["name"]: status for status in self._sinks.status()}

    def _target_reports(self, rule: str, statuses: Mapping[str, dict[str, Any]]) -> Iterator[TargetReport]:
        for name, target in self._recipients[rule].items():
            status = statuses.get(name, {})
            trial = self._trials.get((rule, target))
            outdated_at = max(time.time() - TEST_RESULT_LIFE_S, status.get("tried_at") or 0)
            yield TargetReport(
                name=target.name,
                error=status.get("error"),
                warning=status.get("warning"),
                failing_since=status.get("failing_since"),
                waiting=status.get("waiting", 0),
                given_up=status.get("given_up", 0),
                test=trial if trial and trial["time"] > outdated_at else None,
            )

    def _report(self, rule: Rule, statuses: Mapping[str, dict[str, Any]]) -> RuleReport:
        matcher = self._sinks.sinks.get(MATCHER_NAME)
        return RuleReport(
            name=rule.name,
            armed=rule.is_armed,
            snoozed_until=self._disarmed.snoozed_until(rule.name),
            in_mode=rule.is_in_mode,
            description=describe_rule(rule.settings),
            last_fired=matcher.last_fired(rule.name) if isinstance(matcher, RuleMatcher) else None,
            warnings=[*self._find_warnings(rule.settings), *filter(None, [self._disarmed.file.error])],
            targets=list(self._target_reports(rule.name, statuses)),
        )

    def _trial_notification(self, rule: str, settings: RuleSettings) -> Notification:
        names = [name for name in self._context.emitters() if is_among(name, settings.cameras)]
        views = ((name, jpeg) for name in names if (jpeg := self._context.current_view(name)))
        camera, jpeg = next(views, (names[0] if names else "", None))
        alert = alert_event(rule, camera, time.time(), trial_message(rule), None)
        return Notification(alert, alert["message"], jpeg, is_test=True)


def _try(target: Target, notification: Notification) -> TrialResult:
    try:
        error, warning = None, target.send(notification)
    except SendError as failure:
        error, warning = str(failure), None
    return TrialResult(name=target.name, time=round(time.time(), 3), error=error, warning=warning)
