"""What the search for a video's duplicates tells the driver."""

from dataclasses import dataclass

from wildnav_data.screen.spans import Span


@dataclass(frozen=True, slots=True)
class Search:
    repeats: tuple[Span, ...]
    indexes: frozenset[str] | None
    """The index files that were searched. None where the verdicts were settled when the video was first published."""
    considered: frozenset[str]
    """The videos to which they led."""


class Overtaken(Exception):
    """Footage that the video may repeat has come or gone since the search began."""
