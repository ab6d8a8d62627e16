"""Scene tags, from the scene model's answers for an image and for those just before it."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from wildnav_data.perceive.scene import SCENE_STRIDE_S, Scenes
from wildnav_format.scene_tags import TAGS, SceneTags

MEMORY_S = 4
"""Only the past counts, since a rationale's analysis states the tags."""
SURE = {"time_of_day": 0.6, "weather": 0.7, "place": 0.7, "surface": 0.75}
"""The least mean probability that names a value."""
AGREES = 0.5
"""The least probability in the image itself, so that a value does not outlast its scene."""


def steady_tags(scenes: Scenes) -> dict[int, SceneTags]:
    """By second, for those that have a scene."""

    def tags_at(t: int) -> SceneTags:
        recent = [scenes[second].tags for second in range(t - MEMORY_S, t + 1, SCENE_STRIDE_S) if second in scenes]
        tags = SceneTags(**{tag: _sure_value([each[tag] for each in recent], SURE[tag]) for tag in TAGS})
        # Smooth paving under a roof passes for a floor.
        return replace(tags, surface=None) if tags.surface == "floor" and tags.place != "indoors" else tags

    return {t: tags_at(t) for t in scenes}


def _sure_value(answers: Sequence[dict[str, float]], sure: float) -> Any:
    now = answers[-1]
    value = max(now, key=now.__getitem__)
    return value if now[value] >= AGREES and fmean(each[value] for each in answers) >= sure else None
