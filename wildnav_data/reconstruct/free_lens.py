"""A coarse bundle adjustment in which the lens is free to zoom, to be off-centre, and to have oblong pixels.

The odometry is built for speed around one ordinary lens. This checks that assumption on keyframes, where a point spans
seconds and a slow change adds up. A zoom differs from walking in that far points expand as much as near ones.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from wildnav_data.reconstruct.bundle import move_poses
from wildnav_data.reconstruct.normal_equations import MIN_DEPTH, PIXEL
from wildnav_data.reconstruct.numerics import kernel, solve_banded
from wildnav_data.reconstruct.points import PERSON_WEIGHT, Points, cut_points
from wildnav_data.reconstruct.solution import Scene
from wildnav_data.reconstruct.tracks import Tracks

KEYFRAME_S = 0.3
MIN_KEYFRAMES = 6
SPAN = 10
"""The most keyframes that one point spans."""
POSE, OWN, SHAPE = 6, 7, 3
"""Each keyframe has a turn, a shift and a log focal length. All share the shape: the centre and the log stretch."""
HEAD = 1 + SHAPE
"""A row of the Jacobian holds the error, the shape, and the unknowns of the anchor and of the seeing keyframe."""

NOISES_PX = (4.0, 2.0, 1.0, *[0.6] * 12)
"""For each iteration. A wide tolerance first lets the points that a zoom displaced have their say."""
MAX_ERROR = 400.0
SETTLED = 0.004
OVERCONFIDENCE = 5.0**2
SHAPE_INFORMATION, FOCAL_INFORMATION = 700.0, 1000.0
"""Weak priors, which hold what a straight walk does not show."""
ZOOM_COST, ZOOM_KNEE_PER_S = 550.0, 0.003
"""A zoom costs in proportion to its size, however quick it is, so that a lens keeps still until it clearly moves."""
MAX_SHRINKING_PER_S = 0.01
"""Nothing that stands shrinks as we approach. Without some slack, noise and people ahead would pass for a zoom out."""


@dataclass(frozen=True, slots=True)
class FreeLens:
    frames: np.ndarray
    """The keyframes, counted within the clip."""
    world_from_camera: np.ndarray
    centres: np.ndarray
    log_focal: np.ndarray
    shape: np.ndarray
    shape_information: np.ndarray
    shape_pull: np.ndarray
    """As in `LensEvidence`."""
    support: np.ndarray
    """For each step between keyframes, how many points span it and agree with the fit."""


class _System(NamedTuple):
    cost: float
    band: np.ndarray
    sides: np.ndarray
    """The keyframes' gradient, and their coupling with the shape."""
    corner: np.ndarray
    """The shape's own gradient and block."""
    support: np.ndarray


def fit_free_lens(tracks: Tracks, weights: np.ndarray, run: range, scene: Scene) -> FreeLens | None:
    """Starts from the odometry's scene. None if the camera hardly travels."""
    t, lens = tracks.t[run.start : run.stop], scene.lens
    keys = np.unique(np.searchsorted(t, np.arange(t[0], t[-1], KEYFRAME_S) - 0.02))
    keys = keys[~scene.still[keys]]
    if len(keys) < MIN_KEYFRAMES:
        return None
    points, step_s = _keyframe_points(tracks, weights, run.start + keys), np.diff(t[keys])
    shape, log_focal = np.append(lens.parameters[2:], 0), np.full(len(keys), lens.parameters[0])
    undistorted = lens.focal * lens.centred_rays(points.xy)[:, :2] + shape[:2]
    poses = scene.world_from_camera[keys], scene.centres[keys]
    fit = FreeLens(run.start + keys, *poses, log_focal, shape, np.zeros((SHAPE, SHAPE)), np.zeros(SHAPE), 0 * step_s)

    def evaluate(fit: FreeLens, noise_px: float) -> _System:
        focal = np.exp(fit.log_focal[:, None] + [fit.shape[2], 0])
        cost, band, sides, corner, support = _linearise(
            undistorted - fit.shape[:2], points.spans, points.weights, fit.world_from_camera, fit.centres, focal,
            noise_px * PIXEL,
        )  # fmt: skip
        cost += _hold_focal(fit.log_focal - log_focal, step_s, band[POSE::OWN], sides[0, POSE::OWN])
        return _System(cost + SHAPE_INFORMATION * fit.shape @ fit.shape, band, sides, corner, support)

    damping, system = 1e-7, evaluate(fit, NOISES_PX[0])
    for noise_px, next_px in pairwise(NOISES_PX):
        solved, corner = _eliminate_keyframes(system, damping)
        shape_step = np.linalg.solve(
            corner[1:] + SHAPE_INFORMATION * np.eye(SHAPE), corner[0] - SHAPE_INFORMATION * fit.shape
        )
        step = (solved[0] - shape_step @ solved[1:]).reshape(-1, OWN)
        is_final_noise = noise_px == NOISES_PX[-1]
        if is_final_noise and max(np.ptp(step[:, POSE]), np.abs(shape_step).max()) < SETTLED:
            break
        for share in (1.5, 0.5, 0.15):
            trial = _moved(fit, share * step, share * shape_step)
            if (tried := evaluate(trial, noise_px)).cost < system.cost:
                fit, system = trial, tried
                break
        damping = damping / 10 if share > 1 else max(damping, 1e-8) * 10 / share
        if not is_final_noise:
            system = evaluate(fit, next_px)
    # Damping would pass for knowledge of the shape.
    information = _eliminate_keyframes(system, 1e-10)[1][1:]
    pull = (information + SHAPE_INFORMATION * np.eye(SHAPE)) @ fit.shape
    return replace(
        fit, shape_information=information / OVERCONFIDENCE, shape_pull=pull / OVERCONFIDENCE, support=system.support
    )


