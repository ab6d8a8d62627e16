"""What probing finds out about a video, and the limits within which one is accepted."""

from dataclasses import dataclass

from wildnav_format.errors import SourceError

MIN_SIDE_PX = 32
MAX_SIDE_PX = 8192
MAX_HOURS = 24
MAX_DURATION_S = MAX_HOURS * 3600


@dataclass(frozen=True, slots=True)
class Layout:
    """How a stored image becomes the displayed one: cut the bars, transpose, then flip."""

    stored_aspect: float  # columns per row of the stored image
    transpose: bool = False
    flip_x: bool = False
    flip_y: bool = False
    bar_x: float = 0.0  # share of the stored width that is cut from each side
    bar_y: float = 0.0
    bottom_field_first: bool = False


@dataclass(frozen=True, slots=True)
class Track:
    """Where the images are in the file, and how to tell their time."""

    index: int
    time_base: tuple[int, int]  # seconds per unit of timestamp, as a fraction
    first_timestamp: int  # of the first displayed frame
    interlaced: bool

    def seconds(self, timestamp: int) -> float:
        return (timestamp - self.first_timestamp) * self.time_base[0] / self.time_base[1]


@dataclass(frozen=True, slots=True)
class VideoInfo:
    """Width and height are as displayed: upright, in square pixels, without black bars."""

    width: int
    height: int
    duration_s: float
    fps: float  # the usual rate; the time of a frame never comes from it
    track: Track
    layout: Layout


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
