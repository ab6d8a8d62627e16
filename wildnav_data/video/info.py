"""What probing finds out about a video."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Layout:
    """How a stored picture becomes the displayed one: cut the bars, transpose, then flip."""

    stored_aspect: float  # columns per row of the stored picture
    transpose: bool = False
    flip_x: bool = False
    flip_y: bool = False
    bar_x: float = 0.0  # share of the stored width that is cut from each side
    bar_y: float = 0.0
    bottom_field_first: bool = False


@dataclass(frozen=True, slots=True)
class Track:
    """Where the pictures are in the file, and how to tell their time."""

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
