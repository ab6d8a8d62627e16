"""The limits beyond which an interval is dropped."""

from pydantic import Field

from wildnav_data.stage_settings import StageSettings


class ScreenSettings(StageSettings):
    max_error: float = Field(default=0.1, gt=0, description="Expected error of the path, as a share of its length")
    max_look_aside_deg: float = Field(default=45, gt=0, le=180, description="Between facing and travelling")
    max_slope_deg: float = Field(default=16, gt=0, le=90, description="Steeper is taken for stairs")
    max_wait_s: float = Field(default=180, gt=0, description="Standing for longer is taken for a fixed camera")
    close_up_share: float = Field(default=0.45, gt=0, le=1, description="Of the image, filled by one person")
