"""Turns the walls, props and ground that are in view into a list of surfaces, nearest first.

Walls and props all stand upright, so occlusion is decided on the ground plan, where each is a line segment.
"""

import numpy as np

from wildnav_sim import shapes
from wildnav_sim.render.common import (
    FACADE,
    GROUND,
    MAX_RANGE_M,
    PANEL,
    ROD,
    SHADOW,
    SHOPFRONT,
    SUN,
    SURFACE,
    Record,
    Vector,
    clamp,
    dot,
    entry_point,
    inner,
    lit,
    triple,
)
from wildnav_sim.shapes import DRAW_DISTANCES_M, FIRST_PARTS, FIXED_PAINTS, HALF_SIZES_M, OVERHANGS_M, PARTS

FADE_M = 12.0
SHADOW_RANGE_M = 28.0
MIN_PART_RAD = 0.0008
TEXTURE_SHEET_M = 1000.0
"""The ground's pattern starts afresh at this interval, so that 32 bits place it within 0.1 mm on any walk."""


@inner
def _cross2(a: complex, b: complex) -> float:
    return a.real * b.imag - a.imag * b.real


@inner
def _silhouette(model: int, centre: complex, yaw: float) -> tuple[complex, complex]:
    """The right and left end of the segment that stands for a prop: its footprint's diagonal that looks wider."""
    half = complex(HALF_SIZES_M[model, 0], HALF_SIZES_M[model, 1]) + OVERHANGS_M[model] * (1 + 1j)
    one, other = half * np.exp(1j * yaw), half.conjugate() * np.exp(1j * yaw)
    wider = one if abs(_cross2(centre, one)) > abs(_cross2(centre, other)) else other
    leftwards = wider if _cross2(centre, wider) > 0 else -wider
    return centre - leftwards, centre + leftwards


@inner
def nearest_first(walls: np.ndarray, props: np.ndarray, eye: complex, yaw: float, half_view_rad: float) -> np.ndarray:
    """Indices into the walls followed by the props, each after all that stand in front of it."""
    total = len(walls) + len(props)
    items, rights, lefts = np.empty(total, np.int64), np.empty(total, np.complex128), np.empty(total, np.complex128)
    starts, widths = np.empty(total), np.empty(total)
    to_view, count = np.exp(-1j * yaw), 0
    for item in range(total):
        if item < len(walls):
            right, left = walls[item].end - eye, walls[item].start - eye
            if abs(left) > MAX_RANGE_M or _cross2(right, left) <= 0:
                continue
        else:
            prop = props[item - len(walls)]
            centre = complex(prop.x, prop.y) - eye
            if abs(centre) > DRAW_DISTANCES_M[prop.model]:
                continue
            right, left = _silhouette(prop.model, centre, prop.yaw)
        start, width = np.angle(right * to_view), np.angle(left * right.conjugate())
        off_axis = abs((start + width / 2 + np.pi) % (2 * np.pi) - np.pi)
        # The margin is for a prop's shadow, and for corners that its diagonal does not span from close by.
        if off_axis < half_view_rad + (width / 2 if item < len(walls) else 1.5 * width):
            items[count], starts[count], widths[count] = item, start, width
            rights[count], lefts[count] = right * to_view, left * to_view
            count += 1
    return items[_topological_order(_occlusions(rights[:count], lefts[:count], starts, widths))]


