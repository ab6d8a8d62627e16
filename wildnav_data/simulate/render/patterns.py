"""Patterns that are averaged over a pixel's footprint by formula, so they neither shimmer nor repeat.

All are plain arithmetic without look-ups or branches, which lets the compiler shade several pixels at once.
Positions and footprints are in the same unit.
"""

import numpy as np
from numba import njit

# Numba's cache notices changes to a kernel's own file only: after editing here, delete this folder's __pycache__.
kernel = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
inlined = njit(fastmath=True, error_model="numpy", forceinline=True)

Colour = tuple[float, float, float]


@inlined
def clamp(value: float) -> float:
    return min(max(value, 0.0), 1.0)


@inlined
def fraction(value: float) -> float:
    return value - np.floor(value)


@inlined
def mix(under: Colour, over: Colour, share: float) -> Colour:
    return (
        under[0] + (over[0] - under[0]) * share,
        under[1] + (over[1] - under[1]) * share,
        under[2] + (over[2] - under[2]) * share,
    )


@inlined
def lit(colour: Colour, light: float) -> Colour:
    return colour[0] * light, colour[1] * light, colour[2] * light


@inlined
def random_at(column: float, row: float, style: float) -> float:
    """A fixed number from -0.5 to 0.5 for each cell of a lattice."""
    spread = fraction(column * 0.7548776662466927 + row * 0.5698402909980532 + style) + 1.0
    return fraction(spread * spread * 91733.17) - 0.5


@inlined
def _blend_cells(column: float, row: float, right: float, up: float, style: float) -> float:
    low = random_at(column, row, style)
    low += (random_at(column + 1.0, row, style) - low) * right
    high = random_at(column, row + 1.0, style)
    high += (random_at(column + 1.0, row + 1.0, style) - high) * right
    return low + (high - low) * up


@inlined
def noise(u: float, v: float, footprint: float, frequency: float, style: float) -> float:
    """Smooth blotches around zero, which fade out before they get as small as a pixel."""
    column, row = np.floor(u * frequency), np.floor(v * frequency)
    blotch = _blend_cells(column, row, u * frequency - column, v * frequency - row, style)
    return blotch * clamp(1.5 - 1.5 * footprint * frequency)


@inlined
def tiles(u: float, v: float, du: float, dv: float, style: float) -> float:
    """Unit squares with sharp edges, each of its own tone around zero."""
    column, row = np.floor(u - 0.5), np.floor(v - 0.5)
    right, up = clamp((u - column - 1.0) / du + 0.5), clamp((v - row - 1.0) / dv + 0.5)
    return _blend_cells(column, row, right, up, style) * clamp(2.0 - 2.0 * max(du, dv))


@inlined
def band(u: float, sharpness: float, low: float, high: float) -> float:
    """The share of the footprint, 1 / sharpness wide, that lies between two values."""
    return clamp((u - low) * sharpness + 0.5) - clamp((u - high) * sharpness + 0.5)


@inlined
def stripes(u: float, du: float, width: float) -> float:
    """The share of the footprint on stripes that are centred on whole numbers."""
    start, end = u + 0.5 * (width - du), u + 0.5 * (width + du)
    covered = (np.floor(end) - np.floor(start)) * width + min(fraction(end), width) - min(fraction(start), width)
    # A box filter alone leaves moire once the stripes are finer than two pixels.
    return width + (covered / du - width) * clamp(2.0 - 2.5 * du)
