"""What each kind of surface looks like. Each function adds its colour to a tile, weighted by `tile.share`."""

import numpy as np

from wildnav_sim.render.common import (
    MAX_RANGE_M,
    SUN,
    TILE_PIXELS,
    Colour,
    Record,
    Vector,
    band,
    clamp,
    dot,
    fraction,
    lit,
    mix,
    noise,
    per_pixel,
    per_tile,
    random_at,
    stripes,
    tiles,
    triple,
)
from wildnav_sim.town import CROSSING_HALF_WIDTH_M, KERB_M, WALKWAY_M

HAZE = tuple(np.array([206, 216, 226], np.float32))
HAZE_PER_M2 = np.float32(MAX_RANGE_M**-2)
SOFTNESS = np.float32(1.25)
"""Footprints are this many pixels wide, as a real lens is no sharper."""
KERB_RADIUS_M = np.float32(2.5)
KERB_CENTRE_M = np.float32(KERB_M + KERB_RADIUS_M)
CROSSING_FROM_M, CROSSING_TO_M = (np.float32(WALKWAY_M + side * CROSSING_HALF_WIDTH_M) for side in (-1, 1))


@per_pixel
def ray_at(tile: Record, pixel: int) -> Vector:
    return tile.x[pixel], tile.y[pixel], tile.z[pixel]


@per_pixel
def _add(tile: Record, pixel: int, colour: Colour, depth: float) -> None:
    ray = ray_at(tile, pixel)
    red, green, blue = mix(colour, HAZE, min(depth * depth * dot(ray, ray) * HAZE_PER_M2, 1.0))
    tile.red[pixel] += red * tile.share[pixel]
    tile.green[pixel] += green * tile.share[pixel]
    tile.blue[pixel] += blue * tile.share[pixel]


@per_pixel
def _mapping(surface: Record, tile: Record) -> tuple:
    u, v, w = triple(surface.axes[0]), triple(surface.axes[1]), triple(surface.axes[2])
    across, down = lit(triple(tile.across), SOFTNESS), lit(triple(tile.down), SOFTNESS)
    return u, v, w, (dot(u, across), dot(v, across), dot(w, across)), (dot(u, down), dot(v, down), dot(w, down))


@per_pixel
def _hit(mapping: tuple, ray: Vector) -> tuple[float, float, float, tuple[float, float], tuple[float, float]]:
    """Where a ray meets a flat surface: depth, u, v, and how u and v change across and down the image."""
    u_axis, v_axis, normal, across, down = mapping
    depth = 1.0 / max(dot(normal, ray), 1e-4)
    u, v = dot(u_axis, ray) * depth, dot(v_axis, ray) * depth
    du = (across[0] - u * across[2]) * depth, (down[0] - u * down[2]) * depth
    dv = (across[1] - v * across[2]) * depth, (down[1] - v * down[2]) * depth
    return depth, u, v, du, dv


@per_pixel
def _footprint(change: tuple[float, float]) -> float:
    across, down = abs(change[0]), abs(change[1])
    return max(across, down) + 0.4 * min(across, down) + 1e-9  # a hypotenuse without the root


@per_pixel
def _nearer(nearest: Vector, setback: float, second: float, street: Vector, x: float, y: float) -> tuple:
    other = dot(street, (x, y, 1.0))
    return mix(nearest, street, 1.0 if other < setback else 0.0), min(other, setback), min(second, max(other, setback))


