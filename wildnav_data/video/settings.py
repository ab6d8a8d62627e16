"""How videos are divided into clips, and how their images are stored."""

from pydantic import Field

from wildnav_data.stage_settings import StageSettings
from wildnav_format.vocabulary import DEFAULT_JPEG_QUALITY


class VideoSettings(StageSettings):
    clip_s: float = Field(default=60, ge=1, description="Seconds of video in one unit of work")
    overlap_s: float = Field(default=4, ge=0, description="Seconds read beyond each end of a clip, to hide the seam")
    picture_px: int = Field(default=640, ge=32, le=4096, description="Long side of the stored images")
    jpeg_quality: int = Field(default=DEFAULT_JPEG_QUALITY, ge=1, le=100)
    download_height_px: int = Field(default=720, ge=32, le=8192, exclude=True)
    """The most that is asked of a site. It chooses a file and changes no result, so no dataset records it."""
