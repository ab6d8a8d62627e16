"""Bundle adjustment: poses, depths and the lens that best explain the tracks."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wildnav_data.reconstruct.calibration import LENS_BOUNDS
from wildnav_data.reconstruct.inertia import hold_velocity
from wildnav_data.reconstruct.normal_equations import back_substitute, linearise
from wildnav_data.reconstruct.numerics import kernel, solve_banded
from wildnav_data.reconstruct.points import Points
from wildnav_data.reconstruct.solution import LensBelief, Scene
from wildnav_format.camera import Lens

STILL_STIFFNESS = 1e8
# Reweighted least squares steps short of a robust minimum.
OVER_RELAXATION = 1.6
MAX_LENS_STEP = 0.1
# Damping ties each pose to the world, which over hundreds of frames would pass for knowledge of the lens.
FIRST_DAMPING = 1e-10
# How firmly a point is held to its expected inverse depth. Any firmer, and the scale drifts with the scenery.
DEPTH_PRIOR_WEIGHT = 0.02
DAMPING_FLOOR = 1e-3
"""For a pose that no point holds, at a usual depth of 1."""


@dataclass(frozen=True, slots=True)
class Fit:
    cost: float
    errors: np.ndarray
    """Squared, in units of `NOISE`, by point and by frames since its first; NaN where it was not seen."""
    depth_information: np.ndarray
    lens_information: np.ndarray
    """Of the lens's parameters, whatever the poses and depths."""

    @property
    def point_errors(self) -> np.ndarray:
        return np.nanmean(self.errors, axis=1)


class _System(NamedTuple):
    """As `linearise` gives it."""

    band: np.ndarray
    sides: np.ndarray
    lens: np.ndarray
    couplings: np.ndarray
    information: np.ndarray
    errors: np.ndarray


def adjust(
    scene: Scene,
    points: Points,
    frames: range,
    iterations: int,
    expected: np.ndarray | None = None,
    lens_prior: LensBelief | None = None,
) -> Fit:
    """Improve `frames` and the points seen in them, in place. The lens moves only if it has a prior.

    `expected` is the inverse depth that points are weakly held to; by default, where they are now. It is given for a
    first guess, which also leans towards going where the camera faces, or a crowd could lead it off sideways for good.
    """
    is_first_guess, chosen = expected is not None, points.seen_in(frames)
    spans, weights = points.spans[chosen], points.weights[chosen]
    expected = (scene.inverse_depth if expected is None else expected)[chosen]
    # The scene's scale is arbitrary and starts afresh after each stop, so every prior is relative to the local one.
    usual = _mean_inverse_depth(spans, expected, frames.start, frames.stop)
    # Without travel a depth cannot be measured, and would grow without bound to explain whatever moves.
    moves = np.cumsum(~scene.still)
    unmeasurable = moves[np.minimum(spans[:, 0] + spans[:, 2], frames.stop) - 1] == moves[spans[:, 0]]
    prior_weights = (
        np.where(unmeasurable, 1e3, DEPTH_PRIOR_WEIGHT)
        / (expected + 0.5 * usual[np.maximum(spans[:, 0] - frames.start, 0)]) ** 2
    )
    free = slice(frames.start, frames.stop)
    pinned = np.flatnonzero(scene.still[free]) + frames.start
    stiffnesses = STILL_STIFFNESS * usual**2
    floor = DAMPING_FLOOR * np.repeat(np.stack([np.ones(len(usual)), usual**2], axis=1), 3)

    def evaluate() -> tuple[float, _System]:
        parameters = scene.lens.parameters
        cost, *parts = linearise(
            points.xy, spans, weights, scene.inverse_depth[chosen], expected, prior_weights, scene.world_from_camera,
            scene.centres, parameters, frames.start, frames.stop, lens_prior is not None,
        )  # fmt: skip
        system = _System(*parts)
        cost += _pin(scene.centres, pinned, frames.start, stiffnesses, system.band, system.sides[0])
        cost += hold_velocity(
            points.t, scene.world_from_camera, scene.centres, scene.still, frames.start, usual, system.band,
            system.sides[0], is_first_guess,
        )  # fmt: skip
        if lens_prior:
            cost += (parameters - lens_prior.mean) @ lens_prior.information @ (parameters - lens_prior.mean)
        return cost, system

    cost, system = evaluate()
    damping = FIRST_DAMPING
    for iteration in range(iterations):
        pose_step, lens_step = _solve(system, damping, floor, scene.lens.parameters, lens_prior)
        fit = Fit(cost, system.errors, system.information - prior_weights, system.lens[1:])
        lens, inverse_depth = scene.lens, scene.inverse_depth[chosen]
        rotations, centres = scene.world_from_camera[free].copy(), scene.centres[free].copy()
        for share in (OVER_RELAXATION if iteration else 1.0, 0.5, 0.1):
            scene.lens = Lens.from_parameters(lens.aspect, np.clip(lens.parameters + share * lens_step, *LENS_BOUNDS))
            scene.inverse_depth[chosen] = back_substitute(
                spans, inverse_depth, scene.centres, system.couplings, system.information, frames.start, pose_step,
                lens_step, share,
            )  # fmt: skip
            move_poses(scene.world_from_camera[free], scene.centres[free], share * pose_step)
            # After a full step that did good, the next is safe enough to spare its check.
            if iteration == iterations - 1 and damping < FIRST_DAMPING:
                return fit
            cost, trial = evaluate()
            if cost <= fit.cost:
                break
            scene.lens, scene.inverse_depth[chosen] = lens, inverse_depth
            scene.world_from_camera[free], scene.centres[free] = rotations, centres
        else:
            cost, trial = evaluate()
        if share >= 1 and fit.cost - cost < 5e-4 * cost:
            break
        system, damping = trial, damping / 10 if share >= 1 else max(damping, FIRST_DAMPING) * 10 / share
    return fit


