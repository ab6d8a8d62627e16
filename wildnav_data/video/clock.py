"""Tell from a file's metadata whether it plays at another speed than it was filmed at.

Android phones and Sony cameras state the rate at which they filmed. iPhones and GoPros store slow motion in real time.
GoPro's TimeWarp strays from its setting, and iPhones' time-lapses state no rate, so neither can be undone.
"""

import re
from contextlib import suppress

import av
import numpy as np

from wildnav_data.io.paths import Location
from wildnav_data.video.files import mp4_metadata
from wildnav_data.video.timeline import Timeline
from wildnav_format.errors import SourceError

ANDROID_CAPTURE_RATE = "com.android.capture.fps"
SONY_RATES = tuple(re.compile(rb'<VideoFrame [^>]*%bFps="(\d+\.?\d*)' % name) for name in (b"capture", b"format"))
CAPTURE_RANGE_HZ = (0.001, 20_000)
SAME_RATE = 0.05
MIN_ANDROID_CHANGE = 1.3
"""No phone changes the speed by less. Such a rate comes of poor light, or a conversion such as from 30 to 24."""
HIGH_SPEED_HZ = 90
"""Phones state a lower rate for ordinary videos too, and fall short of it in poor light."""
MIN_STEADY_SHARE = 0.95
MIN_PART_FRAMES = 30
MIN_PART_SLOWING = 3


def time_scale(path: Location, stream: av.VideoStream, timeline: Timeline, played_fps: float) -> float:
    """Real seconds for each second of the file."""
    if (scale := _sony_time_scale(path)) is None:
        scale = _android_time_scale(stream, timeline, played_fps)
    return 1.0 if abs(scale - 1) <= SAME_RATE else scale


def _sony_time_scale(path: Location) -> float | None:
    xml = mp4_metadata(path)
    filmed_hz, played_hz = (_rate_hz(match[1]) if (match := rate.search(xml)) else None for rate in SONY_RATES)
    return played_hz / filmed_hz if filmed_hz and played_hz else None


def _android_time_scale(stream: av.VideoStream, timeline: Timeline, played_fps: float) -> float:
    # Matroska keeps its tags in capitals.
    tags = {name.lower(): value for name, value in stream.container.metadata.items()}
    if not (filmed_hz := _rate_hz(tags.get(ANDROID_CAPTURE_RATE, ""))):
        return 1.0
    assert stream.time_base
    steps_s = np.diff(timeline.timestamps) * float(stream.time_base)
    scale = played_fps / filmed_hz if max(played_fps / filmed_hz, filmed_hz / played_fps) > MIN_ANDROID_CHANGE else 1.0
    if filmed_hz >= HIGH_SPEED_HZ:
        slowing = steps_s * filmed_hz
        if _lasts(slowing < MIN_PART_SLOWING / 2) and _lasts(slowing > MIN_PART_SLOWING):
            raise SourceError(
                "only part of it is in slow motion, and it does not say how much; give the camera's own file"
            )
        return scale
    # The tag also outlives a conversion to another rate, which leaves the sound as long as the images.
    is_steady = np.mean(abs(steps_s * played_fps - 1) < 0.25) >= MIN_STEADY_SHARE
    return scale if is_steady and not _has_sound_for(stream, steps_s.sum()) else 1.0


def _rate_hz(text: str | bytes) -> float | None:
    with suppress(ValueError):
        if CAPTURE_RANGE_HZ[0] <= (rate_hz := float(text)) <= CAPTURE_RANGE_HZ[1]:
            return rate_hz
    return None


def _lasts(holds: np.ndarray) -> bool:
    """Whether it holds for many frames in a row."""
    return np.diff(np.flatnonzero(~np.r_[False, holds, False])).max() > MIN_PART_FRAMES


def _has_sound_for(stream: av.VideoStream, duration_s: float) -> bool:
    """Sound of unknown length counts."""
    return any(
        not (sound.duration and sound.time_base) or abs(float(sound.duration * sound.time_base) / duration_s - 1) < 0.15
        for sound in stream.container.streams.audio
    )
