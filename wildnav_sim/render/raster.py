"""Rasterises surfaces, nearest first, into an image or boxes. Rays go through the lens model, so nothing is resampled.

Each surface takes the share of a pixel that it covers, up to what is still open. That anti-aliases edges, leaves no
seam between neighbours, and lets a full tile skip whatever lies behind.
"""

import math
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

import cv2
import numpy as np

from wildnav_format.camera import Camera
from wildnav_format.objects import Detection
from wildnav_sim.render import materials
from wildnav_sim.render.common import (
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
    Record,
    Vector,
    clamp,
    dot,
    entry_point,
    inner,
    per_pixel,
    per_tile,
    triple,
)
from wildnav_sim.render.materials import ray_at
from wildnav_sim.render.surfaces import list_surfaces
from wildnav_sim.shapes import CATEGORIES
from wildnav_sim.town import Scenery

PATCHES = (256, 64, 32)
"""Surfaces are culled for squares of these sizes, each within the last, before they are for a tile."""
MIN_COVERAGE = 0.004
"""Of a pixel: less than one grey level."""
_ROWS, _COLUMNS = np.indices((TILE_HEIGHT, TILE_WIDTH), np.float32).reshape(2, -1)

MIN_VISIBLE_SHARE = 0.5
MIN_BOX_HEIGHT = 0.03
MIN_BOX_PIXELS = 2

_RIM = np.array([point for step in np.linspace(0, 1, 9) for side in (0, 1) for point in ((step, side), (side, step))])


class Optics(NamedTuple):
    """The ray of the point (x, y), in pixels from the centre, is x right + y down + (1 + bend (x² + y²)) forward."""

    right: Vector
    down: Vector
    forward: Vector
    bend: float
    width: int
    height: int


