"""The largest and smallest videos that are accepted."""

from wildnav_format.errors import SourceError

SMALLEST_SIDE_PX = 32
LARGEST_SIDE_PX = 8192
LONGEST_HOURS = 24
LONGEST_S = LONGEST_HOURS * 3600


class LimitError(SourceError):
    """The video is too large, too small or too long."""


def check_size(width: int, height: int) -> None:
    if min(width, height) < SMALLEST_SIDE_PX or max(width, height) > LARGEST_SIDE_PX:
        raise LimitError(
            f"its pictures are {width}x{height}, but each side must be {SMALLEST_SIDE_PX} to {LARGEST_SIDE_PX} pixels; "
            "export it at 1080p"
        )


def too_long() -> LimitError:
    return LimitError(f"it is longer than the limit of {LONGEST_HOURS} hours; split it")