@per_tile
def paint_ground(surface: Record, tile: Record) -> None:
    mapping, paving, style = _mapping(surface, tile), triple(surface.colour), surface.style
    streets = triple(surface.streets[0]), triple(surface.streets[1]), triple(surface.streets[2])
    last_street = triple(surface.streets[3])
    per_length, per_width = 1.0 / (0.45 + 0.4 * style), 1.0 / (0.3 + 0.3 * fraction(7.0 * style))
    for pixel in range(TILE_PIXELS):
        depth, x, y, dx, dy = _hit(mapping, ray_at(tile, pixel))
        street, setback, second = _nearer(last_street, dot(last_street, (x, y, 1.0)), 1e9, streets[0], x, y)
        street, setback, second = _nearer(street, setback, second, streets[1], x, y)
        street, setback, second = _nearer(street, setback, second, streets[2], x, y)
        along = x * street[1] - y * street[0]
        d_setback = _footprint((street[0] * dx[0] + street[1] * dy[0], street[0] * dx[1] + street[1] * dy[1]))
        d_along = _footprint((street[1] * dx[0] - street[0] * dy[0], street[1] * dx[1] - street[0] * dy[1]))
        blur, sharp, sharp_along = max(d_setback, d_along), 1.0 / d_setback, 1.0 / d_along

        dashes = band(setback, sharp, -0.07, 0.07) * stripes(along * 0.2, d_along * 0.2, 0.45) * clamp(second - 12.0)
        zebra = stripes(setback + 0.5, d_setback, 0.5) * band(second, sharp_along, CROSSING_FROM_M, CROSSING_TO_M)
        road = mix((88.0, 89.0, 93.0), (206.0, 205.0, 198.0), dashes + zebra * clamp((4.0 - setback) * 4.0 + 1.0))

        u, v, du, dv = along * per_length, setback * per_width, d_along * per_length, d_setback * per_width
        slabs = 0.24 * tiles(u, v, du, dv, style) - 0.3 * max(stripes(u, du, 0.035), stripes(v, dv, 0.05))
        # Two streets' paving meets in a mitre; blurring that seam keeps it from aliasing.
        slabs = (slabs + 0.03) * clamp((second - setback) * min(sharp, sharp_along) * 0.5)

        pavement = lit(paving, 1.0 + slabs)

        past_kerb = KERB_RADIUS_M - np.sqrt(
            max(KERB_CENTRE_M - setback, 0.0) ** 2 + max(KERB_CENTRE_M - second, 0.0) ** 2
        )
        sharp_kerb = min(sharp, sharp_along) if second < KERB_CENTRE_M else sharp
        colour = mix(road, (52.0, 52.0, 54.0), clamp((past_kerb + 0.1) * sharp_kerb + 0.5))
        colour = mix(colour, (186.0, 184.0, 178.0), clamp(past_kerb * sharp_kerb + 0.5))
        colour = mix(colour, pavement, clamp((past_kerb - 0.2) * sharp_kerb + 0.5))

        wear = 0.2 * noise(x, y, blur, 31.0, 0.1) + 0.17 * noise(0.8 * x + 0.6 * y, 0.8 * y - 0.6 * x, blur, 9.0, 0.2)
        wear += 0.15 * noise(0.6 * x + 0.8 * y, 0.6 * y - 0.8 * x, blur, 2.7, 0.3) + 0.15 * noise(x, y, blur, 0.6, 0.4)
        wear *= 150.0  # in grey levels, so that dark asphalt shows as much as light paving
        _add(tile, pixel, (colour[0] + wear, colour[1] + wear, colour[2] + wear), depth)


@per_pixel
def _stones_per_m(style: float) -> tuple[float, float]:
    along = 1.5 + 2.5 * fraction(13.0 * style)
    return along, 2.4 * along


