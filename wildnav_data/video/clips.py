"""Divide a video into time ranges that can be worked on independently."""

from dataclasses import dataclass

from wildnav_data.video.settings import VideoSettings

# Odometry needs a run-up, so a remainder below this share of a clip joins the clip before it.
MIN_CLIP_SHARE = 0.25


@dataclass(frozen=True, slots=True)
class Clip:
    """Owns `start_s <= t < end_s`, and reads the wider range that overlaps its neighbours."""

    index: int
    start_s: float
    end_s: float
    read_start_s: float
    read_end_s: float


def plan_clips(duration_s: float, settings: VideoSettings) -> list[Clip]:
    """Clips on a fixed grid that tile the video."""
    count = max(1, int(duration_s / settings.clip_s + 1 - MIN_CLIP_SHARE))
    starts = [float(index * settings.clip_s) for index in range(count)]
    return [
        Clip(index, start, end, max(0.0, start - settings.overlap_s), min(duration_s, end + settings.overlap_s))
        for index, (start, end) in enumerate(zip(starts, [*starts[1:], duration_s], strict=True))
    ]
