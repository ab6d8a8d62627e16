"""Bundle adjustment: poses, depths and the lens that best explain the tracks."""

from dataclasses import dataclass, replace

import numpy as np

from wildnav_data.reconstruct.banded import solve_banded
from wildnav_data.reconstruct.calibration import LENS_BOUNDS
from wildnav_data.reconstruct.camera import Lens
from wildnav_data.reconstruct.compiled import kernel
from wildnav_data.reconstruct.normal_equations import INFORMATION, deepen, linearise
from wildnav_data.reconstruct.points import Points
from wildnav_data.reconstruct.rotations import turn
from wildnav_data.reconstruct.solution import LensBelief, Scene

STILL_STIFFNESS = 1e8
# Reweighted least squares steps short of a robust minimum.
HASTE = 1.6
# How firmly a point is held to its expected nearness. Any firmer, and the scale drifts with the scenery.
HOLD = 0.02


@dataclass(frozen=True, slots=True)
class Fit:
    cost: float
    errors: np.ndarray
    """Squared, in units of `NOISE`, by point and by frames since its first; NaN where it was not seen."""
    nearness_information: np.ndarray
    lens_information: np.ndarray
    """Of the lens's parameters, whatever the poses and depths."""

    @property
    def point_errors(self) -> np.ndarray:
        return np.nanmean(self.errors, axis=1)


def adjust(
    scene: Scene,
    points: Points,
    frames: range,
    iterations: int,
    expected: np.ndarray | None = None,
    lens_prior: LensBelief | None = None,
) -> Fit:
    """Improve `frames` and the points seen in them, in place. The lens moves only if it has a prior.

    `expected` is the nearness that points are weakly held to; by default, where they are now.
    """
    chosen = points.seen_in(frames)
    spans, weights = points.spans[chosen], points.weights[chosen]
    expected = (scene.nearness if expected is None else expected)[chosen]
    # The scene's scale is arbitrary and starts afresh after each stop, so every prior is relative to the local one.
    usual = _usual_nearness(spans, expected, frames.start, frames.stop)
    # Without travel a depth cannot be measured, and would grow without bound to explain whatever moves.
    moves = np.cumsum(~scene.still)
    unmeasurable = moves[np.minimum(spans[:, 0] + spans[:, 2], frames.stop) - 1] == moves[spans[:, 0]]
    firmness = (
        np.where(unmeasurable, 1e3, HOLD) / (expected + 0.5 * usual[np.maximum(spans[:, 0] - frames.start, 0)]) ** 2
    )
    free = slice(frames.start, frames.stop)
    pinned = np.flatnonzero(scene.still[free]) + frames.start
    damping, best, fit = 1e-6, scene, None
    for iteration in range(iterations):
        parameters = scene.lens.parameters
        cost, band, sides, lens_block, couplings, errors = linearise(
            points.xy, spans, weights, scene.nearness[chosen], expected, firmness, scene.world_from_camera,
            scene.centres, parameters, frames.start, frames.stop,
        )  # fmt: skip
        cost += _pin(scene.centres, pinned, frames.start, STILL_STIFFNESS * usual**2, band, sides[0])
        if lens_prior:
            cost += (parameters - lens_prior.mean) @ lens_prior.information @ (parameters - lens_prior.mean)
        if fit and not cost <= fit.cost:
            scene.lens, scene.world_from_camera[:], scene.centres[:] = best.lens, best.world_from_camera, best.centres
            scene.nearness[:] = best.nearness
            damping, fit = damping * 100, replace(fit, cost=np.inf)
            continue
        settled = fit is not None and fit.cost - cost < 2e-4 * cost
        best = scene.copy() if iteration < iterations - 1 else best
        band[:, 0] = band[:, 0] * (1 + damping) + 1e-3
        damping = max(damping / 10, 1e-9)
        solved = sides.copy() if lens_prior else sides[:1]
        solve_banded(band, solved)
        haste = HASTE if iteration and damping < 1e-4 else 1.0
        pose_step, lens_step = solved[0], np.zeros(4)
        if lens_prior:
            lens_block -= solved @ sides[1:].T
            pull = lens_block[0] + lens_prior.information @ (lens_prior.mean - parameters)
            lens_step = np.linalg.solve(lens_block[1:] + lens_prior.information, pull)
            lens_step /= max(1, haste * np.abs(lens_step).max() / 0.15)
            lens_step = (np.clip(parameters + haste * lens_step, *LENS_BOUNDS) - parameters) / haste
            pose_step = pose_step - lens_step @ solved[1:]
            scene.lens = Lens.from_parameters(scene.lens.aspect, parameters + haste * lens_step)
        scene.nearness[chosen] = deepen(
            spans, scene.nearness[chosen], scene.centres, couplings, frames.start, pose_step, lens_step, haste
        )
        _move(scene.world_from_camera[free], scene.centres[free], haste * pose_step)
        fit = Fit(cost, errors, couplings[:, INFORMATION] - firmness, lens_block[1:])
        if settled:
            break
    assert fit is not None
    return fit


@kernel
def _usual_nearness(spans: np.ndarray, nearness: np.ndarray, first: int, end: int) -> np.ndarray:
    """Per frame. The square root keeps a few wild points from deciding it."""
    total, count = np.full(end - first, 1e-6), np.full(end - first, 1e-6)
    for point in range(len(spans)):
        root = np.sqrt(nearness[point])
        for frame in range(max(spans[point, 0], first), min(spans[point, 0] + spans[point, 2], end)):
            total[frame - first] += root
            count[frame - first] += 1
    return (total / count) ** 2 + 1e-9


@kernel
def _move(rotations: np.ndarray, centres: np.ndarray, step: np.ndarray) -> None:
    for frame in range(len(centres)):
        turn(rotations[frame], step[6 * frame], step[6 * frame + 1], step[6 * frame + 2])
        for axis in range(3):
            centres[frame, axis] += step[6 * frame + 3 + axis]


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