def _eliminate_keyframes(system: _System, damping: float) -> tuple[np.ndarray, np.ndarray]:
    """The keyframes' step and how it follows the shape's, and the shape's gradient and block whatever the keyframes."""
    band, solved = system.band.copy(), system.sides.copy()
    band[:, 0] = band[:, 0] * (1 + damping) + 1e-6
    solve_banded(band, solved)
    return solved, system.corner - solved @ system.sides[1:].T


def _keyframe_points(tracks: Tracks, weights: np.ndarray, frames: np.ndarray) -> Points:
    first = np.searchsorted(frames, tracks.first_frame)
    lengths = np.searchsorted(frames, tracks.last_frame, "right") - first
    lengths *= (lengths > 2) & (weights > PERSON_WEIGHT)
    offsets, track = np.append(0, np.cumsum(lengths)), np.repeat(np.arange(len(first)), lengths)
    xy = tracks.at(track, frames[np.arange(len(track)) + (first - offsets[:-1])[track]])
    keyed = replace(tracks, t=tracks.t[frames], first_frame=first, offsets=offsets, xy=xy)
    return cut_points(keyed, weights, range(len(frames)), SPAN)


def _hold_focal(offset: np.ndarray, step_s: np.ndarray, band: np.ndarray, gradient: np.ndarray) -> float:
    """Add the priors on the log focal lengths to their rows of the system, and give their cost."""
    change = np.diff(offset)
    size = np.hypot(change, ZOOM_KNEE_PER_S * step_s)
    ties, own = ZOOM_COST / 2 / size, FOCAL_INFORMATION / len(offset)
    band[:, 0] += np.append(ties, 0) + np.append(0, ties) + own
    band[:-1, OWN] -= ties
    gradient += np.diff(ties * change, prepend=0, append=0) - own * offset
    return ZOOM_COST * size.sum() + own * offset @ offset


def _moved(fit: FreeLens, step: np.ndarray, shape_step: np.ndarray) -> FreeLens:
    rotations, centres = fit.world_from_camera.copy(), fit.centres.copy()
    move_poses(rotations, centres, step[:, :POSE].ravel())
    log_focal, shape = fit.log_focal + step[:, POSE], fit.shape + shape_step
    return replace(fit, world_from_camera=rotations, centres=centres, log_focal=log_focal, shape=shape)


