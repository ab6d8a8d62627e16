"""Settings of the reconstruction."""

from typing import Literal

from pydantic import Field

from wildnav_data.reconstruct.learned.settings import LearnedSettings
from wildnav_data.stage_settings import StageSettings


class ReconstructSettings(StageSettings):
    rate_hz: int = Field(default=10, ge=5, le=30, description="Frames tracked per second")
    pixels: int = Field(default=512 * 288, ge=160 * 90, le=1920 * 1080, description="Area of the tracked picture")
    points: int = Field(default=500, ge=100, le=5000, description="Cells of the grid that holds one tracked point each")
    backend: Literal["odometry", "pi3x", "loger"] = Field(default="odometry", description="Unless poses are given")
    learned: LearnedSettings = LearnedSettings()