def _solve(
    system: _System, damping: float, floor: np.ndarray, parameters: np.ndarray, lens_prior: LensBelief | None
) -> tuple[np.ndarray, np.ndarray]:
    """The steps of the poses and of the lens. Afterwards the lens's block holds whatever the poses."""
    system.band[:, 0] = system.band[:, 0] * (1 + damping) + floor
    solved = system.sides.copy() if lens_prior else system.sides[:1]
    solve_banded(system.band, solved)
    if not lens_prior:
        return solved[0], np.zeros(len(parameters))
    system.lens[:] -= solved @ system.sides[1:].T
    pull = system.lens[0] + lens_prior.information @ (lens_prior.mean - parameters)
    lens_step = np.linalg.solve(system.lens[1:] + lens_prior.information, pull)
    lens_step /= max(1, np.abs(lens_step).max() / MAX_LENS_STEP)
    lens_step = np.clip(parameters + lens_step, *LENS_BOUNDS) - parameters
    return solved[0] - lens_step @ solved[1:], lens_step


@kernel
def _mean_inverse_depth(spans: np.ndarray, inverse_depth: np.ndarray, first: int, end: int) -> np.ndarray:
    """Per frame. The square root keeps a few wild points from deciding it."""
    total, count = np.full(end - first, 1e-6), np.full(end - first, 1e-6)
    for point in range(len(spans)):
        root = np.sqrt(inverse_depth[point])
        for frame in range(max(spans[point, 0], first), min(spans[point, 0] + spans[point, 2], end)):
            total[frame - first] += root
            count[frame - first] += 1
    return (total / count) ** 2 + 1e-9


@kernel
def move_poses(rotations: np.ndarray, centres: np.ndarray, step: np.ndarray) -> None:
    """A new focal length swings the rest of the path round, so each stride is turned: a shift would tear it."""
    stride, before, shifted = np.zeros((3, 3)), centres[0].copy(), step[3:6].copy()
    for axis in range(3):
        centres[0, axis] += shifted[axis]
    for frame in range(len(centres)):
        x, y, z = step[6 * frame], step[6 * frame + 1], step[6 * frame + 2]
        turn(rotations[frame], x, y, z)
        if frame:
            for axis in range(3):
                stride[axis, 1] = centres[frame, axis] - before[axis]
                stride[axis, 0] = stride[axis, 1] + step[6 * frame + 3 + axis] - shifted[axis]
                before[axis], shifted[axis] = centres[frame, axis], step[6 * frame + 3 + axis]
            stride[0, 0] -= y * stride[2, 1] - z * stride[1, 1]
            stride[1, 0] -= z * stride[0, 1] - x * stride[2, 1]
            stride[2, 0] -= x * stride[1, 1] - y * stride[0, 1]
            turn(stride, x, y, z)
            for axis in range(3):
                centres[frame, axis] = centres[frame - 1, axis] + stride[axis, 0]


