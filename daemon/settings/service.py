"""The running daemon's settings. One change at a time is validated, saved and applied."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from sightd.daemon.cameras.registry import CameraChanges
from sightd.daemon.config import ConfigFile
from sightd.daemon.settings.changes import value_at
from sightd.daemon.settings.configuration import Configuration, Draft, load_configuration
from sightd.daemon.settings.saved import FILE
from sightd.models.errors import SightdError

log = logging.getLogger(__name__)

Commit = Callable[[], Awaitable[None]]
Apply = Callable[[Configuration, Commit], Awaitable[CameraChanges]]
"""Puts a configuration into effect. It calls `Commit` after all that can fail, and before any change."""


class SettingsService:
    def __init__(self, read_file: Callable[[], ConfigFile], apply: Apply) -> None:
        self.lock = asyncio.Lock()
        self.current = load_configuration(read_file())
        self._read_file = read_file
        self._apply = apply
        # A name that a rule can't find may be the page's doing, which must never stop a start.
        if not (self.current.all_changes or (self.current.config.state_dir / FILE).exists()):
            self.current.refuse_unknown_names()

    def start(self) -> None:
        """Once the state folder is locked."""
        _log_warnings(self.current)
        if self._store(self.current):
            self.current = load_configuration(self.current.base.file)

    async def reload(self, read_file: bool = True) -> CameraChanges:
        """Read both layers and the files that they name, or raise SightdError and change nothing."""

        def load() -> Configuration:
            loaded = load_configuration(self._read_file() if read_file else self.current.base.file)
            loaded.refuse_unknown_names(known=self.current.problems)
            return loaded

        async with self.lock:
            old, new = self.current, await asyncio.to_thread(load)
            changes, has_moved_models = await self._switch(new, self._store)
            _log_warnings(new)
            for key in (change.key for change in new.changes):
                if value_at(old.base.document, key) != value_at(new.base.document, key):
                    log.warning(
                        "the file's new %s is overridden by a change saved on the page", new.label(key)
                    )
        if has_moved_models:
            await self.reload(read_file=False)
        return changes

    async def preview(self, edit: Callable[[Draft], object], force: bool = False) -> Configuration:
        """What the edit would give. It runs in a thread, and may raise to refuse."""

        def make() -> Configuration:
            draft = self.current.draft()
            edit(draft)
            return draft.current.edited(draft, force)

        return await asyncio.to_thread(make)

    async def edit(self, edit: Callable[[Draft], object], force: bool = False) -> Configuration:
        """Save and apply it, or raise SightdError and change nothing."""

        def store(configuration: Configuration) -> bool:
            configuration.save()
            return configuration.record_identities()

        async with self.lock:
            edited = await self.preview(edit, force)
            await self._switch(edited, store)
            return edited

    async def _switch(
        self, new: Configuration, store: Callable[[Configuration], bool]
    ) -> tuple[CameraChanges, bool]:
        """Also returns what `store` does."""
        result = False

        async def commit() -> None:
            nonlocal result
            result = await asyncio.to_thread(store, new)
            self.current = new

        changes = await self._apply(new, commit)
        return changes, result

    def _store(self, loaded: Configuration) -> bool:
        """For what was read from the disk, which stays true if the disk is full."""
        if not loaded.has_saved_layer:  # it may be readable at the next start
            return False
        try:
            loaded.save()
        except SightdError as error:
            log.warning("%s", error)
            return False
        return loaded.record_identities()


def _log_warnings(configuration: Configuration) -> None:
    for warning in configuration.warnings():
        log.warning("%s", warning)
