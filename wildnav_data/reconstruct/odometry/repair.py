"""Solves the weak stretches of a run again, backwards in time.

Going forward, a bad first guess can lock in: a turn taken for a sideways step, say. Coming from the other side,
with the lens now known, seldom fails at the same place.
"""

import numpy as np

from wildnav_data.reconstruct.numerics.series import stretches, window_sum
from wildnav_data.reconstruct.odometry.bundle import Fit, adjust
from wildnav_data.reconstruct.odometry.chaining import chain
from wildnav_data.reconstruct.odometry.points import Points, cut_points
from wildnav_data.reconstruct.odometry.solution import Scene
from wildnav_data.reconstruct.tracking.tracks import Tracks

WEAK = 0.55
"""The agreement of a frame's sightings, relative to the run's usual, below which it is solved again."""
MARGIN_S = 1.5
JOINT = 4
"""The steps at each end whose lengths set the scale of the splice."""


def repair(
    scene: Scene, points: Points, fit: Fit, tracks: Tracks, weights: np.ndarray, run: range, still: np.ndarray
) -> bool:
    """Splice in what comes out better, and say whether anything did. `still` is as told with the better lens."""
    t = tracks.t[run.start : run.stop]
    agreement = _agreement(points, fit, len(run))
    misjudged = window_sum(t, still != scene.still, 0.3) > 4
    weak = misjudged | (agreement < WEAK * np.median(agreement))
    backward, repaired = None, False
    for stretch in stretches(window_sum(t, weak, MARGIN_S) > 0):
        backward = backward or tracks.reversed()
        count, frames = stretch.stop - stretch.start, run[stretch]
        reverse = range(len(tracks.t) - frames.stop, len(tracks.t) - frames.start)
        again = cut_points(backward, weights, reverse)
        other = chain(again, backward.t[reverse.start : reverse.stop], np.roll(still[stretch][::-1], 1), scene.lens)
        other_fit = adjust(other, again, range(1, count), 5)
        gain = (_agreement(again, other_fit, count)[::-1] - 1.1 * agreement[stretch])[weak[stretch]].mean()
        if gain > 0 or misjudged[stretch].any():
            _splice(scene, stretch, other.world_from_camera[::-1], other.centres[::-1], still)
            repaired = True
    if repaired:
        _triangulate(scene, points)
    return repaired


def _agreement(points: Points, fit: Fit, frames: int) -> np.ndarray:
    return points.support(fit.errors, frames) / (points.support(0 * fit.errors, frames) + 1)


def _splice(scene: Scene, stretch: slice, rotations: np.ndarray, centres: np.ndarray, still: np.ndarray) -> None:
    first, last = stretch.start, stretch.stop - 1
    steps = np.diff(scene.centres, axis=0)
    onto = scene.world_from_camera[first] @ rotations[0].T
    rotations, new = onto @ rotations, np.diff(centres, axis=0) @ onto.T

    def ratio(a: np.ndarray, b: np.ndarray, frames: slice) -> float:
        """Across a stop there is no scale to keep."""
        return 1.0 if (still | scene.still)[frames].any() else float(np.linalg.norm(a) / (np.linalg.norm(b) + 1e-12))

    new *= ratio(steps[first : first + JOINT], new[:JOINT], slice(first, first + JOINT + 1))
    onward = rotations[-1] @ scene.world_from_camera[last].T
    scale = ratio(new[-JOINT:], steps[first:last][-JOINT:], slice(max(last - JOINT, 0), last + 1))
    steps[first:last], steps[last:] = new, scale * steps[last:] @ onward.T
    scene.centres[1:] = scene.centres[0] + np.cumsum(steps, axis=0)
    scene.world_from_camera[last:] = onward @ scene.world_from_camera[last:]
    scene.world_from_camera[stretch] = rotations
    scene.still[stretch] = still[stretch]


def _triangulate(scene: Scene, points: Points) -> None:
    """Each point's nearness from its first and last sightings, or its old one where the camera has not moved."""
    every, first = np.arange(len(points.spans)), points.spans[:, 0]
    last = first + points.spans[:, 2] - 1
    seen = points.world_rays(scene, every, last)
    turned, moved = (
        np.cross(seen, points.world_rays(scene, every, first)),
        np.cross(seen, scene.centres[first] - scene.centres[last]),
    )
    moves = np.cumsum(~scene.still)
    found = -(turned * moved).sum(1) / ((moved**2).sum(1) + 1e-18)
    scene.nearness[:] = np.where(
        moves[last] > moves[first], np.clip(found, 0, 30 * np.median(np.abs(found))), scene.nearness
    )
