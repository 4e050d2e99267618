"""What the rules remember across restarts. It is saved with the matcher's checkpoint."""

from pydantic import BaseModel, Field


class StationaryBox(BaseModel):
    """Where an object was standing still when it ended, so that it may well be there still."""

    box: tuple[float, float, float, float]
    expires_at: float
    label: str | None = None


class CameraMemory(BaseModel):
    fired_at: dict[str, float] = Field(default_factory=dict)
    """By rule, the time of its last alert about an object."""
    stationary_boxes: list[StationaryBox] = Field(default_factory=list)
    outage_reported_by: list[str] = Field(default_factory=list)
    """The rules that have fired for the present outage."""
    tamper_reported_by: list[str] = Field(default_factory=list)


class MatcherMemory(BaseModel):
    cameras: dict[str, CameraMemory] = Field(default_factory=dict)
    last_fired: dict[str, float] = Field(default_factory=dict)
    """By rule, the time of its last alert of any kind."""