@kernel
def _linearise(
    xy: np.ndarray,
    spans: np.ndarray,
    weights: np.ndarray,
    rotations: np.ndarray,
    centres: np.ndarray,
    focal: np.ndarray,
    noise: float,
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The fields of `_System`, with each point at its best depth. `xy` is from the centre; `focal` is for x and y."""
    count, width = len(centres), HEAD + 2 * OWN
    band, sides, corner = np.zeros((OWN * count, OWN * SPAN)), np.zeros((HEAD, OWN * count)), np.zeros((HEAD, SHAPE))
    blocks, coupling, row = np.zeros((count, SPAN, width, width)), np.empty(HEAD + OWN * SPAN), np.empty(width)
    turned, moved, world, by_world = np.empty((SPAN, 3)), np.empty((SPAN, 3)), np.empty(3), np.empty(3)
    cost, support = 0.0, np.zeros(count - 1)
    for point in range(len(spans)):
        anchor, at, length = spans[point, 0], spans[point, 1], spans[point, 2]
        x, y = xy[at, 0] / focal[anchor, 0], xy[at, 1] / focal[anchor, 1]
        for a in range(3):
            world[a] = rotations[anchor, a, 0] * x + rotations[anchor, a, 1] * y + rotations[anchor, a, 2]
        # In the axes of its nth keyframe, the point lies along turned[n] + rho * moved[n].
        for n in range(1, length):
            for a in range(3):
                turned[n, a] = moved[n, a] = 0.0
                for b in range(3):
                    turned[n, a] += rotations[anchor + n, b, a] * world[b]
                    moved[n, a] += rotations[anchor + n, b, a] * (centres[anchor, b] - centres[anchor + n, b])
        rho, error, information = _fit_depth(xy[at : at + length], focal[anchor:], turned, moved)
        error /= (length - 1) * noise**2
        # A point that strays at any time is on something that moves, so it is discounted as a whole.
        cost += weights[point] * (length - 1) * np.log1p(min(error, MAX_ERROR))
        if not error < MAX_ERROR:
            continue
        unit = np.sqrt(weights[point] / (1 + error)) / noise
        support[anchor : anchor + length - 1] += (unit * noise) ** 2
        coupling[:] = 0
        for n in range(1, length):
            seeing, depth = anchor + n, max(turned[n, 2] + rho * moved[n, 2], MIN_DEPTH)
            for a in range(2):
                flat, gain = (turned[n, a] + rho * moved[n, a]) / depth, unit * focal[seeing, a] / depth
                across = down = 0.0
                for b in range(3):
                    by_world[b] = gain * (rotations[seeing, b, a] - flat * rotations[seeing, b, 2])
                    across += by_world[b] * rotations[anchor, b, 0]
                    down += by_world[b] * rotations[anchor, b, 1]
                swell = gain * depth * flat
                row[0], row[3] = unit * xy[at + n, a] - swell, swell * (1 - a) - across * x
                row[1], row[2] = unit * (1 - a) - across / focal[anchor, 0], unit * a - down / focal[anchor, 1]
                for b in range(3):
                    c, d = (b + 1) % 3, (b + 2) % 3
                    lever = (centres[anchor, c] - centres[seeing, c]) * by_world[d]
                    lever -= (centres[anchor, d] - centres[seeing, d]) * by_world[c]
                    row[HEAD + b] = world[c] * by_world[d] - world[d] * by_world[c]
                    row[HEAD + OWN + b] = -row[HEAD + b] - rho * lever
                    row[HEAD + 3 + b], row[HEAD + OWN + 3 + b] = rho * by_world[b], -rho * by_world[b]
                row[HEAD + POSE], row[HEAD + OWN + POSE] = -across * x - down * y, swell
                by_depth, block = gain * (moved[n, a] - flat * moved[n, 2]), blocks[anchor, n]
                for b in range(width):
                    coupling[b if b < HEAD + OWN else b + OWN * (n - 1)] += by_depth * row[b]
                    for c in range(width):
                        block[b, c] += row[b] * row[c]
        if information:
            _eliminate_depth(coupling[: HEAD + OWN * length], information * unit**2, OWN * anchor, band, sides, corner)
    _add_blocks(blocks, band, sides, corner)
    return cost, band, sides, corner, support


@kernel
def _fit_depth(xy: np.ndarray, focal: np.ndarray, turned: np.ndarray, moved: np.ndarray) -> tuple[float, float, float]:
    """A point's inverse depth, its squared error, and the depth's information, which is 0 if it is at its limit."""
    last, pull, information, error = len(xy) - 1, 0.0, 1e-30, 0.0
    travel = np.sqrt(moved[last, 0] ** 2 + moved[last, 1] ** 2 + moved[last, 2] ** 2 + 1e-30)
    lowest = -MAX_SHRINKING_PER_S * KEYFRAME_S * last / travel
    for n in range(1, len(xy)):
        for a in range(2):
            seen = xy[n, a] / focal[n, a]
            slope = moved[n, a] - seen * moved[n, 2]
            pull, information = pull + slope * (seen * turned[n, 2] - turned[n, a]), information + slope * slope
    rho = 0.0
    for _ in range(2):
        rho = max(rho + pull / information, lowest)
        pull, information, error = 0.0, 1e-30, 0.0
        for n in range(1, len(xy)):
            depth = max(turned[n, 2] + rho * moved[n, 2], MIN_DEPTH)
            for a in range(2):
                flat = (turned[n, a] + rho * moved[n, a]) / depth
                miss, slope = xy[n, a] - focal[n, a] * flat, focal[n, a] * (moved[n, a] - flat * moved[n, 2]) / depth
                pull, information, error = pull + slope * miss, information + slope * slope, error + miss * miss
    return rho, error, information if rho > lowest else 0.0


@kernel
def _eliminate_depth(
    coupling: np.ndarray, information: float, first: int, band: np.ndarray, sides: np.ndarray, corner: np.ndarray
) -> None:
    """Subtract one point's term of the Schur complement."""
    for b in range(len(coupling) - HEAD):
        factor, line, tail = coupling[HEAD + b] / information, band[first + b], coupling[HEAD + b :]
        for c in range(len(tail)):
            line[c] -= factor * tail[c]
        for c in range(HEAD):
            sides[c, first + b] -= factor * coupling[c]
    for b in range(HEAD):
        for c in range(SHAPE):
            corner[b, c] -= coupling[b] * coupling[1 + c] / information


@kernel
def _add_blocks(blocks: np.ndarray, band: np.ndarray, sides: np.ndarray, corner: np.ndarray) -> None:
    """Add the J'J of each anchor and the keyframe n after it."""
    for anchor in range(len(blocks)):
        for n in range(1, min(SPAN, len(blocks) - anchor)):
            block, skipped = blocks[anchor, n], OWN * (n - 1)
            for b in range(HEAD):
                for c in range(SHAPE):
                    corner[b, c] += block[b, 1 + c]
            for b in range(2 * OWN):
                at = b + (b >= OWN) * skipped
                for c in range(HEAD):
                    sides[c, OWN * anchor + at] += block[c, HEAD + b]
                for c in range(b, 2 * OWN):
                    band[OWN * anchor + at, c + (c >= OWN) * skipped - at] += block[HEAD + b, HEAD + c]
