"""What the scene model is asked about an image, and what it answers."""

from dataclasses import dataclass

import numpy as np

SCENE_STRIDE_S = 2
"""It sees the images at the multiples of this."""
GRID_CELLS = 7
"""Along each side of the image."""

Question = dict[str, list[str]]
"""Answers that exclude each other, each with the prompts that stand for it."""


def _each(template: str, phrases: str) -> list[str]:
    return [template.format(phrase) for phrase in phrases.split(", ")]


VIEWPOINT: Question = {
    "on_foot": _each(
        "a photo taken while walking {}.",
        "on a sidewalk, in a pedestrian street, in a narrow alley, through a market, across a town square, "
        "on a path in a park, in a crowd, on a promenade by the water, on a footbridge, through a shop, in a corridor, "
        "in a room, on a snowy path, across a crosswalk, in a street at night, up stairs, beside tram tracks, "
        "on a station platform",
    ),
    "vehicle": [
        "a dashcam view of the road.",
        *_each("a view from a car driving {}.", "in traffic, on a highway, at night"),
        *_each("a view from {}.", "a bicycle riding on the road, a motorbike in traffic, the window of a train"),
        "a view of the tracks from the cab of a train.",
        "the inside of a bus or a train.",
    ],
    "off_ground": [
        *_each("an aerial view of {} from a drone.", "a city, a landscape"),
        "a drone flying low over a river.",
        *_each("a view from {}.", "a boat on the water, a cable car"),
    ],
    "elevator": _each("the {} of an elevator.", "inside, buttons"),
    "escalator": ["a photo taken while riding an escalator."],
    "selfie": ["a selfie of a person talking to the camera.", "a close-up of a person's face."],
}
PLACE: Question = {
    "indoors": _each("a photo taken indoors, in {}.", "a shop, a room, a corridor, a lobby, a restaurant, a station"),
    "outdoors": _each(
        "a photo taken outdoors, in {}.",
        "a street, an alley, a square, a park, a market, front of a shop, a street at night",
    ),
    "covered": _each(
        "a photo of {}.",
        "a covered shopping street, a shopping arcade with a roof, a covered market, a covered walkway, an underpass",
    ),
}
SURFACE: Question = {
    "stairs": _each(
        "a photo of {}.", "stairs, stone steps going up, steps going down, a staircase with a handrail, an escalator"
    ),
    "other": _each(
        "a photo of {}.",
        "a flat pavement, a paved street, an asphalt road, cobblestones, paving slabs, a zebra crossing, "
        "road markings, a kerb, a tiled floor, a wooden boardwalk, a dirt path, grass, snow, shadows on the ground, "
        "a narrow alley, people walking, a wall, a door, a fence, plants, a car, railway tracks, shelves in a shop, "
        "water, a bench",
    ),
}
ORIENTATION: Question = {
    answer: _each(template, "a street, people walking, a path, a room")
    for answer, template in {"upright": "a photo of {}.", "rotated": "an upside-down photo of {}."}.items()
}
"""An image on its side also passes for upside down, more so than for sideways."""
QUESTIONS = (VIEWPOINT, PLACE, SURFACE, ORIENTATION)
PROMPTS = [prompt for question in QUESTIONS for prompts in question.values() for prompt in prompts]


@dataclass(frozen=True, slots=True)
class SceneCard:
    """Of the converted model, which takes `rgb` (size, size, 3) and embeds the whole image, then each cell."""

    size_px: int
    prompts: dict[str, list[float]]
    """Each one's embedding, scaled so that its product with an image's is a logit."""


@dataclass(frozen=True, slots=True)
class Scene:
    embedding: np.ndarray
    """Of the whole image: float16, of unit length."""
    shows: dict[str, float]
    """The probability of each answer about the viewpoint and the place, and of `rotated`."""
    stairs: np.ndarray
    """The probability of stairs around each cell of a grid over the image, by row and column."""


Scenes = dict[int, Scene]
"""By whole second of the video."""