@per_tile
def paint_facade(surface: Record, tile: Record) -> None:
    mapping, wall, style = _mapping(surface, tile), triple(surface.colour), surface.style
    per_bay, per_storey = np.ceil(surface.size[0] / (2.2 + 1.2 * style)) / surface.size[0], 1 / 3
    width, height, top = 0.34 + 0.25 * fraction(5.0 * style), 0.45 + 0.15 * fraction(11.0 * style), surface.size[1]
    per_u, per_v = _stones_per_m(style)
    trim = mix(wall, (236.0, 232.0, 224.0), 0.65)
    for pixel in range(TILE_PIXELS):
        depth, u, v, u_change, v_change = _hit(mapping, ray_at(tile, pixel))
        du, dv = _footprint(u_change), _footprint(v_change)
        stains = noise(u + 0.3 * v, v, max(du, dv), 1.1, style)
        colour = lit(wall, 1.0 + 0.2 * tiles(u * per_u, v * per_v, du * per_u, dv * per_v, style) + 0.16 * stains)
        bay, d_bay, storey, d_storey = u * per_bay - 0.5, du * per_bay, (top - v) * per_storey - 0.65, dv * per_storey
        frame = stripes(bay, d_bay, width + 0.07) * stripes(storey, d_storey, height + 0.08)
        panes = (stripes(bay, d_bay, width) - stripes(bay, d_bay, 0.025)) * stripes(storey, d_storey, height)
        room = random_at(np.floor(bay + 0.5), np.floor(storey + 0.5), style) * clamp(2.0 - 4.0 * max(d_bay, d_storey))
        glass = lit((62.0, 78.0, 96.0), 1.0 + 1.1 * room + 0.6 * stains)
        colour = mix(mix(colour, trim, frame), glass, panes)
        _add(tile, pixel, mix(colour, lit(wall, 0.6), clamp((v - top + 0.35) / dv + 0.5)), depth)


@per_tile
def paint_shopfront(surface: Record, tile: Record) -> None:
    mapping, wall, style = _mapping(surface, tile), triple(surface.colour), surface.style
    length, stones = surface.size[0], _stones_per_m(style)
    per_bay, sill = np.ceil(length / (2.4 + 1.5 * style)) / length, 0.35 + 0.6 * fraction(3.0 * style)
    paint = (
        35.0 + 120.0 * fraction(17.0 * style),
        35.0 + 70.0 * fraction(29.0 * style),
        35.0 + 90.0 * fraction(43.0 * style),
    )
    door, width = np.floor(fraction(19.0 * style) * length * per_bay), 0.5 + 0.25 * fraction(23.0 * style)
    for pixel in range(TILE_PIXELS):
        depth, u, v, u_change, v_change = _hit(mapping, ray_at(tile, pixel))
        du, dv = _footprint(u_change), _footprint(v_change)
        sharp_u, sharp_v, bay, d_bay = 1.0 / du, 1.0 / dv, u * per_bay - 0.5, du * per_bay
        bottom = 0.12 if np.floor(bay + 0.5) == door else sill
        frame = stripes(bay, d_bay, width + 0.06) * band(v, sharp_v, bottom - 0.1, 2.7)
        panes = (stripes(bay, d_bay, width) - stripes(bay, d_bay, 0.02)) * band(v, sharp_v, bottom, 2.6)
        sign = band(v, sharp_v, 2.9, 3.55) * band(u, sharp_u, 0.4, length - 0.4)
        lettering = band(v, sharp_v, 3.0, 3.45) * band(u, sharp_u, 0.25 * length, 0.75 * length)
        # Stones, goods on show and letters are set apart by plain paint, so one pattern can serve all three.
        per_u, per_v = (7.0, 6.667) if lettering > 0.001 else (2.3, 2.9) if panes > 0.001 else stones
        tone = tiles(u * per_u, v * per_v, du * per_u, dv * per_v, style)
        stains = noise(u + 0.5 * v, v, max(du, dv), 1.1, style)
        colour = lit(wall, 1.0 + 0.2 * tone + 0.16 * stains - 0.25 * clamp((0.3 - v) * sharp_v + 0.5))
        glass = mix(lit((56.0, 70.0, 84.0), 1.0 + 0.9 * stains), (196.0, 170.0, 128.0), 0.2 + 0.45 * tone)
        colour = mix(mix(colour, paint, frame + sign), glass, panes)
        colour = mix(colour, (240.0, 236.0, 220.0), lettering * (0.5 + tone))
        _add(tile, pixel, lit(colour, 1.0 + 0.14 * noise(u, v, max(du, dv), 17.0, style)), depth)


@per_tile
def paint_panel(surface: Record, tile: Record) -> None:
    mapping, colour, style = _mapping(surface, tile), triple(surface.colour), surface.style
    for pixel in range(TILE_PIXELS):
        depth, u, v, du, dv = _hit(mapping, ray_at(tile, pixel))
        wear = 0.22 * noise(u, v, max(_footprint(du), _footprint(dv)), 7.0, style)
        _add(tile, pixel, lit(colour, 1.0 + wear), depth)


