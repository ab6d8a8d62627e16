"""What a recipe says about the blind network."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import Field, PositiveInt

from wildnav_model.policies.settings import PolicySettings
from wildnav_model.task import Task

if TYPE_CHECKING:
    from wildnav_model.policies.base import Network


class BlindSettings(PolicySettings):
    kind: Literal["blind"] = "blind"
    width: PositiveInt = 128
    dropout: float = Field(default=0.0, ge=0, lt=1)

    def build(self, backbone: Path, task: Task) -> "Network":
        from wildnav_model.policies.blind.policy import Blind

        return Blind(self, task)
