"""What the renderer's kernels share: compiler options, record types, vector arithmetic and procedural patterns.

Numba's cache notices changes to an entry point's own file only. After editing a function or constant that one uses,
delete this folder's __pycache__.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit

Record = Any
"""One element of a structured array, whose fields compiled code reads as attributes."""

GROUND, FACADE, SHOPFRONT, PANEL, SHADOW, ROD = range(6)
"""Materials. All but the rod are flat."""

# Vectors are in world axes, from the camera.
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
        ("own", "f4", (TILE_PIXELS,)),  # for boxes: the share that the current prop covers
        ("across", "f4", (3,)),  # how the ray changes from one pixel to the next
        ("down", "f4", (3,)),
    ],
    align=True,
)

SUN = tuple(np.array([0.48, 0.36, 0.8], np.float32))
MAX_RANGE_M = 140.0
"""Haze hides everything beyond, so blocks come and go unseen."""

Vector = tuple[float, float, float]
Colour = Vector

_PER_COLUMN, _PER_ROW = 0x2C1B3C6D, 0x297A2D39

entry_point = njit(cache=True, nogil=True, error_model="numpy")
# Leaving out the wrappers that would let Python call a function shortens the first run's compilation.
_INNER: dict[str, Any] = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
inner = njit(**_INNER)


def per_tile(function: Callable) -> Callable:
    """Compile a loop over a tile's pixels, so that it is vectorised."""
    return njit(fastmath=True, **_INNER)(_in_single_precision(function))


def per_pixel(function: Callable) -> Callable:
    """Compile arithmetic for use inside such a loop. It is inlined, since a call would prevent vectorisation."""
    return njit(fastmath=True, forceinline=True, **_INNER)(_in_single_precision(function))


def _in_single_precision(function: Callable) -> Callable:
    """Make float literals 32-bit. A 64-bit one, or an integer, widens all that it touches and halves the speed."""

    def narrowed(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(narrowed, value))
        return np.float32(value) if isinstance(value, float) else value

    function.__code__ = function.__code__.replace(co_consts=narrowed(function.__code__.co_consts))
    return function


@per_pixel
def clamp(value: float) -> float:
    return min(max(value, 0.0), 1.0)


@per_pixel
def fraction(value: float) -> float:
    return value - np.floor(value)


@per_pixel
def triple(values: np.ndarray) -> Vector:
    return values[0], values[1], values[2]


@per_pixel
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@per_pixel
def mix(under: Colour, over: Colour, share: float) -> Colour:
    return (
        under[0] + (over[0] - under[0]) * share,
        under[1] + (over[1] - under[1]) * share,
        under[2] + (over[2] - under[2]) * share,
    )


@per_pixel
def lit(colour: Colour, light: float) -> Colour:
    return colour[0] * light, colour[1] * light, colour[2] * light


# The patterns below are averaged over a pixel's footprint analytically, so they neither shimmer nor repeat. They use no
# look-ups or branches, which lets the compiler vectorise them. Positions and footprints are in the same unit.


@per_pixel
def _key(column: float, row: float, style: float) -> np.int32:
    return np.int32(np.int32(column) * _PER_COLUMN + np.int32(row) * _PER_ROW + np.int32(style * 1e9))


@per_pixel
def _hash(key: np.int32) -> np.float32:
    """Cubing is the cheapest hash whose neighbours look unrelated, and it stays within 32 bits."""
    bits = np.int32(key)
    return np.float32(np.int32(np.int32(bits * bits) * bits))


@per_pixel
def random_at(column: float, row: float, style: float) -> np.float32:
    """A fixed number from -0.5 to 0.5 for each cell of a lattice."""
    return _hash(_key(column, row, style)) * 2.0**-32


@per_pixel
def _blend_cells(column: float, row: float, right: float, up: float, style: float) -> float:
    key = _key(column, row, style)
    low, high = _hash(key), _hash(key + _PER_ROW)
    low += (_hash(key + _PER_COLUMN) - low) * right
    high += (_hash(key + _PER_ROW + _PER_COLUMN) - high) * right
    return (low + (high - low) * up) * 2.0**-32


@per_pixel
def noise(u: float, v: float, footprint: float, frequency: float, style: float) -> float:
    """Smooth blotches around zero, which fade out before they get as small as a pixel."""
    column, row = np.floor(u * frequency), np.floor(v * frequency)
    blotch = _blend_cells(column, row, u * frequency - column, v * frequency - row, style)
    return blotch * clamp(2.0 - 1.8 * footprint * frequency)


@per_pixel
def tiles(u: float, v: float, du: float, dv: float, style: float) -> float:
    """Unit squares with sharp edges, each of its own tone around zero."""
    column, row = np.floor(u - 0.5), np.floor(v - 0.5)
    right, up = clamp((u - column - 1.0) / du + 0.5), clamp((v - row - 1.0) / dv + 0.5)
    return _blend_cells(column, row, right, up, style) * clamp(2.0 - 2.0 * max(du, dv))


@per_pixel
def band(u: float, sharpness: float, low: float, high: float) -> float:
    """The share of the footprint, 1 / sharpness wide, that lies between two values."""
    return clamp((u - low) * sharpness + 0.5) - clamp((u - high) * sharpness + 0.5)


@per_pixel
def stripes(u: float, du: float, width: float) -> float:
    """The share of the footprint on stripes that are centred on whole numbers."""
    start, end = u + 0.5 * (width - du), u + 0.5 * (width + du)
    covered = (np.floor(end) - np.floor(start)) * width + min(fraction(end), width) - min(fraction(start), width)
    # A box filter alone leaves moire once the stripes are finer than two pixels.
    return width + (covered / du - width) * clamp(2.0 - 2.5 * du)
