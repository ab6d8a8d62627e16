"""What a policy is asked. Positions are metres on the ground, x forward and y left of the camera, one second apart."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

GoalKind = Literal["far", "paper"]
Precision = Literal["auto", "fp32", "fp16", "bf16"]


class Section(BaseModel):
    """A part of the settings. A misspelt name is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Task(Section):
    """What a run takes over from its datasets."""

    goal: GoalKind
    """6 to 50 s ahead, or the fifth waypoint itself."""
    meta_actions: tuple[str, ...]
