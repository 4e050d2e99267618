"""The `[workers]` table of the config."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from sightd.daemon.config_fields import Table
from sightd.daemon.limits import MAX_WORKERS
from sightd.pipeline.threads import CORES

MAX_DEFAULT_WORKERS = 8


def _check_address(address: str) -> str:
    if not re.fullmatch(r"tcp://[\w.:*\[\]-]+:[0-9]{1,5}", address):
        raise ValueError("expected tcp://HOST:PORT")
    return address


class WorkerSettings(Table):
    count: int | None = Field(default=None, ge=0, le=MAX_WORKERS)
    listen: Annotated[str, AfterValidator(_check_address)] | None = None

    def local_count(self, cameras: int) -> int:
        """By default one per core. A camera has one worker, so never more than there are cameras."""
        if self.count is not None:
            return self.count
        return min(CORES, max(cameras, 1), MAX_DEFAULT_WORKERS)
