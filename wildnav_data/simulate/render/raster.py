"""Surfaces, nearest first, to pixels. Every pixel's ray goes through the lens itself, so nothing is resampled.

Each surface takes the share of a pixel that it covers, up to what is still open. That anti-aliases edges, leaves no
seam between neighbours, and lets a full tile skip whatever lies behind.
"""

from typing import NamedTuple

import numpy as np

from wildnav_data.simulate.render import materials
from wildnav_data.simulate.render.materials import Record, Vector, dot, ray_at, triple
from wildnav_data.simulate.render.patterns import clamp, inlined, kernel
from wildnav_data.simulate.render.records import (
    FACADE,
    GROUND,
    PANEL,
    ROD,
    SHADOW,
    SHOPFRONT,
    TILE,
    TILE_HEIGHT,
    TILE_PIXELS,
    TILE_WIDTH,
)

PATCH = 64
"""Surfaces are culled for a square of this many pixels before they are for its tiles."""
NOTHING = 1e-3


class Optics(NamedTuple):
    """The ray of the point (x, y), in pixels from the centre, is x right + y down + (1 + bend (x² + y²)) forward."""

    right: Vector
    down: Vector
    forward: Vector
    bend: float
    width: int
    height: int


@inlined
def _ray(optics: Optics, x: float, y: float) -> Vector:
    right, down, forward = optics.right, optics.down, optics.forward
    ahead = 1.0 + optics.bend * (x * x + y * y)
    return (
        x * right[0] + y * down[0] + ahead * forward[0],
        x * right[1] + y * down[1] + ahead * forward[1],
        x * right[2] + y * down[2] + ahead * forward[2],
    )


@inlined
def _touches(surface: Record, optics: Optics, left: int, top: int, width: int, height: int) -> bool:
    x, y = left + 0.5 * (width - optics.width), top + 0.5 * (height - optics.height)
    reach_x, reach_y = 0.5 * width + 0.5, 0.5 * height + 0.5
    for side in range(4):
        edge = triple(surface.edges[side])
        right, down, forward = dot(edge, optics.right), dot(edge, optics.down), dot(edge, optics.forward)
        curve = forward * optics.bend
        most = right * x + down * y + forward + curve * (x * x + y * y) + abs(curve) * (reach_x**2 + reach_y**2)
        if most + abs(right + 2 * curve * x) * reach_x + abs(down + 2 * curve * y) * reach_y < 0:
            return False
    return True


@kernel
def _cull(surfaces: np.ndarray, optics: Optics, left: int, top: int, kept: np.ndarray) -> np.ndarray:
    count = 0
    for index in range(len(surfaces)):
        if _touches(surfaces[index], optics, left, top, PATCH, PATCH):
            kept[count] = index
            count += 1
    return kept[:count]


