"""Routes for alert rules."""

from sightd.daemon.sinks.alerts.service import RuleReport, TrialResult
from sightd.daemon.web.routing import Input, Page, Paging, new_router
from sightd.daemon.web.services import Services

router = new_router("rules")


class Arming(Input):
    armed: bool


@router.get("/rules")
async def list_rules(daemon: Services, paging: Paging) -> Page[RuleReport]:
    return paging.page(daemon.alerts.rules())


@router.put("/rules/{rule}/armed")
async def arm_rule(rule: str, body: Arming, daemon: Services) -> RuleReport:
    return await daemon.alerts.set_armed(rule, body.armed)


@router.post("/rules/{rule}/test")
async def test_rule(rule: str, daemon: Services) -> Page[TrialResult]:
    """Send a test message to each of the rule's targets."""
    return Page(items=await daemon.alerts.test(rule))
