"""What probing finds out about a video, and the limits within which one is accepted."""

from dataclasses import dataclass
from typing import NamedTuple

from wildnav_format.errors import SourceError

MIN_SIDE_PX = 32
MAX_SIDE_PX = 8192
MAX_HOURS = 24
MAX_DURATION_S = MAX_HOURS * 3600


class Box(NamedTuple):
    """A part of an image, by its edges in shares of the width and height."""

    left: float = 0.0
    top: float = 0.0
    right: float = 1.0
    bottom: float = 1.0

    def rows(self, count: int) -> slice:
        return slice(round(count * self.top), round(count * self.bottom))

    def columns(self, count: int) -> slice:
        return slice(round(count * self.left), round(count * self.right))


WHOLE = Box()


@dataclass(frozen=True, slots=True)
class Layout:
    """How a stored image becomes the displayed one: crop, transpose, then flip."""

    stored_aspect: float  # columns per row of the stored image
    transpose: bool = False
    flip_x: bool = False
    flip_y: bool = False
    crop: Box = WHOLE  # without bars, a blurred fill or a second eye
    bottom_field_first: bool = False


@dataclass(frozen=True, slots=True)
class Track:
    """Where the images are in the file, and how to tell their time."""

    index: int
    time_base: tuple[int, int]  # seconds per unit of timestamp, as a fraction
    first_timestamp: int  # of the first displayed frame
    interlaced: bool
    time_scale: float = 1.0  # real seconds for each second of the file
    start_s: float = 0.0  # of a chapter, in its recording

    def seconds(self, timestamp: float) -> float:
        elapsed_s = (timestamp - self.first_timestamp) * self.time_base[0] / self.time_base[1]
        return self.start_s + elapsed_s * self.time_scale

    def timestamp(self, t: float) -> int:
        return self.first_timestamp + int((t - self.start_s) / self.time_scale * self.time_base[1] / self.time_base[0])

    def from_file_s(self, file_s: float) -> float:
        """The time in the recording of a time on the file's own clock, which its other tracks share."""
        return self.seconds(file_s * self.time_base[1] / self.time_base[0])


@dataclass(frozen=True, slots=True)
class VideoInfo:
    """Width and height are as displayed: upright, in square pixels, and cropped. Times are real seconds."""

    width: int
    height: int
    duration_s: float
    fps: float  # the usual rate; the time of a frame never comes from it
    track: Track | None  # None for a folder of images
    layout: Layout
    later_tracks: tuple[Track, ...] = ()  # of the chapters after the first
    is_panorama: bool = False

    @property
    def tracks(self) -> tuple[Track, ...]:
        """One for each file of the recording."""
        return (self.track, *self.later_tracks) if self.track else ()

    @property
    def time_scale(self) -> float:
        return self.track.time_scale if self.track else 1.0


class LimitError(SourceError):
    """The video is too large, too small or too long."""


def check_size(width: int, height: int) -> None:
    if min(width, height) < MIN_SIDE_PX or max(width, height) > MAX_SIDE_PX:
        raise LimitError(
            f"its frames are {width}x{height}, but each side must be {MIN_SIDE_PX} to {MAX_SIDE_PX} pixels; "
            "export it at 1080p"
        )


def too_long() -> LimitError:
    return LimitError(f"it is longer than the limit of {MAX_HOURS} hours; split it")
