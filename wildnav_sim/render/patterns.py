"""Patterns that are averaged over a pixel's footprint by formula, so they neither shimmer nor repeat.

All are plain arithmetic without look-ups or branches, which lets the compiler shade several pixels at once.
Positions and footprints are in the same unit.
"""

import numpy as np

from wildnav_sim.render.compiling import per_pixel

Vector = tuple[float, float, float]
Colour = Vector

_PER_COLUMN, _PER_ROW = 0x2C1B3C6D, 0x297A2D39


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


@per_pixel
def _key(column: float, row: float, style: float) -> np.int32:
    return np.int32(np.int32(column) * _PER_COLUMN + np.int32(row) * _PER_ROW + np.int32(style * 1e9))


@per_pixel
def _scrambled(key: np.int32) -> np.float32:
    """Cubing is the cheapest hash whose neighbours look unrelated, and it stays within 32 bits."""
    bits = np.int32(key)
    return np.float32(np.int32(np.int32(bits * bits) * bits))


@per_pixel
def random_at(column: float, row: float, style: float) -> np.float32:
    """A fixed number from -0.5 to 0.5 for each cell of a lattice."""
    return _scrambled(_key(column, row, style)) * 2.0**-32


@per_pixel
def _blend_cells(column: float, row: float, right: float, up: float, style: float) -> float:
    key = _key(column, row, style)
    low, high = _scrambled(key), _scrambled(key + _PER_ROW)
    low += (_scrambled(key + _PER_COLUMN) - low) * right
    high += (_scrambled(key + _PER_ROW + _PER_COLUMN) - high) * right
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