@inner
def _occlusions(rights: np.ndarray, lefts: np.ndarray, starts: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """[i, j] is whether j stands in front of i, judged in the middle of the bearings that they share."""
    behind = np.zeros((len(rights), len(rights)), np.bool_)
    for i in range(len(rights)):
        for j in range(len(rights)):
            offset = starts[j] - starts[i] + (2 * np.pi if starts[j] < starts[i] else 0.0)
            if offset < widths[i] - 1e-9 and (offset > 0 or i < j):
                ray = np.exp(1j * (starts[j] + min(widths[j], widths[i] - offset) / 2))
                to_i = _cross2(rights[i], lefts[i]) / _cross2(ray, lefts[i] - rights[i])
                to_j = _cross2(rights[j], lefts[j]) / _cross2(ray, lefts[j] - rights[j])
                behind[i, j], behind[j, i] = to_j < to_i, to_j > to_i
    return behind


@inner
def _topological_order(behind: np.ndarray) -> np.ndarray:
    """A depth-first topological order. It breaks a cycle, which only things that intersect can form, anywhere."""
    total = len(behind)
    order, stack, next_to_try = np.empty(total, np.int64), np.empty(total, np.int64), np.zeros(total, np.int64)
    seen, done = np.zeros(total, np.bool_), 0
    for root in range(total):
        if seen[root]:
            continue
        stack[0], seen[root], depth = root, True, 1
        while depth:
            item = stack[depth - 1]
            other = next_to_try[item]
            while other < total and (seen[other] or not behind[item, other]):
                other += 1
            next_to_try[item] = other
            if other < total:
                stack[depth], seen[other] = other, True
                depth += 1
            else:
                order[done] = item
                done, depth = done + 1, depth - 1
    return order


@inner
def _plus(a: Vector, b: Vector, times: float) -> Vector:
    return a[0] + times * b[0], a[1] + times * b[1], a[2] + times * b[2]


@inner
def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inner
def _unit(a: Vector) -> Vector:
    return lit(a, 1.0 / np.sqrt(dot(a, a) + 1e-30))


@inner
def _put(row: np.ndarray, a: Vector) -> None:
    row[0], row[1], row[2] = a


@inner
def _set_flat(surface: Record, corners: tuple, origin: Vector, u: Vector, v: Vector) -> None:
    """Corners go anticlockwise as seen; u and v are unit vectors from `origin`."""
    for side in range(4):
        _put(surface.edges[side], _cross(corners[(side + 1) % 4], corners[side]))
    normal = _cross(u, v)
    normal = lit(normal, 1.0 / dot(normal, origin))
    _put(surface.axes[0], _plus(u, normal, -dot(u, origin)))
    _put(surface.axes[1], _plus(v, normal, -dot(v, origin)))
    _put(surface.axes[2], normal)


@inner
def _set_rectangle(surface: Record, origin: Vector, u: Vector, v: Vector, colour: Vector) -> bool:
    """Fill in a rectangle. Returns False if it faces away."""
    normal = _unit(_cross(u, v))
    if dot(normal, origin) > -1e-6:
        return False
    corners = origin, _plus(origin, u, 1.0), _plus(_plus(origin, u, 1.0), v, 1.0), _plus(origin, v, 1.0)
    _set_flat(surface, corners, origin, _unit(u), _unit(v))
    surface.size[0], surface.size[1] = np.sqrt(dot(u, u)), np.sqrt(dot(v, v))
    _put(surface.colour, lit(colour, 0.84 + 0.24 * dot(normal, SUN)))
    return True


@inner
def _set_rod(surface: Record, start: Vector, end: Vector, start_radius: float, end_radius: float) -> bool:
    """Fill in a rod. Returns False if the camera is inside it."""
    axis, radius = _plus(end, start, -1.0), max(start_radius, end_radius)
    closest = _plus(start, axis, clamp(-dot(start, axis) / max(dot(axis, axis), 1e-12)))
    if dot(closest, closest) < (1.05 * radius) ** 2:
        return False
    ahead = _unit(closest)
    sideways = _unit(_cross(ahead, _plus(axis, (1e-5, 2e-5, 1e-3), 1.0)))
    lengthways = _cross(sideways, ahead)
    for side, outwards in enumerate((sideways, lengthways, lit(sideways, -1.0), lit(lengthways, -1.0))):
        slope = -1e9
        for centre in (start, end):
            reach, depth = dot(centre, outwards) + radius, dot(centre, ahead)
            slope = max(slope, reach / (depth - radius), reach / (depth + radius))
        _put(surface.edges[side], _plus(lit(ahead, slope), outwards, -1.0))
    _put(surface.axes[0], start)
    _put(surface.axes[1], axis)
    _put(surface.axes[2], (start_radius, end_radius, 0.0))
    return True


@inner
def _part_end(prop: Record, part: Record, end: int, foot: Vector, facing: complex, stride: complex) -> Vector:
    phase = stride * part.side
    x, y, z = _plus(triple(part.ends[end]), triple(part.lift[end]), max(phase.real, 0.0) ** 2)
    flat = complex(x + part.swing[end] * phase.imag, y) * facing
    return _plus(foot, (flat.real, flat.imag, z), prop.scale)


@inner
def _add_prop(surfaces: np.ndarray, count: int, prop: Record, foot: Vector) -> int:
    first = FIRST_PARTS[prop.model]
    distances = np.empty(FIRST_PARTS[prop.model + 1] - first)
    ends = np.empty((len(distances), 2, 3))
    facing, stride = np.exp(1j * prop.yaw), np.exp(1j * prop.stride_phase)
    for index in range(len(distances)):
        part = PARTS[first + index]
        for which in range(2):
            _put(ends[index, which], _part_end(prop, part, which, foot, facing, stride))
        middle = _plus(triple(ends[index, 0]), triple(ends[index, 1]), 1.0)
        distances[index] = 0.5 * np.sqrt(middle[0] ** 2 + middle[1] ** 2) - part.depth_bias_m
    for _ in range(len(distances)):
        index = int(np.argmin(distances))
        distances[index] = 1e9
        part = PARTS[first + index]
        colour = triple(prop.paints[part.paint]) if part.paint < 4 else triple(FIXED_PAINTS[part.paint - 4])
        start, end = triple(ends[index, 0]), triple(ends[index, 1])
        if part.shape == shapes.ROD:
            if part.radii[0] ** 2 < MIN_PART_RAD**2 * dot(foot, foot):
                continue
            surface = surfaces[count]
            surface.material = ROD
            _put(surface.colour, colour)
            surface.size[0], surface.size[1] = (1.1, 6.0) if part.paint == shapes.LEAF else (0.3, 13.0)
            count += _set_rod(surface, start, end, part.radii[0] * prop.scale, part.radii[1] * prop.scale)
            continue
        diagonal, cos, sin = _plus(end, start, -1.0), facing.real, facing.imag
        x = lit((cos, sin, 0.0), dot(diagonal, (cos, sin, 0.0)))
        y = lit((-sin, cos, 0.0), dot(diagonal, (-sin, cos, 0.0)))
        z = 0.0, 0.0, diagonal[2]
        for u, v in ((y, x), (x, z), (z, y)):
            surfaces[count].material = PANEL
            count += _set_rectangle(surfaces[count], start, u, v, colour)
            surfaces[count].material = PANEL
            count += _set_rectangle(surfaces[count], end, lit(v, -1.0), lit(u, -1.0), colour)
    return count


@inner
def _set_shadow(surface: Record, prop: Record, foot: Vector) -> None:
    cos, sin = np.cos(prop.yaw), np.sin(prop.yaw)
    u = lit((cos, sin, 0.0), 2.6 * HALF_SIZES_M[prop.model, 0] + 0.2)
    v = lit((-sin, cos, 0.0), 2.6 * HALF_SIZES_M[prop.model, 1] + 0.2)
    _set_rectangle(surface, _plus(_plus(foot, u, -0.5), v, -0.5), u, v, (0.0, 0.0, 0.0))
    surface.material, surface.opacity = SHADOW, 0.4 * _opacity(foot, SHADOW_RANGE_M)


@inner
def _opacity(place: Vector, range_m: float) -> float:
    return clamp((range_m - np.hypot(place[0], place[1])) / FADE_M)


@inner
def _set_ground(surface: Record, ground: Record, eye: Vector) -> None:
    a, b, c, d = ground.corners[0], ground.corners[1], ground.corners[2], ground.corners[3]
    corners = _from_eye(a, 0.0, eye), _from_eye(b, 0.0, eye), _from_eye(c, 0.0, eye), _from_eye(d, 0.0, eye)
    origin = complex(np.rint(a.real / TEXTURE_SHEET_M), np.rint(a.imag / TEXTURE_SHEET_M)) * TEXTURE_SHEET_M
    _set_flat(surface, corners, _from_eye(origin, 0.0, eye), (1.0, 0.0, 0.0), (0.0, 1.0, 0.0))
    for side in range(4):
        start, edge = ground.corners[side - 1] - origin, ground.corners[side] - ground.corners[side - 1]
        x, y = -edge.imag / abs(edge), edge.real / abs(edge)
        _put(surface.streets[side], (x, y, -x * start.real - y * start.imag))
    _put(surface.colour, triple(ground.colour))
    surface.material, surface.style, surface.opacity = GROUND, ground.style, 1.0


@inner
def _from_eye(point: complex, height_m: float, eye: Vector) -> Vector:
    return point.real - eye[0], point.imag - eye[1], height_m - eye[2]


@entry_point
def list_surfaces(
    grounds: np.ndarray, walls: np.ndarray, props: np.ndarray, eye: Vector, yaw: float, half_view_rad: float
) -> np.ndarray:
    """The surfaces in view, nearest first. `half_view_rad` bounds the bearings in view, on either side of `yaw`."""
    order = nearest_first(walls, props, complex(eye[0], eye[1]), yaw, half_view_rad)
    capacity = len(grounds) + 1
    for item in order:
        model = props[item - len(walls)].model if item >= len(walls) else -1
        capacity += 1 if model < 0 else 1 + 3 * (FIRST_PARTS[model + 1] - FIRST_PARTS[model])
    surfaces = np.empty(capacity, SURFACE)
    count = 0
    for item in order:
        first = count
        if item < len(walls):
            wall = walls[item]
            origin, run = _from_eye(wall.start, wall.bottom_m, eye), wall.end - wall.start
            rise = 0.0, 0.0, wall.top_m - wall.bottom_m
            surfaces[count].material = SHOPFRONT if wall.bottom_m == 0 else FACADE
            count += _set_rectangle(surfaces[count], origin, (run.real, run.imag, 0.0), rise, triple(wall.colour))
            owner, style, opacity = -1, wall.style, _opacity(origin, MAX_RANGE_M)
        else:
            prop = props[item - len(walls)]
            foot = _from_eye(complex(prop.x, prop.y), 0.0, eye)
            count = _add_prop(surfaces, count, prop, foot)
            owner, style, opacity = (
                item - len(walls),
                prop.paints[0, 0] % 1,
                _opacity(foot, DRAW_DISTANCES_M[prop.model]),
            )
        for index in range(first, count):
            surfaces[index].prop, surfaces[index].style, surfaces[index].opacity = owner, style, opacity
    first = count
    for item in order:
        if item >= len(walls):
            prop = props[item - len(walls)]
            _set_shadow(surfaces[count], prop, _from_eye(complex(prop.x, prop.y), 0.0, eye))
            count += surfaces[count].opacity > 0
    for index in range(len(grounds)):
        _set_ground(surfaces[count], grounds[index], eye)
        count += 1
    for index in range(first, count):
        surfaces[index].prop = -1
    return surfaces[:count]
