"""The paper's schema of perception, analysis and planning, and what a plan's coarse end side and distance mean."""

import math
from collections import Counter
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from wildnav_data.episodes.geometry import THRESHOLDS
from wildnav_format.objects import Depth, Position
from wildnav_format.vocabulary import MetaAction, Platform

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
EndSide = Literal["left", "ahead", "right", "behind"]
EndDistance = Literal["none", "short", "medium", "long"]

SIDES_DEG: dict[EndSide, tuple[float, float]] = {
    "ahead": (0, 20),
    "left": (70, 50),
    "right": (-70, 50),
    "behind": (180, 60),
}
"""The middle of each sector and its half width, as bearings from the camera's axis."""


def _bands(platform: Platform, short_m: float, medium_m: float) -> dict[EndDistance, tuple[float, float]]:
    none_m = THRESHOLDS[platform].in_place_m
    return {
        "none": (0, none_m),
        "short": (none_m, short_m),
        "medium": (short_m, medium_m),
        "long": (medium_m, math.inf),
    }


DISTANCES_M: dict[Platform, dict[EndDistance, tuple[float, float]]] = {
    "walk": _bands("walk", 4, 8),
    "robot": _bands("robot", 3, 6),
    "drive": _bands("drive", 20, 60),
}


class _Part(BaseModel):
    # Instances are validated again so that the schema check also sees through model_copy and model_construct.
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, revalidate_instances="always")


class PerceivedObject(_Part):
    category: Text
    position: Position
    depth: Depth
    distance_m: float = Field(ge=0)


class Analysis(_Part):
    scene_evolution: Text
    goal_location: Text
    traversable_space: Text
    interaction_rules: Text
    collision_risk: Text


class Planning(_Part):
    text: Text
    meta_action: MetaAction
    end_side: EndSide
    """Where the fifth waypoint lies, as the camera sees it now."""
    end_distance: EndDistance


class Rationale(_Part):
    """Only `planning` may draw on what happened next."""

    perception: list[PerceivedObject]
    analysis: Analysis
    planning: Planning

    def text(self) -> str:
        """Three lines, as a language model is trained to write them."""
        counts = Counter(f"{seen.category} ({seen.position}, {seen.depth})" for seen in self.perception)
        objects = "; ".join(label if count == 1 else f"{label} x{count}" for label, count in counts.items())
        return (
            f"Perception: {objects or 'no objects listed'}.\n"
            f"Analysis: {' '.join(sentences for _, sentences in self.analysis)}\n"
            f"Planning: {self.planning.text} Action: {self.planning.meta_action}."
        )
