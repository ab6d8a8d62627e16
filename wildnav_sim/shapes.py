"""The shapes of people and street furniture, built from rods and boxes.

A model's axes are x forward, y left, z up, in metres, with the origin on the ground.
"""

from dataclasses import dataclass

import numpy as np

from wildnav_format.objects import PERSON

MODEL_STATURE_M = 1.70
ROD, BOX = 0, 1
MAIN, SECOND, SKIN, HAIR, DARK, GLASS, LEAF, WOOD, RED = range(9)
"""Paints. Each prop brings the first four; the rest are FIXED_PAINTS."""
FIXED_PAINTS = np.array([[30, 30, 33], [48, 62, 76], [70, 116, 52], [104, 78, 54], [190, 36, 30]], dtype=float)

PROP = np.dtype(
    [
        ("model", "i8"),
        ("x", "f8"),
        ("y", "f8"),
        ("yaw", "f8"),
        ("scale", "f8"),
        ("stride_phase", "f8"),
        ("paints", "f8", (4, 3)),
    ]
)
"""One model placed in the world."""

PART = np.dtype(
    [
        ("shape", "i8"),
        ("ends", "f8", (2, 3)),  # of a rod's axis, or a box's lowest and highest corner
        ("radii", "f8", (2,)),
        ("paint", "i8"),
        ("depth_bias_m", "f8"),  # parts overlap, so one that must show is drawn as if this much nearer
        ("swing", "f8", (2,)),  # each end's forward travel with the sine of the stride
        ("lift", "f8", (2, 3)),  # each end's travel while its leg swings through
        ("side", "f8"),  # 1 or -1: the two sides swing against each other
    ]
)

Point = tuple[float, float, float]
STILL = ((0, 0, 0), (0, 0, 0))


def _rod(start: Point, end: Point, radii: tuple[float, float], paint: int, depth_bias_m: float = 0) -> tuple:
    return ROD, (start, end), radii, paint, depth_bias_m, (0, 0), STILL, 0


def _ball(centre: Point, radius: float, paint: int, depth_bias_m: float = 0) -> tuple:
    return _rod(centre, centre, (radius, radius), paint, depth_bias_m)


def _post(top_m: float, radius: float, paint: int) -> tuple:
    return _rod((0, 0, radius), (0, 0, top_m - radius), (radius, radius), paint)


def _box(low: Point, high: Point, paint: int, depth_bias_m: float = 0) -> tuple:
    return BOX, (low, high), (0, 0), paint, depth_bias_m, (0, 0), STILL, 0


def _body_side(side: int) -> list[tuple]:
    # Each joint: position, radius, swing, lift.
    hip = (0, 0.08 * side, 0.9), 0.092, 0, (0, 0, 0)
    knee = (0.01, 0.085 * side, 0.5), 0.063, 0.16, (0.13, 0, 0.03)
    ankle = (-0.04, 0.08 * side, 0.1), 0.045, 0.3, (-0.09, 0, 0.11)
    heel = (-0.05, 0.08 * side, 0.048), 0.048, 0.3, (-0.1, 0, 0.12)
    toe = (0.11, 0.095 * side, 0.036), 0.036, 0.3, (-0.1, 0, 0.05)
    shoulder = (0, 0.18 * side, 1.36), 0.056, 0, (0, 0, 0)
    elbow = (-0.02, 0.23 * side, 1.1), 0.046, -0.08, (0, 0, 0)
    wrist = (0.05, 0.235 * side, 0.89), 0.036, -0.17, (0, 0, 0)
    fingers = (0.07, 0.23 * side, 0.8), 0.03, -0.2, (0, 0, 0)
    bones = [
        (hip, knee, SECOND, 0),
        (knee, ankle, SECOND, 0),
        (heel, toe, DARK, -0.05),
        (shoulder, elbow, MAIN, 0.1),
        (elbow, wrist, MAIN, 0.1),
        (wrist, fingers, SKIN, 0.05),
    ]
    return [
        *(
            (ROD, (a[0], b[0]), (a[1], b[1]), paint, depth_bias_m, (a[2], b[2]), (a[3], b[3]), side)
            for a, b, paint, depth_bias_m in bones
        ),
        _rod((0, 0.07 * side, 1.33), (0, 0.06 * side, 0.98), (0.115, 0.112), MAIN, 0.15),
        _ball((0.088, 0.034 * side, 1.595), 0.012, DARK, -0.03),
    ]


@dataclass(frozen=True, slots=True)
class Model:
    category: str | None
    """None for scenery that is given no box."""
    half_size_m: tuple[float, float]
    """Of the footprint, at the height of a walker's body."""
    parts: list[tuple]
    overhang_m: float = 0.15
    """How far parts reach beyond the footprint."""
    draw_distance_m: float = 50.0
    """It has faded out at this distance, where it would cost much and cover few pixels."""