@per_tile
def soften_shadow(surface: Record, tile: Record) -> None:
    """A shadow adds no colour: it only takes a share away from the ground, less towards its rim."""
    mapping, per_length, per_width = _mapping(surface, tile), 2.0 / surface.size[0], 2.0 / surface.size[1]
    for pixel in range(TILE_PIXELS):
        _, u, v, _, _ = _hit(mapping, ray_at(tile, pixel))
        tile.share[pixel] *= clamp(1.0 - (u * per_length - 1.0) ** 2 - (v * per_width - 1.0) ** 2)


@per_pixel
def pass_rod(start: Vector, axis: Vector, radii: Vector, ray: Vector) -> tuple[float, Vector, Vector, float]:
    """Where a ray comes closest to a rod's axis: the depth, the axis point, the way from it to the ray, the radius."""
    ray_ray, ray_axis = dot(ray, ray), dot(ray, axis)
    skew = ray_ray * dot(axis, axis) - ray_axis * ray_axis
    along = clamp((ray_axis * dot(ray, start) - ray_ray * dot(axis, start)) / max(skew, 1e-12))
    core = start[0] + along * axis[0], start[1] + along * axis[1], start[2] + along * axis[2]
    depth = max(dot(ray, core) / ray_ray, 1e-4)
    miss = depth * ray[0] - core[0], depth * ray[1] - core[1], depth * ray[2] - core[2]
    return depth, lit(axis, along), miss, radii[0] + along * (radii[1] - radii[0])


@per_tile
def paint_rod(surface: Record, tile: Record) -> None:
    start, axis, radii = triple(surface.axes[0]), triple(surface.axes[1]), triple(surface.axes[2])
    colour, mottle, frequency = triple(surface.colour), surface.size[0], surface.size[1]
    pixel_size = SOFTNESS * np.sqrt(dot(triple(tile.across), triple(tile.across)))
    per_ray_length = 1.0 / np.sqrt(dot(ray_at(tile, TILE_PIXELS // 2), ray_at(tile, TILE_PIXELS // 2)))
    style = surface.style
    for pixel in range(TILE_PIXELS):
        ray = ray_at(tile, pixel)
        depth, core, miss, radius = pass_rod(start, axis, radii, ray)
        bulge = np.sqrt(max(radius * radius - dot(miss, miss), 0.0)) * per_ray_length
        x, y, z = miss[0] - bulge * ray[0], miss[1] - bulge * ray[1], miss[2] - bulge * ray[2]
        sunlight = clamp(0.5 + 0.5 * dot((x, y, z), SUN) / radius)
        # The pattern is fixed in space around the rod, so that it flows like a real surface.
        x, y, z = x + core[0], y + core[1], z + core[2]
        folds = noise(x + 0.7 * y, z + 0.6 * y, 2.0 * depth * pixel_size, frequency, style)
        _add(tile, pixel, lit(colour, 0.6 + 0.6 * sunlight + mottle * folds), depth)


@per_tile
def paint_sky(tile: Record) -> None:
    """Fill what is still open. The clouds are infinitely far, so only turning moves them."""
    for pixel in range(TILE_PIXELS):
        ray = ray_at(tile, pixel)
        x, y, z = lit(ray, 1.0 / np.sqrt(dot(ray, ray)))
        z = max(z, 0.0)
        u, v = x / (z + 0.25), y / (z + 0.25)
        cloud = clamp(1.5 * noise(u, v, 0.0, 1.6, 0.5) + 0.6 * noise(u + 0.4 * v, v, 0.0, 5.0, 0.6) + 0.15)
        red, green, blue = mix(HAZE, mix((122.0, 166.0, 222.0), (240.0, 242.0, 245.0), cloud), clamp(3.0 * z - 0.15))
        tile.red[pixel] += red * tile.open[pixel]
        tile.green[pixel] += green * tile.open[pixel]
        tile.blue[pixel] += blue * tile.open[pixel]
