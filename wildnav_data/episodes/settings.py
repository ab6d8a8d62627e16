"""How goals are drawn and splits assigned."""

import math
from typing import Literal, Self

from pydantic import Field, model_validator

from wildnav_data.stage_settings import StageSettings
from wildnav_format.vocabulary import FUTURE_STEPS, HISTORY_STEPS


class SplitShares(StageSettings):
    train: float = Field(default=0.60, ge=0)
    val: float = Field(default=0.05, ge=0)
    test: float = Field(default=0.10, ge=0)
    mine: float = Field(default=0.15, ge=0)
    tail_test: float = Field(default=0.10, ge=0)

    @model_validator(mode="after")
    def _add_up_to_one(self) -> Self:
        total = sum(share for _, share in self)
        if not math.isclose(total, 1, abs_tol=1e-6):
            raise ValueError(f"the shares ({self}) add up to {total:g}; give all five, adding up to 1")
        return self


class EpisodeSettings(StageSettings):
    goal: Literal["far", "paper"] = "far"
    split_by: Literal["block", "video", "city"] = "block"
    block_s: int = Field(default=120, ge=HISTORY_STEPS + FUTURE_STEPS)
    shares: SplitShares = SplitShares()