MODELS = {
    PERSON: Model(
        PERSON,
        (0.25, 0.27),
        [
            *_body_side(1),
            *_body_side(-1),
            _rod((0, 0, 1.42), (0.01, 0, 1.52), (0.05, 0.046), SKIN, -0.05),
            _rod((0.015, 0, 1.6), (0.03, 0, 1.54), (0.08, 0.064), SKIN),
            _rod((-0.008, 0, 1.612), (-0.025, 0, 1.59), (0.088, 0.08), HAIR),
        ],
    ),
    "lamp": Model("pole", (0.1, 0.1), [_post(4.4, 0.06, DARK), _post(1, 0.1, DARK), _ball((0, 0, 4.5), 0.2, MAIN, 1)]),
    "tree": Model(
        None,
        (0.15, 0.15),
        [
            _post(3.8, 0.13, WOOD),
            _ball((0, 0, 5.1), 1.1, LEAF, 2),
            _ball((0.7, 0.2, 4.3), 0.9, LEAF, 2),
            _ball((-0.6, 0.5, 4.4), 0.85, LEAF, 2),
            _ball((-0.2, -0.7, 4.2), 0.8, LEAF, 2),
        ],
        overhang_m=1.5,
        draw_distance_m=80,
    ),
    "hydrant": Model(
        "fire hydrant",
        (0.2, 0.2),
        [
            _post(0.7, 0.11, RED),
            _post(0.76, 0.035, RED),
            _rod((0, -0.15, 0.48), (0, 0.15, 0.48), (0.05, 0.05), RED, -0.1),
            _box((-0.14, -0.14, 0), (0.14, 0.14, 0.06), RED, -0.2),
        ],
    ),
    "bollard": Model("bollard", (0.09, 0.09), [_post(0.9, 0.08, SECOND), _ball((0, 0, 0.85), 0.085, MAIN, 0.1)]),
    "bin": Model(
        "bin",
        (0.3, 0.3),
        [_box((-0.27, -0.27, 0), (0.27, 0.27, 0.92), MAIN), _box((-0.3, -0.3, 0.92), (0.3, 0.3, 1), DARK, 0.1)],
    ),
    "planter": Model(
        "planter", (0.4, 0.4), [_box((-0.35, -0.35, 0), (0.35, 0.35, 0.45), SECOND), _ball((0, 0, 0.8), 0.4, LEAF, 0.1)]
    ),
    "bench": Model(
        "bench",
        (0.85, 0.25),
        [
            _box((-0.85, -0.2, 0.4), (0.85, 0.25, 0.46), WOOD, 2),
            _box((-0.85, -0.25, 0.55), (0.85, -0.2, 0.85), WOOD, 2),
            _box((-0.75, -0.25, 0), (-0.69, 0.2, 0.55), DARK),
            _box((0.69, -0.25, 0), (0.75, 0.2, 0.55), DARK),
        ],
    ),
    "car": Model(
        "car",
        (2.1, 0.88),
        [
            _box((-2.1, -0.88, 0.28), (2.1, 0.88, 0.9), MAIN),
            _box((-1.45, -0.78, 0.9), (0.85, 0.78, 1.42), GLASS, 1),
            _box((-1.5, -0.8, 1.42), (0.9, 0.8, 1.5), MAIN, 2),
            *(_ball((x, y, 0.3), 0.3, DARK, -3) for x in (-1.35, 1.35) for y in (-0.6, 0.6)),
            *(_ball((-2.07, y, 0.72), 0.09, RED, -0.5) for y in (-0.65, 0.65)),
        ],
        draw_distance_m=70,
    ),
}

# The same as arrays, indexed by a prop's `model`, for compiled code.
MODEL_INDEX = {name: index for index, name in enumerate(MODELS)}
CATEGORIES = [model.category for model in MODELS.values()]
HALF_SIZES_M = np.array([model.half_size_m for model in MODELS.values()])
OVERHANGS_M = np.array([model.overhang_m for model in MODELS.values()])
DRAW_DISTANCES_M = np.array([model.draw_distance_m for model in MODELS.values()])
PARTS = np.array([part for model in MODELS.values() for part in model.parts], dtype=PART)
FIRST_PARTS = np.cumsum([0, *(len(model.parts) for model in MODELS.values())])

_SKINS = np.array([[238, 196, 168], [214, 164, 128], [168, 116, 82], [110, 74, 54]])
_HAIRS = np.array([[28, 24, 22], [62, 42, 30], [40, 32, 28], [150, 116, 66], [150, 148, 146]])


def concat_props(groups: list[np.ndarray]) -> np.ndarray:
    """Concatenate arrays of props. They are copied as bytes, since NumPy is many times slower field by field."""
    return np.concatenate([group.view(np.uint8) for group in groups]).view(PROP)


def new_props(rng: np.random.Generator, count: int) -> np.ndarray:
    """Props of natural size in random paints, not yet placed."""
    props = np.zeros(count, PROP)
    props["scale"] = 1
    props["paints"][:, MAIN] = rng.uniform(35, 185, (count, 1)) * rng.uniform(0.6, 1.35, (count, 3))
    props["paints"][:, SECOND] = rng.uniform(35, 110, (count, 1)) * (
        1 + rng.uniform(-0.15, 0.3, (count, 1)) * [-1, 0, 1]
    )
    props["paints"][:, SKIN] = rng.choice(_SKINS, count)
    props["paints"][:, HAIR] = rng.choice(_HAIRS, count)
    return props