@kernel
def _pin(
    centres: np.ndarray, frames: np.ndarray, first: int, stiffnesses: np.ndarray, band: np.ndarray, gradient: np.ndarray
) -> float:
    """Tie each of `frames` to the one before it, or passers-by would be explained as parallax."""
    cost = 0.0
    for frame in frames:
        stiffness = stiffnesses[frame - first]
        for axis in range(3):
            gap, at = centres[frame, axis] - centres[frame - 1, axis], 6 * (frame - first) + 3 + axis
            cost += stiffness * gap**2
            band[at, 0] += stiffness
            gradient[at] -= stiffness * gap
            if frame > first:
                band[at - 6, 0] += stiffness
                band[at - 6, 6] -= stiffness
                gradient[at - 6] += stiffness * gap
    return cost


@kernel
def turn(rotation: np.ndarray, x: float, y: float, z: float) -> None:
    """Turn `rotation` in place about the world's vector (x, y, z), by its length in radians."""
    angle = np.sqrt(x * x + y * y + z * z) + 1e-20
    x, y, z, cos, sin = x / angle, y / angle, z / angle, np.cos(angle), np.sin(angle)
    for column in range(3):
        a, b, c = rotation[0, column], rotation[1, column], rotation[2, column]
        along = (x * a + y * b + z * c) * (1 - cos)
        rotation[0, column] = a * cos + (y * c - z * b) * sin + x * along
        rotation[1, column] = b * cos + (z * a - x * c) * sin + y * along
        rotation[2, column] = c * cos + (x * b - y * a) * sin + z * along


@kernel
def fit_rotation(
    rays: np.ndarray, targets: np.ndarray, weights: np.ndarray, rotation: np.ndarray, tolerance_rad: float
) -> np.ndarray:
    """Improve `rotation` until it takes most `rays` to their `targets`. Returns each one's error in radians."""
    errors = np.empty(len(rays))
    for iteration in range(8):
        # A wide tolerance first finds the bulk; a narrow one then ignores the rest.
        scale = tolerance_rad * 3.0 ** max(4 - iteration, 0)
        xx = xy = xz = yy = yz = zz = 1e-9
        gx = gy = gz = 0.0
        for i in range(len(rays)):
            u, v, w = rays[i, 0], rays[i, 1], rays[i, 2]
            x = rotation[0, 0] * u + rotation[0, 1] * v + rotation[0, 2] * w
            y = rotation[1, 0] * u + rotation[1, 1] * v + rotation[1, 2] * w
            z = rotation[2, 0] * u + rotation[2, 1] * v + rotation[2, 2] * w
            a, b, c = targets[i, 0], targets[i, 1], targets[i, 2]
            own = 1 / (x * x + y * y + z * z)
            both = np.sqrt(own / (a * a + b * b + c * c))
            ex, ey, ez = (y * c - z * b) * both, (z * a - x * c) * both, (x * b - y * a) * both
            errors[i] = np.sqrt(ex * ex + ey * ey + ez * ez)
            weight = weights[i] / (1 + (errors[i] / scale) ** 2)
            gx, gy, gz = gx + weight * ex, gy + weight * ey, gz + weight * ez
            weight *= own
            xx, yy, zz = xx + weight * (y * y + z * z), yy + weight * (x * x + z * z), zz + weight * (x * x + y * y)
            xy, xz, yz = xy - weight * x * y, xz - weight * x * z, yz - weight * y * z
        ca, cb, cc = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
        cd, ce, cf = xx * zz - xz * xz, xy * xz - xx * yz, xx * yy - xy * xy
        scale = 1 / max(xx * ca + xy * cb + xz * cc, 1e-12)
        turn(
            rotation,
            (ca * gx + cb * gy + cc * gz) * scale,
            (cb * gx + cd * gy + ce * gz) * scale,
            (cc * gx + ce * gy + cf * gz) * scale,
        )
    return errors
