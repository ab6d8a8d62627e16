"""What the scene model is asked about an image, and what it answers."""

from dataclasses import dataclass, field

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


def _crossed(things: str, **conditions: str) -> Question:
    """Every answer describes the same things, so that they cancel in the mean and only the condition is left."""
    return {
        answer: [prompt for thing in things.split(", ") for prompt in _each(f"a photo of {thing} {{}}.", own)]
        for answer, own in conditions.items()
    }


def _walked_on(phrases: str) -> list[str]:
    """People in the image would otherwise favour whichever answer mentions them."""
    return _each("a photo of {}.", phrases) + _each("people walking on {}.", phrases)


# The scene tags. An answer that is not a tag's value is there to take the images that fit none.
_SCENES = "a street, a park, a market, an alley, a city, a covered walkway"
TIME_OF_DAY = _crossed(
    _SCENES,
    day="in the daytime, on a sunny day, on a cloudy day",
    dusk="at dusk, in the evening twilight, just after sunset",
    night="at night, late at night, in the dark of night",
)
WEATHER = _crossed(
    _SCENES,
    clear="on a sunny day, under a clear blue sky",
    overcast="on a cloudy day, under a grey overcast sky, on a dull dry day",
    rain="in the rain, on a wet rainy day",
    snow="in the snow, covered in snow",
    fog="in thick fog, in the mist",
    dark="at night, on a dry night",
)
WETNESS = _crossed(
    "a pavement, a road, a path, cobblestones, a street at night",
    dry="that is dry, in dry weather",
    rain="that is wet and shiny, with puddles and reflections of rain",
    snow="covered in snow, that is white with snow",
)
"""Of the ground. Lush trees and bare ones pass for rain and snow, so the ground must bear the weather out."""
SETTING: Question = {
    answer: _each("a photo of {}.", phrases)
    for answer, phrases in {
        "street": "a city street, a street with cars, a sidewalk along a street, a pedestrian shopping street, "
        "a residential street, an intersection, a street at night, a crowded street",
        "alley": "a narrow alley, a narrow lane between houses, a back alley at night",
        "square": "a town square, a wide open plaza",
        "market": "a street market with stalls, a bazaar, a night market",
        "park": "a park, a path in a park, a garden, a forest trail",
        "waterfront": "a promenade by the sea, a riverside walk, a harbour, a beach",
        "indoors": "the inside of a shop, a room, a corridor, the inside of a station, the inside of a mall, "
        "an office, the inside of a restaurant, a lobby",
        "other": "a bridge, a highway, railway tracks, a city from the air, ancient ruins, a wall, a covered walkway, "
        "stairs, a field, mountains, a parking lot, a covered walkway at night, people outside a building at night",
    }.items()
}
"""Unlike `PLACE`, which finds doors, it seldom takes a dark street for a room."""
GROUND: Question = {
    "sidewalk": _walked_on("a sidewalk, a sidewalk beside a road, a sidewalk next to parked cars, a wet sidewalk"),
    "road": _walked_on("an asphalt road, the middle of a road, a road with lane markings, a dusty road, a wet road"),
    "crosswalk": _walked_on("a zebra crossing, a crosswalk with white stripes"),
    "paving": _walked_on(
        "cobblestones, a paved square, a paved pedestrian street, a stone-paved alley, wet paving stones"
    ),
    "unpaved": _walked_on("a dirt path, a gravel path, grass, sand"),
    "snow": _walked_on("snow, a snowy path"),
    "floor": _walked_on("an indoor floor, a shiny tiled floor, a carpet"),
    "other": _each(
        "a photo of {}.",
        "a car, a person's back, people's legs, a crowd, a wall, water, stairs, railway tracks, rooftops, plants, "
        "a fence, a wooden boardwalk, darkness, market stalls",
    ),
}
QUESTIONS = (VIEWPOINT, PLACE, SURFACE, ORIENTATION, TIME_OF_DAY, WEATHER, WETNESS, SETTING, GROUND)
PROMPTS = list(dict.fromkeys(prompt for question in QUESTIONS for own in question.values() for prompt in own))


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
    tags: dict[str, dict[str, float]] = field(default_factory=dict)
    """For each scene tag, the probability of each value. What they lack of 1 is for none of them."""


Scenes = dict[int, Scene]
"""By whole second of the video."""