@lru_cache(8)
def tile_corners(width: int, height: int) -> np.ndarray:
    """Each tile's left and top, patch by patch."""
    corners = product(range(0, width, TILE_WIDTH), range(0, height, TILE_HEIGHT))
    return np.array(sorted(corners, key=lambda corner: [axis // size for size in PATCHES for axis in corner]))


@per_pixel
def _ray(optics: Optics, x: float, y: float) -> Vector:
    right, down, forward = optics.right, optics.down, optics.forward
    ahead = 1.0 + optics.bend * (x * x + y * y)
    return (
        x * right[0] + y * down[0] + ahead * forward[0],
        x * right[1] + y * down[1] + ahead * forward[1],
        x * right[2] + y * down[2] + ahead * forward[2],
    )


@per_pixel
def _touches(surface: Record, optics: Optics, left: int, top: int, width: int, height: int) -> bool:
    x, y = np.float32(left + 0.5 * (width - optics.width)), np.float32(top + 0.5 * (height - optics.height))
    reach_x, reach_y = np.float32(0.5 * width + 0.5), np.float32(0.5 * height + 0.5)
    for side in range(4):
        edge = surface.edges[side, 0], surface.edges[side, 1], surface.edges[side, 2]
        right, down, forward = dot(edge, optics.right), dot(edge, optics.down), dot(edge, optics.forward)
        curve = forward * optics.bend
        most = right * x + down * y + forward + curve * (x * x + y * y) + abs(curve) * (reach_x**2 + reach_y**2)
        if most + abs(right + 2.0 * curve * x) * reach_x + abs(down + 2.0 * curve * y) * reach_y < 0:
            return False
    return True


@per_tile
def _candidates(surfaces: np.ndarray, optics: Optics, left: int, top: int, kept: np.ndarray) -> np.ndarray:
    """The surfaces near a tile. `kept` holds, from tile to tile, a count and a list for each size of patch."""
    for level, size in enumerate(PATCHES):
        if left % size == 0 and top % size == 0:
            count = 0
            for place in range(kept[level - 1, 0] if level else len(surfaces)):
                index = kept[level - 1, place + 1] if level else place
                if _touches(surfaces[index], optics, left, top, size, size):
                    count += 1
                    kept[level, count] = index
            kept[level, 0] = count
    return kept[-1, 1 : 1 + kept[-1, 0]]


@per_tile
def _begin(tile: Record, optics: Optics, left: int, top: int) -> None:
    x, y = np.float32(left + 0.5 - 0.5 * optics.width), np.float32(top + 0.5 - 0.5 * optics.height)
    for pixel in range(TILE_PIXELS):
        column, row = _COLUMNS[pixel], _ROWS[pixel]
        tile.x[pixel], tile.y[pixel], tile.z[pixel] = _ray(optics, x + column, y + row)
        tile.red[pixel] = tile.green[pixel] = tile.blue[pixel] = 0.0
        tile.open[pixel] = 1.0
    for axis in range(3):
        slope = 2 * optics.bend * optics.forward[axis]
        tile.across[axis] = optics.right[axis] + slope * (x + 0.5 * TILE_WIDTH)
        tile.down[axis] = optics.down[axis] + slope * (y + 0.5 * TILE_HEIGHT)


@per_pixel
def _in_pixels(surface: Record, side: int, tile: Record) -> Vector:
    """An edge, scaled so that its product with a ray is the distance from it in pixels."""
    edge = triple(surface.edges[side])
    scale = 1.0 / np.sqrt(dot(edge, triple(tile.across)) ** 2 + dot(edge, triple(tile.down)) ** 2 + 1e-30)
    return edge[0] * scale, edge[1] * scale, edge[2] * scale


@per_tile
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


@per_tile
def _claim(tile: Record) -> float:
    """Cut `tile.share` down to what is open, and close that. Returns the area in pixels."""
    area = 0.0
    for pixel in range(TILE_PIXELS):
        share = min(tile.share[pixel], tile.open[pixel])
        tile.share[pixel] = share
        tile.open[pixel] -= share
        area += share
    return area


@per_pixel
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
        if area < MIN_COVERAGE:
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
        if open_area < MIN_COVERAGE:
            return
    materials.paint_sky(tile)


@per_pixel
def _byte(value: float) -> np.int32:
    return np.int32(min(max(value + 0.5, 0.0), 255.0))


@entry_point
def paint(surfaces: np.ndarray, optics: Optics, corners: np.ndarray) -> np.ndarray:
    """Pixels packed as red, green, blue and a spare byte, with the image rounded up to whole tiles."""
    image = np.empty((optics.height + TILE_HEIGHT, optics.width + TILE_WIDTH), np.uint32)
    tiles, kept = np.empty(1, TILE), np.empty((len(PATCHES), 1 + len(surfaces)), np.int64)
    for index in range(len(corners)):
        left, top, tile = corners[index, 0], corners[index, 1], tiles[0]
        _paint_tile(surfaces, _candidates(surfaces, optics, left, top, kept), optics, left, top, tile)
        for row in range(TILE_HEIGHT):
            for column in range(TILE_WIDTH):
                pixel = row * TILE_WIDTH + column
                packed = _byte(tile.red[pixel]) | _byte(tile.green[pixel]) << 8 | _byte(tile.blue[pixel]) << 16
                # An unsigned index spares the check for a negative one, which would keep this from being vectorised.
                image[top + row, np.uint64(left + column)] = packed
    return image


@entry_point
def measure_boxes(
    surfaces: np.ndarray, optics: Optics, corners: np.ndarray, boxes: np.ndarray, whole: np.ndarray, visible: np.ndarray
) -> None:
    """Grow each prop's box and area in the image, hidden parts included, and the area that shows; in pixels."""
    tiles, kept = np.empty(1, TILE), np.empty((len(PATCHES), 1 + len(surfaces)), np.int64)
    for index in range(len(corners)):
        left, top, tile = corners[index, 0], corners[index, 1], tiles[0]
        _begin(tile, optics, left, top)
        previous = -1
        for candidate in _candidates(surfaces, optics, left, top, kept):
            surface = surfaces[candidate]
            if surface.material in (SHADOW, GROUND):
                break
            if not _touches(surface, optics, left, top, TILE_WIDTH, TILE_HEIGHT):
                continue
            _cover(surface, tile)
            if surface.prop < 0:
                _claim(tile)
                continue
            whole[surface.prop] += _outline(tile, optics, left, top, surface.prop != previous, boxes[surface.prop])
            visible[surface.prop] += _claim(tile)
            previous = surface.prop


@inner
def _outline(tile: Record, optics: Optics, left: int, top: int, is_new: bool, box: np.ndarray) -> float:
    """Add `tile.share` to a prop's own cover and grow its box. Returns the area gained."""
    gained = 0.0
    for pixel in range(TILE_PIXELS):
        x, y, share = left + pixel % TILE_WIDTH, top + pixel // TILE_WIDTH, tile.share[pixel]
        if is_new:
            tile.own[pixel] = 0.0
        if x >= optics.width or y >= optics.height:
            tile.share[pixel] = 0.0
        elif share > MIN_COVERAGE:
            gained += min(share, 1.0 - tile.own[pixel])
            tile.own[pixel] = min(tile.own[pixel] + share, 1.0)
            # A pixel that is partly covered is taken to be so from the box's inside, which gives sub-pixel edges.
            box[0], box[1] = min(box[0], x + 1 - share), min(box[1], y + 1 - share)
            box[2], box[3] = max(box[2], x + share), max(box[3], y + share)
    return gained


class View:
    """The scenery as a camera sees it from one pose."""

    def __init__(self, scenery: Scenery, x: float, y: float, yaw: float, camera: Camera, width: int, height: int):
        cos, sin = math.cos(yaw), math.sin(yaw)
        right, down, forward = (np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]) @ camera.ground_from_camera).T
        pixel_x, pixel_y = camera.lens.extent / (width, height)
        if not math.isclose(pixel_x, pixel_y):
            raise ValueError(f"A lens of aspect {camera.lens.aspect} does not fit {width}x{height} pixels.")
        step = pixel_x / camera.lens.focal
        right, down, forward = map(tuple, np.array([right * step, down * step, forward], np.float32))
        bend: Any = np.float32(camera.lens.distortion * pixel_x**2)
        self._optics = Optics(right, down, forward, bend, width, height)
        rim = camera.directions(_RIM)
        # A rim that reaches behind the camera may go round the nadir, so that every bearing is in view.
        half_view_rad = np.abs(np.arctan2(rim[:, 1], rim[:, 0])).max() + 0.02 if rim[:, 0].min() > 0 else math.pi
        self._props, self._tiles = scenery.props, tile_corners(width, height)
        eye = float(x), float(y), float(camera.height_m)
        self._surfaces = list_surfaces(scenery.grounds, scenery.walls, scenery.props, eye, float(yaw), half_view_rad)

    def picture(self) -> np.ndarray:
        packed = paint(self._surfaces, self._optics, self._tiles)[: self._optics.height, : self._optics.width]
        return cv2.cvtColor(packed[..., None].view(np.uint8), cv2.COLOR_RGBA2RGB)

    def boxes(self) -> list[Detection]:
        return list(self.boxes_by_prop().values())

    def boxes_by_prop(self) -> dict[int, Detection]:
        """Boxes clipped to the image, with hidden parts included. Tiny and mostly hidden things are left out."""
        boxes = np.tile([1e9, 1e9, -1e9, -1e9], (len(self._props), 1))
        whole, visible = np.zeros((2, len(self._props)))
        measure_boxes(self._surfaces, self._optics, self._tiles, boxes, whole, visible)
        sizes = boxes[:, 2:] - boxes[:, :2]
        large = (sizes.min(axis=1) >= MIN_BOX_PIXELS) & (sizes[:, 1] >= MIN_BOX_HEIGHT * self._optics.height)
        boxes /= (self._optics.width, self._optics.height) * 2
        return {
            int(index): Detection(category, 1.0, tuple(boxes[index].tolist()))
            for index in np.flatnonzero(large & (visible >= MIN_VISIBLE_SHARE * whole))
            if (category := CATEGORIES[self._props["model"][index]])
        }
