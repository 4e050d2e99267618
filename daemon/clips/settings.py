"""The `[clips]` table of the config."""

from typing import Literal

from pydantic import Field

from sightd.daemon.config_fields import Table

RecordMode = Literal["always", "events", "never"]
"""A camera's `record` setting."""

DEFAULT_CONTINUOUS_DAYS = 3


class ClipSettings(Table):
    before: float = Field(default=5, ge=0, le=120)
    """Seconds of video before an object appears."""
    after: float = Field(default=5, ge=0, le=600)
    """Seconds of video after it ends."""
    retention_days: float = Field(default=10, gt=0, le=36500)
    continuous_days: float | None = Field(default=None, gt=0, le=36500)
    """For video without an object. By default 3, or `retention_days` if that is less."""
    retention_gb: float = Field(default=10, gt=0, le=1e6)

    @property
    def days_without_objects(self) -> float:
        return self.continuous_days or min(DEFAULT_CONTINUOUS_DAYS, self.retention_days)

    @property
    def days_with_objects(self) -> float:
        """Never less, or continuous video would have holes just where something happened."""
        return max(self.retention_days, self.days_without_objects)
