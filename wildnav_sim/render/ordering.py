"""Which walls and props are in view, and which hides which.

All of them stand upright, so the question is settled on the ground plan, where each is a line segment.
"""

import numpy as np

from wildnav_sim.render.compiling import inner
from wildnav_sim.render.records import SIGHT_M
from wildnav_sim.world.models import HALF_SIZES_M, OVERHANGS_M, SIGHTS_M


@inner
def _cross(a: complex, b: complex) -> float:
    return a.real * b.imag - a.imag * b.real


@inner
def _silhouette(model: int, centre: complex, yaw: float) -> tuple[complex, complex]:
    """The right and left end of the segment that stands for a prop: its footprint's diagonal that looks wider."""
    half = complex(HALF_SIZES_M[model, 0], HALF_SIZES_M[model, 1]) + OVERHANGS_M[model] * (1 + 1j)
    one, other = half * np.exp(1j * yaw), half.conjugate() * np.exp(1j * yaw)
    wider = one if abs(_cross(centre, one)) > abs(_cross(centre, other)) else other
    leftwards = wider if _cross(centre, wider) > 0 else -wider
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
            if abs(left) > SIGHT_M or _cross(right, left) <= 0:
                continue
        else:
            prop = props[item - len(walls)]
            centre = complex(prop.x, prop.y) - eye
            if abs(centre) > SIGHTS_M[prop.model]:
                continue
            right, left = _silhouette(prop.model, centre, prop.yaw)
        start, width = np.angle(right * to_view), np.angle(left * right.conjugate())
        off_axis = abs((start + width / 2 + np.pi) % (2 * np.pi) - np.pi)
        # The margin is for a prop's shadow, and for corners that its diagonal does not span from close by.
        if off_axis < half_view_rad + (width / 2 if item < len(walls) else 1.5 * width):
            items[count], starts[count], widths[count] = item, start, width
            rights[count], lefts[count] = right * to_view, left * to_view
            count += 1
    return items[_unwind(_occlusions(rights[:count], lefts[:count], starts, widths))]


@inner
def _occlusions(rights: np.ndarray, lefts: np.ndarray, starts: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """[i, j] is whether j stands in front of i, judged in the middle of the bearings that they share."""
    behind = np.zeros((len(rights), len(rights)), np.bool_)
    for i in range(len(rights)):
        for j in range(len(rights)):
            offset = starts[j] - starts[i] + (2 * np.pi if starts[j] < starts[i] else 0.0)
            if offset < widths[i] - 1e-9 and (offset > 0 or i < j):
                ray = np.exp(1j * (starts[j] + min(widths[j], widths[i] - offset) / 2))
                to_i = _cross(rights[i], lefts[i]) / _cross(ray, lefts[i] - rights[i])
                to_j = _cross(rights[j], lefts[j]) / _cross(ray, lefts[j] - rights[j])
                behind[i, j], behind[j, i] = to_j < to_i, to_j > to_i
    return behind


@inner
def _unwind(behind: np.ndarray) -> np.ndarray:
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
