"""Editing a rule's targets, whose URLs can be set and never read back."""

import re
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple
from urllib.parse import unquote

from sightd.daemon.config import Tables
from sightd.daemon.config_fields import as_list
from sightd.daemon.mistakes import SettingError
from sightd.daemon.sinks.alerts.settings import RuleSettings
from sightd.daemon.sinks.alerts.targets import AppriseTarget, Target, WebhookTarget

TargetKind = Literal["notify", "webhook"]

_FILE_PARAMETERS = re.compile(
    r"[?&;][+:-]?\s*(template|keyfile|subfile|pgpkey|pgppub|pgpprv)\s*=", re.IGNORECASE
)
"""Those with which Apprise's services read a file."""


class RuleTarget(NamedTuple):
    kind: TargetKind
    target: Target


def targets_of(rule: RuleSettings) -> list[RuleTarget]:
    return [
        RuleTarget("webhook" if isinstance(each, WebhookTarget) else "notify", each) for each in rule.targets
    ]


def parse_target(kind: TargetKind, url: str, index: int) -> RuleTarget:
    parse: Callable[[str], Target] = AppriseTarget.parse if kind == "notify" else WebhookTarget.parse
    place = "targets", index, "url"
    if kind == "notify" and (parameter := _FILE_PARAMETERS.search(unquote(url))):
        raise SettingError(
            place, f"its parameter {parameter[1]} names a file, which only the config file may do"
        )
    try:
        return RuleTarget(kind, parse(url.strip()))
    except ValueError as error:
        raise SettingError(place, str(error)) from None


def replace_targets(rule: Tables, old: RuleSettings | None, wanted: Sequence[RuleTarget]) -> None:
    """A file of URLs stays in use for as long as all of its targets are wanted."""
    if sum(each.kind == "webhook" for each in wanted) > 1:
        raise SettingError(["targets"], "a rule has at most one webhook")
    for kind in "notify", "webhook":
        before = [each.target for each in targets_of(old) if each.kind == kind] if old else []
        after = [each.target for each in wanted if each.kind == kind]
        if before == after:
            continue
        inline = {url.strip() for url in as_list(rule.get(kind, []))}
        from_file = [target for target in before if target.url not in inline]
        if all(target in after for target in from_file):
            after = [target for target in after if target not in from_file]
        else:
            rule.pop(f"{kind}_file", None)
        rule.pop(kind, None)
        if after:
            rule[kind] = after[0].url if kind == "webhook" else [target.url for target in after]
