"""Detections that are no objects on the ground: the camera's own carrier, things overhead, and passing mistakes."""

from collections import Counter

from wildnav_data.perceive.locate import Outline
from wildnav_data.perceive.settings import PerceiveSettings
from wildnav_data.perceive.vocabulary import Category
from wildnav_format.objects import EDGE, PERSON, Box, GroundedObject, ObjectTrack

Tracked = dict[int, list[tuple[GroundedObject, ObjectTrack]]]
"""By second, nearest first."""

MIN_BONNET_WIDTH, MAX_BONNET_HEIGHT = 0.85, 0.3
OWN_BODY_SLOPE = -1.2
"""Not even a small child's head is so far below the camera."""
FLOATING_SLOPE, MAX_FLOATING_M = 0.015, 20
"""Further away, the ground may well rise above the horizon."""
MAX_LONE_DOUBT = 0.2
"""Of the doubt that `label_score` allows."""


def is_carrier(box: Box, outline: Outline, category: Category) -> bool:
    """Whether it is the bonnet of the camera's car, or the walker's own legs."""
    left, top, right, bottom = box
    if bottom < 1 - EDGE:
        return False
    if category.role == "vehicle":
        return right - left >= MIN_BONNET_WIDTH and bottom - top <= MAX_BONNET_HEIGHT
    return category.name == PERSON and outline.top_slope < OWN_BODY_SLOPE


def floats(seen: GroundedObject, outline: Outline, category: Category) -> bool:
    """As does a plant on a balcony, or a house front that is taken for a truck."""
    return category.placement == "standing" and outline.foot_slope > FLOATING_SLOPE and seen.distance_m < MAX_FLOATING_M


def without_flickers(tracked: Tracked, settings: PerceiveSettings) -> Tracked:
    """A vehicle or a fixture is there a second before or after. A near person or bicycle seen once is mostly real."""
    sightings = Counter(track.track_id for objects in tracked.values() for _, track in objects)
    sure_score = 1 - MAX_LONE_DOUBT * (1 - settings.label_score)

    def is_mistake(seen: GroundedObject, track: ObjectTrack) -> bool:
        category = settings.vocabulary[seen.category]
        # Far off, a kiosk or a shed keeps its doubtful box from second to second.
        if category.role == "vehicle" and seen.depth == "far" and seen.score < settings.label_score:
            return True
        if sightings[track.track_id] > 1 or (category.moves and category.role != "vehicle" and seen.depth != "far"):
            return False
        is_at_side = seen.box[0] <= EDGE or seen.box[2] >= 1 - EDGE
        return seen.score < (settings.label_score if is_at_side else sure_score)

    return {t: [pair for pair in objects if not is_mistake(*pair)] for t, objects in tracked.items()}