@kernel
def _begin(tile: Record, optics: Optics, left: int, top: int) -> None:
    x, y = left + 0.5 - 0.5 * optics.width, top + 0.5 - 0.5 * optics.height
    for pixel in range(TILE_PIXELS):
        column, row = np.int32(pixel % TILE_WIDTH), np.int32(pixel // TILE_WIDTH)
        tile.x[pixel], tile.y[pixel], tile.z[pixel] = _ray(optics, x + column, y + row)
        tile.red[pixel] = tile.green[pixel] = tile.blue[pixel] = 0.0
        tile.open[pixel] = 1.0
    for axis in range(3):
        slope = 2 * optics.bend * optics.forward[axis]
        tile.across[axis] = optics.right[axis] + slope * (x + 0.5 * TILE_WIDTH)
        tile.down[axis] = optics.down[axis] + slope * (y + 0.5 * TILE_HEIGHT)


@inlined
def _in_pixels(surface: Record, side: int, tile: Record) -> Vector:
    """An edge, scaled so that its product with a ray is the distance from it in pixels."""
    edge = triple(surface.edges[side])
    scale = 1.0 / np.sqrt(dot(edge, triple(tile.across)) ** 2 + dot(edge, triple(tile.down)) ** 2 + 1e-30)
    return edge[0] * scale, edge[1] * scale, edge[2] * scale


@kernel
def _cover(surface: Record, tile: Record) -> None:
    """Set `tile.share` as if nothing stood in front."""
    opacity = surface.opacity
    if surface.material == ROD:
        start, axis, radii = triple(surface.axes[0]), triple(surface.axes[1]), triple(surface.axes[2])
        pixel_size = np.sqrt(dot(triple(tile.across), triple(tile.across)))
        for pixel in range(TILE_PIXELS):
            depth, _, miss, radius = materials.pass_rod(start, axis, radii, ray_at(tile, pixel))
            distance, sharpness = np.sqrt(dot(miss, miss)), 1.0 / (depth * pixel_size)
            inside = clamp((radius - distance) * sharpness + 0.5) - clamp(0.5 - (radius + distance) * sharpness)
            tile.share[pixel] = opacity * inside
        return
    first, third = _in_pixels(surface, 0, tile), _in_pixels(surface, 2, tile)
    second, fourth = _in_pixels(surface, 1, tile), _in_pixels(surface, 3, tile)
    for pixel in range(TILE_PIXELS):
        ray = ray_at(tile, pixel)
        one_way = clamp(dot(first, ray) + 0.5) + clamp(dot(third, ray) + 0.5) - 1.0
        other_way = clamp(dot(second, ray) + 0.5) + clamp(dot(fourth, ray) + 0.5) - 1.0
        tile.share[pixel] = opacity * max(one_way, 0.0) * max(other_way, 0.0)
    if surface.material == SHADOW:
        materials.soften_shadow(surface, tile)


@kernel
def _claim(tile: Record) -> float:
    """Cut `tile.share` down to what is open, and close that. Returns the area in pixels."""
    area = 0.0
    for pixel in range(TILE_PIXELS):
        share = min(tile.share[pixel], tile.open[pixel])
        tile.share[pixel] = share
        tile.open[pixel] -= share
        area += share
    return area


@kernel
def _paint_tile(
    surfaces: np.ndarray, candidates: np.ndarray, optics: Optics, left: int, top: int, tile: Record
) -> None:
    _begin(tile, optics, left, top)
    open_area = float(TILE_PIXELS)
    for index in candidates:
        surface = surfaces[index]
        if not _touches(surface, optics, left, top, TILE_WIDTH, TILE_HEIGHT):
            continue
        _cover(surface, tile)
        area = _claim(tile)
        if area < NOTHING:
            continue
        if surface.material == GROUND:
            materials.paint_ground(surface, tile)
        elif surface.material == FACADE:
            materials.paint_facade(surface, tile)
        elif surface.material == SHOPFRONT:
            materials.paint_shopfront(surface, tile)
        elif surface.material == PANEL:
            materials.paint_panel(surface, tile)
        elif surface.material == ROD:
            materials.paint_rod(surface, tile)
        open_area -= area
        if open_area < NOTHING:
            return
    materials.paint_sky(tile)


@inlined
def _byte(value: float) -> np.uint8:
    return np.uint8(np.int32(min(max(value + 0.5, 0.0), 255.0)))


@kernel
def paint(surfaces: np.ndarray, optics: Optics) -> np.ndarray:
    picture = np.empty((optics.height, optics.width, 3), np.uint8)
    tiles, kept = np.empty(1, TILE), np.empty(len(surfaces), np.int64)
    tile = tiles[0]
    for patch_top in range(0, optics.height, PATCH):
        for patch_left in range(0, optics.width, PATCH):
            candidates = _cull(surfaces, optics, patch_left, patch_top, kept)
            for top in range(patch_top, min(patch_top + PATCH, optics.height), TILE_HEIGHT):
                for left in range(patch_left, min(patch_left + PATCH, optics.width), TILE_WIDTH):
                    _paint_tile(surfaces, candidates, optics, left, top, tiles[0])
                    for row in range(min(TILE_HEIGHT, optics.height - top)):
                        line = picture[top + row, left:]
                        for column in range(min(TILE_WIDTH, optics.width - left)):
                            pixel = row * TILE_WIDTH + column
                            line[column, 0] = _byte(tile.red[pixel])
                            line[column, 1] = _byte(tile.green[pixel])
                            line[column, 2] = _byte(tile.blue[pixel])
    return picture


@kernel
def measure(surfaces: np.ndarray, optics: Optics, prop_count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each prop's box and area in the picture, hidden parts included, and the area that shows; all in pixels."""
    boxes, whole, shown = np.full((prop_count, 4), 1e9), np.zeros(prop_count), np.zeros(prop_count)
    boxes[:, 2:] = -1e9
    tiles, kept, own = np.empty(1, TILE), np.empty(len(surfaces), np.int64), np.zeros(TILE_PIXELS)
    for patch_top in range(0, optics.height, PATCH):
        for patch_left in range(0, optics.width, PATCH):
            candidates = _cull(surfaces, optics, patch_left, patch_top, kept)
            for top in range(patch_top, min(patch_top + PATCH, optics.height), TILE_HEIGHT):
                for left in range(patch_left, min(patch_left + PATCH, optics.width), TILE_WIDTH):
                    _begin(tiles[0], optics, left, top)
                    for row in range(TILE_HEIGHT):
                        inside = min(TILE_WIDTH, optics.width - left) if top + row < optics.height else 0
                        tiles[0].open[row * TILE_WIDTH + inside : (row + 1) * TILE_WIDTH] = 0.0
                    previous = -1
                    for index in candidates:
                        surface = surfaces[index]
                        if _touches(surface, optics, left, top, TILE_WIDTH, TILE_HEIGHT):
                            _cover(surface, tiles[0])
                            if surface.prop < 0:
                                _claim(tiles[0])
                                continue
                            if surface.prop != previous:
                                own[:], previous = 0.0, surface.prop
                            whole[surface.prop] += _outline(tiles[0], optics, left, top, own, boxes[surface.prop])
                            shown[surface.prop] += _claim(tiles[0])
    return boxes, whole, shown


@kernel
def _outline(tile: Record, optics: Optics, left: int, top: int, own: np.ndarray, box: np.ndarray) -> float:
    """Add `tile.share` to a prop's own cover and grow its box. Returns the area gained."""
    gained = 0.0
    for pixel in range(TILE_PIXELS):
        x, y, share = left + pixel % TILE_WIDTH, top + pixel // TILE_WIDTH, tile.share[pixel]
        if share > NOTHING and x < optics.width and y < optics.height:
            gained += min(share, 1.0 - own[pixel])
            own[pixel] = min(own[pixel] + share, 1.0)
            # A pixel that is partly covered is taken to be so from the box's inside, which gives sub-pixel edges.
            box[0], box[1] = min(box[0], x + 1 - share), min(box[1], y + 1 - share)
            box[2], box[3] = max(box[2], x + share), max(box[3], y + share)
    return gained
