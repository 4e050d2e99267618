import asyncio
import time

import pytest

from sightd.daemon.clips import service as service_module
from sightd.daemon.clips.kept import KeptVideo
from sightd.daemon.clips.service import ClipService
from sightd.daemon.clips.settings import ClipSettings
from tests.support.clips import scene, write_clip


@pytest.fixture
def video(tmp_path):
    """One second, with one keyframe."""
    return write_clip(tmp_path / "a.mp4", [scene()] * 10)


@pytest.fixture
def start_service(tmp_path, monkeypatch, cleanup):
    monkeypatch.setattr(service_module, "WRITE_INTERVAL_S", 0.02)
    monkeypatch.setattr(service_module, "IDLE_INTERVAL_S", 0.05)

    def start(age_cutoff=lambda days: time.time() - days * 86_400, kept=None, **settings):
        if kept:
            monkeypatch.setattr(KeptVideo, "spans", staticmethod(kept))
        service = asyncio.run(ClipService(tmp_path, ClipSettings(**settings), age_cutoff).__aenter__())
        cleanup.callback(lambda: asyncio.run(service.__aexit__()))
        return service

    return start
