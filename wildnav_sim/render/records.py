"""The records that the renderer's kernels share. Vectors are in world axes, from the camera."""

import numpy as np

GROUND, FACADE, SHOPFRONT, PANEL, SHADOW, ROD = range(6)
"""Materials. All but the rod are flat."""

SURFACE = np.dtype(
    [
        ("material", "i8"),
        ("prop", "i8"),  # the index of the prop that it is part of, or -1
        ("edges", "f4", (4, 3)),  # a ray is inside where its product with all four is positive; 0 faces 2, 1 faces 3
        ("axes", "f4", (3, 3)),  # flat: u, v = ray . axes[0, 1] / ray . axes[2]; rod: start, end - start, radii
        ("size", "f4", (2,)),  # of a flat surface, in u and v; rod: the strength and frequency of its mottling
        ("colour", "f4", (3,)),
        ("style", "f4"),
        ("opacity", "f4"),
        ("streets", "f4", (4, 3)),  # ground: each setback is (u, v, 1) . streets[k]
    ],
    align=True,
)

TILE_WIDTH, TILE_HEIGHT = 16, 8
TILE_PIXELS = TILE_WIDTH * TILE_HEIGHT

# One record rather than many arrays: the compiler can then see that they do not overlap, and vectorises.
TILE = np.dtype(
    [
        *((name, "f4", (TILE_PIXELS,)) for name in ("x", "y", "z")),  # each pixel's ray
        *((name, "f4", (TILE_PIXELS,)) for name in ("red", "green", "blue")),
        ("open", "f4", (TILE_PIXELS,)),  # the share of each pixel that nothing covers yet
        ("share", "f4", (TILE_PIXELS,)),  # the share that the current surface covers
        ("own", "f4", (TILE_PIXELS,)),  # when measuring: the share that the current prop covers
        ("across", "f4", (3,)),  # how the ray changes from one pixel to the next
        ("down", "f4", (3,)),
    ],
    align=True,
)

SUN = tuple(np.array([0.48, 0.36, 0.8], np.float32))
SIGHT_M = 140.0
"""Haze hides everything beyond, so blocks come and go unseen."""
