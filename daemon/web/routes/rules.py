"""Routes for alert rules: reading, editing, arming and testing them."""

from typing import TYPE_CHECKING, Annotated, Any, Self

from fastapi import Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field, model_validator

from sightd.daemon.cameras.settings import CameraName
from sightd.daemon.config import Tables
from sightd.daemon.mistakes import SettingError
from sightd.daemon.settings.base import rename_cameras
from sightd.daemon.settings.configuration import Configuration, Draft
from sightd.daemon.settings.targets import RuleTarget, TargetKind, parse_target, replace_targets, targets_of
from sightd.daemon.sinks.alerts.messages import describe_rule
from sightd.daemon.sinks.alerts.service import RuleReport, TrialResult
from sightd.daemon.sinks.alerts.settings import MAX_TARGETS, RuleSettings
from sightd.daemon.web.editing import (
    Preconditions,
    WrittenBody,
    plain_keys,
    set_values,
    version_of,
    versioned,
    written_values,
)
from sightd.daemon.web.errors import ApiError, within
from sightd.daemon.web.routing import Input, Page, Paging, new_router
from sightd.daemon.web.services import PageServices, Services

router = new_router("rules")

if TYPE_CHECKING:
    RuleKeys = Input
else:
    RuleKeys = plain_keys("RuleKeys", RuleSettings)


class TargetInput(Input):
    """Give the `id` of one that the rule has, to keep it, or a new one's `kind` and `url`."""

    id: str | None = None
    kind: TargetKind = "notify"
    url: Annotated[str | None, Field(json_schema_extra={"writeOnly": True})] = None
    name: str | None = None
    """Its service and host. It is ignored in a request."""

    @model_validator(mode="after")
    def _check_given(self) -> Self:
        if not (self.id or self.url):
            raise ValueError("give a url")
        return self


class RuleDefinition(RuleKeys):
    targets: Annotated[list[TargetInput], Field(max_length=MAX_TARGETS)] | None = None
    """If this is left out, they stay as they are."""


class RuleResponse(RuleReport):
    version: str
    settings: RuleDefinition
    in_file: bool
    overrides: list[str]
    """The key of the saved change, if it overrides a rule of the config file."""


class Arming(Input):
    armed: bool


class RuleDraft(Input):
    name: CameraName
    settings: RuleDefinition
    send: bool = False
    """Also send a test message to each target."""


class DraftReport(BaseModel):
    description: str
    warnings: list[str]
    results: list[TrialResult] | None


@router.get("/rules", response_model=Page[RuleResponse])
async def list_rules(daemon: Services, paging: Paging) -> Response:
    page = paging.page(list(_describe_all(daemon).values()))
    return JSONResponse({"items": page.items, "next": page.next})


@router.get("/rules/{rule}", response_model=RuleResponse)
async def get_rule(rule: str, daemon: Services) -> Response:
    return _answer(rule, daemon)


@router.put("/rules/{rule}", response_model=RuleResponse)
async def put_rule(
    rule: CameraName, body: RuleDefinition, written: WrittenBody, daemon: Services, expected: Preconditions
) -> Response:
    """Create or replace a rule."""

    def edit(draft: Draft) -> None:
        expected.check(_version(rule, draft.current, daemon), f"the rule {rule}")
        _put_in_draft(draft, rule, body, written, daemon)

    with within("alerts", rule):
        await daemon.settings.edit(edit)
    return _answer(rule, daemon)


@router.delete("/rules/{rule}", status_code=204)
async def delete_rule(rule: str, daemon: Services, expected: Preconditions) -> None:
    def edit(draft: Draft) -> None:
        _require(rule, draft.current)
        expected.check(_version(rule, draft.current, daemon), f"the rule {rule}")
        del draft.document["alerts"][rule]

    await daemon.settings.edit(edit)


@router.put("/rules/{rule}/armed", response_model=RuleResponse)
async def arm_rule(rule: str, body: Arming, daemon: Services) -> Response:
    _require(rule, daemon.settings.current)
    await daemon.alerts.set_armed(rule, body.armed)
    return _answer(rule, daemon)


