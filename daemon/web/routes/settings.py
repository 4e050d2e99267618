"""Routes for the settings of the whole daemon, the neural network, and the list of saved changes."""

import asyncio
import logging
from typing import TYPE_CHECKING, Any, Literal

from fastapi import Response
from pydantic import BaseModel

from sightd.daemon.clips.settings import ClipSettings
from sightd.daemon.settings.configuration import Configuration, Draft
from sightd.daemon.settings.display import describe_change
from sightd.daemon.transport.web_settings import PublicUrl
from sightd.daemon.web.editing import (
    Force,
    Preconditions,
    WrittenBody,
    plain_keys,
    set_values,
    version_of,
    versioned,
)
from sightd.daemon.web.errors import ApiError, describe_exception
from sightd.daemon.web.routing import Input, new_router
from sightd.daemon.web.services import PageServices, Services
from sightd.models import motion
from sightd.models.catalog import SHIPPED
from sightd.models.errors import SightdError
from sightd.models.network.fetch import fetch
from sightd.models.network.model import COCO_CLASSES
from sightd.models.network.store import DEFAULT_NETWORK, DOWNLOADS, fetched_networks

log = logging.getLogger(__name__)
router = new_router("settings")

if TYPE_CHECKING:
    ClipKeys = Input
    NetworkName = str
else:
    ClipKeys = plain_keys("ClipKeys", ClipSettings)
    NetworkName = Literal[*DOWNLOADS]


class SettingsEdit(Input):
    clips: ClipKeys | None = None
    """An empty table turns clips on, and null turns them off."""
    public_url: PublicUrl | None = None
    """The base of links in alerts. Without it they have none."""


class Settings(SettingsEdit):
    version: str


class SavedChange(BaseModel):
    key: str
    """For taking the change back."""
    text: str
    set_aside: str | None
    """Why it is not in effect."""


class SavedChanges(BaseModel):
    changes: list[SavedChange]


class Label(BaseModel):
    name: str
    needs_network: bool


class NetworkState(BaseModel):
    name: str | None
    """The one that was fetched last."""
    fetching: bool
    error: str | None


class Models(BaseModel):
    labels: list[Label]
    network: NetworkState


class FetchRequest(Input):
    name: NetworkName = DEFAULT_NETWORK


class _NetworkFetcher:
    """In the background, since a phone may sleep through the download."""

    def __init__(self, daemon: PageServices) -> None:
        self._daemon = daemon
        self._task: asyncio.Task[None] | None = None
        self._error: str | None = None
        daemon.cleanup.callback(lambda: self._task and self._task.cancel())

    def start(self, name: str) -> None:
        if not self._task:
            self._error = None
            self._task = asyncio.create_task(self._run(name))

    def state(self) -> NetworkState:
        return NetworkState(
            name=next(iter(fetched_networks()), None), fetching=bool(self._task), error=self._error
        )

    async def _run(self, name: str) -> None:
        try:
            await asyncio.to_thread(fetch, name)
            await self._daemon.settings.reload(read_file=False)
        except SightdError as error:
            self._error = str(error)
        except Exception as error:
            log.exception("fetching %s failed", name)
            self._daemon.count_exception()
            self._error = describe_exception(error)
        finally:
            self._task = None


@router.get("/settings", response_model=Settings)
async def get_settings(daemon: Services) -> Response:
    return versioned(_describe(daemon.settings.current, daemon))


@router.patch("/settings", response_model=Settings)
async def change_settings(
    body: SettingsEdit, written: WrittenBody, daemon: Services, expected: Preconditions
) -> Response:
    def edit(draft: Draft) -> None:
        shown = _describe(draft.current, daemon)
        expected.check(shown["version"], "the settings")
        if body.clips is not None:
            in_file = draft.current.base.document.get("clips", {})
            set_values(
                draft.document.setdefault("clips", dict(in_file)),
                written["clips"],
                shown["clips"] or {},
                in_file,
            )
        elif "clips" in written:
            draft.document.pop("clips", None)
        if "public_url" in written:
            set_values(draft.document["web"], {"public_url": body.public_url}, shown, in_file={})

    return versioned(_describe(await daemon.settings.edit(edit), daemon))


@router.get("/config")
async def list_saved_changes(daemon: Services) -> SavedChanges:
    """How the settings differ from the config file. No secret is shown."""
    current = daemon.settings.current
    reasons = {change.key: reason for change, reason in current.set_aside}
    texts: dict[tuple[str, str | None], list[str]] = {}
    for change in current.all_changes:
        if (reason := reasons.get(change.key)) != "":
            text = f"{current.label(change.key)}: {describe_change(change)}"
            texts.setdefault((".".join(change.unit), reason), []).append(text)
    return SavedChanges(
        changes=[
            SavedChange(key=key, text="; ".join(each), set_aside=why) for (key, why), each in texts.items()
        ]
    )


@router.delete("/config/changes", status_code=204)
async def discard_change(key: str, daemon: Services, force: Force = False) -> None:
    """Go back to what the config file says. That deletes a camera or rule which the file doesn't have."""

    def edit(draft: Draft) -> None:
        units = (
            change.unit[:length] for change in draft.current.all_changes for length in (2, len(change.unit))
        )
        if not (unit := next((each for each in units if ".".join(each) == key), None)):
            raise ApiError(404, "key: no saved change has this key", field="key")
        draft.discard(unit)

    await daemon.settings.edit(edit, force)


@router.get("/models")
async def list_models(daemon: Services) -> Models:
    """What a camera's `models` can name."""
    built_in = [*(name for name in SHIPPED if "-" not in name), motion.NAME]
    labels = [
        Label(name=name, needs_network=name not in built_in)
        for name in dict.fromkeys([*built_in, *COCO_CLASSES])
    ]
    return Models(labels=labels, network=daemon.instance(_NetworkFetcher).state())


@router.post("/models/fetch", status_code=202)
async def fetch_network(daemon: Services, body: FetchRequest | None = None) -> NetworkState:
    """Start downloading the neural network from its makers. Cameras use it as soon as it is there."""
    fetcher = daemon.instance(_NetworkFetcher)
    fetcher.start((body or FetchRequest()).name)
    return fetcher.state()


def _describe(configuration: Configuration, daemon: PageServices) -> dict[str, Any]:
    clips, web = configuration.config.clips, configuration.config.web
    values = {
        "clips": clips and clips.model_dump(mode="json", include=set(ClipKeys.model_fields)),
        "public_url": web and web.public_url,
    }
    return {"version": version_of(values, daemon), **values}
