"""Settings of the reconstruction, including those of Pi3X and LoGeR."""

from typing import Literal

from pydantic import Field

from wildnav_data.stage_settings import NameOrPath, StageSettings

MIN_WINDOW = 6
LICENCE_NOTICE = (
    "Pi3X's weights are licensed CC BY-NC 4.0: non-commercial use only. LoGeR states no licence, and is scaled by "
    "Pi3X. --profile cpu uses neither."
)


class Pi3xSettings(StageSettings):
    checkout: NameOrPath | None = Field(default=None, description="Of yyfz/Pi3; not needed if `pi3` is installed")
    weights: NameOrPath = Field(default="yyfz233/Pi3X", description="A Hub repository, or a checkpoint file")
    window: int = Field(default=32, ge=MIN_WINDOW, le=512, description="Frames in one pass")


class LogerSettings(StageSettings):
    checkout: NameOrPath | None = Field(default=None, description="Of Junyi42/LoGeR")
    variant: Literal["LoGeR", "LoGeR_star"] = "LoGeR_star"
    weights: NameOrPath = Field(default="Junyi42/LoGeR", description="A Hub repository, or a checkpoint file")
    window: int = Field(default=128, ge=MIN_WINDOW, le=1024, description="Frames that share one memory")


class LearnedSettings(StageSettings):
    rate_hz: float = Field(default=5, ge=2, le=30, description="Frames a second that the model sees")
    pixels: int = Field(default=255_000, ge=56 * 56, le=1920 * 1080, description="Most that it sees of each")
    pi3x: Pi3xSettings = Pi3xSettings()
    loger: LogerSettings = LogerSettings()


class ReconstructSettings(StageSettings):
    rate_hz: int = Field(default=10, ge=5, le=30, description="Frames tracked per second")
    pixels: int = Field(default=512 * 288, ge=160 * 90, le=1920 * 1080, description="Area of the tracked image")
    points: int = Field(default=500, ge=100, le=5000, description="Cells of the grid that holds one tracked point each")
    backend: Literal["odometry", "pi3x", "loger"] = Field(default="odometry", description="Unless poses are given")
    learned: LearnedSettings = LearnedSettings()