@router.post("/rules/{rule}/test")
async def test_rule(rule: str, daemon: Services) -> Page[TrialResult]:
    """Send a test message to each of the rule's targets."""
    _require(rule, daemon.settings.current)
    return Page(items=await daemon.alerts.test(rule))


@router.post("/rule-drafts")
async def try_rule(body: RuleDraft, written: WrittenBody, daemon: Services) -> DraftReport:
    """Check a rule, read it as a sentence, and perhaps test it. Nothing is saved."""
    with within("alerts", body.name):
        preview = await daemon.settings.preview(
            lambda draft: _put_in_draft(draft, body.name, body.settings, written["settings"], daemon)
        )
    settings = preview.config.alerts[body.name]
    return DraftReport(
        description=describe_rule(settings),
        warnings=[each.text for each in preview.problems if each.rule == body.name],
        results=await daemon.alerts.try_targets(body.name, settings, settings.targets) if body.send else None,
    )


def _put_in_draft(
    draft: Draft, name: str, body: RuleDefinition, written: Tables, daemon: PageServices
) -> None:
    current = draft.current
    old = current.config.alerts.get(name)
    table = draft.document["alerts"].setdefault(name, {})
    known = {camera_name.casefold() for camera_name in current.config.cameras}
    given = {key: None if written.get(key) == [] else written.get(key) for key in RuleKeys.model_fields}
    for camera in getattr(body, "cameras", None) or ():
        if camera.casefold() not in known:  # or it might be taken for a renamed camera's id
            raise SettingError(["cameras"], f"no camera is named {camera!r}")
    given = rename_cameras(
        given, {each: camera.identity.id for each, camera in current.config.cameras.items()}
    )
    in_file = current.base.document["alerts"].get(name, {})
    set_values(table, given, written_values(RuleKeys, RuleSettings, table), in_file)
    if body.targets is not None:
        kept = {_target_id(each, daemon): each for each in targets_of(old)} if old else {}
        replace_targets(table, old, [_resolve(each, index, kept) for index, each in enumerate(body.targets)])


def _resolve(target: TargetInput, index: int, kept: dict[str, RuleTarget]) -> RuleTarget:
    if target.url:
        return parse_target(target.kind, target.url, index)
    if target.id not in kept:
        raise SettingError(["targets", index, "id"], "the rule has no such target any more")
    return kept[target.id]


def _target_id(target: RuleTarget, daemon: PageServices) -> str:
    return version_of([target.kind, target.target.url], daemon)


def _require(rule: str, configuration: Configuration) -> None:
    if rule not in configuration.config.alerts:
        raise ApiError(
            404, f"no alert rule has that name; there are: {', '.join(configuration.config.alerts) or 'none'}"
        )


def _version(rule: str, configuration: Configuration, daemon: PageServices) -> str | None:
    table = configuration.document["alerts"].get(rule)
    return None if table is None else version_of(table, daemon)


def _answer(rule: str, daemon: PageServices) -> Response:
    _require(rule, daemon.settings.current)
    if not (described := _describe_all(daemon).get(rule)):
        raise ApiError(503, f"the rule {rule} is being started")
    return versioned(described)


def _describe_all(daemon: PageServices) -> dict[str, dict[str, Any]]:
    """By name. While a change is being applied, a rule may be in the settings and not yet running."""
    current = daemon.settings.current
    names = {camera.identity.id: name for name, camera in current.config.cameras.items()}
    described = {}
    for report in daemon.alerts.rules():
        if (table := current.document["alerts"].get(name := report["name"])) is None:
            continue
        targets = [
            {"id": _target_id(each, daemon), "kind": each.kind, "name": each.target.name}
            for each in targets_of(current.config.alerts[name])
        ]
        in_file = name in current.base.document["alerts"]
        described[name] = {
            **report,
            "version": _version(name, current, daemon),
            "settings": written_values(RuleKeys, RuleSettings, rename_cameras(table, names))
            | {"targets": targets},
            "in_file": in_file,
            "overrides": current.units_under(("alerts", name)) if in_file else [],
        }
    return described
