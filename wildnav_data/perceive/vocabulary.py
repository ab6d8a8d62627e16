"""The things that matter to someone finding a way through a street, and what detectors call them."""

import re
from dataclasses import dataclass

PERSON = "person"


@dataclass(frozen=True, slots=True)
class Category:
    typical_height_m: float
    height_spread: float
    """The standard deviation of the height's logarithm: how poor a ruler the thing is."""
    synonyms: tuple[str, ...] = ()
    stands_on_ground: bool = True
    """Whether the bottom of its box touches the ground. A sign's box leaves out the pole."""
    moves: bool = False
    typical_width_m: float | None = None
    """Only for things that are about as wide from every side."""


CATEGORIES: dict[str, Category] = {
    PERSON: Category(
        1.7,
        0.1,
        ("pedestrian", "people", "human", "man", "woman", "boy", "girl", "child", "rider", "cyclist", "person sitting"),
        moves=True,
        typical_width_m=0.55,
    ),
    "bicycle": Category(1.05, 0.15, ("bike",), moves=True),
    "motorcycle": Category(1.15, 0.15, ("motorbike", "motor", "moped"), moves=True),
    "scooter": Category(1.1, 0.2, ("e scooter", "kick scooter"), moves=True),
    "car": Category(1.6, 0.15, ("taxi", "suv", "sports car", "automobile", "vehicle"), moves=True),
    "truck": Category(2.5, 0.35, ("lorry", "van", "pickup truck", "heavy truck", "fire truck"), moves=True),
    "bus": Category(3.1, 0.15, ("minibus", "school bus"), moves=True),
    "train": Category(3.6, 0.2, ("tram", "streetcar"), moves=True),
    "stroller": Category(1.0, 0.15, ("pram", "pushchair", "baby carriage"), moves=True),
    "wheelchair": Category(1.0, 0.15, moves=True),
    "dog": Category(0.55, 0.4, moves=True),
    "animal": Category(1.0, 0.7, ("cat", "horse", "cow", "cattle", "sheep", "goat", "donkey"), moves=True),
    "traffic light": Category(0.85, 0.35, ("traffic signal", "stoplight"), stands_on_ground=False),
    "traffic sign": Category(0.7, 0.3, ("stop sign", "street sign", "road sign"), stands_on_ground=False),
    "traffic cone": Category(0.65, 0.25, ("cone",)),
    "bollard": Category(0.9, 0.25),
    "barrier": Category(1.1, 0.35, ("barricade", "fence")),
    "pole": Category(4.5, 0.5, ("street light", "street lights", "lamp post", "utility pole")),
    "fire hydrant": Category(0.75, 0.2, ("hydrant",)),
    "parking meter": Category(0.5, 0.5, stands_on_ground=False),
    "bin": Category(1.0, 0.25, ("trash can", "trash bin", "trash bin can", "garbage can", "waste container")),
    "bench": Category(0.8, 0.25),
    "chair": Category(0.85, 0.2, ("stool",)),
    "table": Category(0.75, 0.3, ("dining table",)),
    "planter": Category(0.9, 0.55, ("potted plant", "flowerpot")),
    "suitcase": Category(0.7, 0.3, ("luggage",)),
}


def _letters(label: str) -> str:
    return re.sub(r"[\W_]", "", label.casefold())


CATEGORY_OF_LABEL = {
    _letters(label): name for name, category in CATEGORIES.items() for label in (name, *category.synonyms)
}


def category_of(label: str) -> str | None:
    """Our name for a detector's label, whatever its case and punctuation; None if it does not bear on navigation."""
    return CATEGORY_OF_LABEL.get(_letters(label))
