"""What kind of scene an episode is in."""

from dataclasses import dataclass, fields
from typing import Literal, get_args

TimeOfDay = Literal["day", "dusk", "night"]
Weather = Literal["clear", "overcast", "rain", "snow", "fog"]
Place = Literal["street", "alley", "square", "market", "park", "waterfront", "indoors"]
Surface = Literal["sidewalk", "road", "crosswalk", "paving", "unpaved", "snow", "floor"]


@dataclass(frozen=True, slots=True)
class SceneTags:
    """Each is None where the scene model is unsure, or did not run."""

    time_of_day: TimeOfDay | None = None
    weather: Weather | None = None
    place: Place | None = None
    surface: Surface | None = None


TAGS = tuple(field.name for field in fields(SceneTags))
"""The names of their columns."""
TAG_VALUES: dict[str, tuple[str, ...]] = dict(
    zip(TAGS, map(get_args, (TimeOfDay, Weather, Place, Surface)), strict=True)
)
UNKNOWN = "unknown"
"""Names the episodes whose tag is null, in scores and in the report."""
