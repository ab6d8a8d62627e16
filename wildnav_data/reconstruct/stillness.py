"""Find where the camera stands."""

import numpy as np

from wildnav_data.reconstruct.bundle import fit_rotation
from wildnav_data.reconstruct.normal_equations import PIXEL
from wildnav_data.reconstruct.points import PERSON_WEIGHT
from wildnav_data.reconstruct.series import stretches, window_mean
from wildnav_data.reconstruct.shots import runs_between
from wildnav_data.reconstruct.solution import ClipSolution
from wildnav_data.reconstruct.tracks import Tracks
from wildnav_format.camera import Lens

REACH_S = 0.25
MIN_STOP_S, MIN_MOVE_S = 0.4, 0.65
STILL_PIXELS_PER_S = 2.5
# An error of the focal length grows with the turn. Any more, and a slow walk round a corner would count as standing.
TURN_ALLOWANCE = 0.008
TURNING_RAD = 0.05
SPREAD_PIXELS_PER_S = 1.0
SPREAD_REACH_S = 2.0
"""Someone who stands sways to and fro within this time."""


def still_frames(tracks: Tracks, weights: np.ndarray, run: range, lens: Lens) -> np.ndarray:
    """A frame is still when a rotation explains the bottom of the image, where walking moves the ground.

    Where no ground shows, what is left is far away and barely moves, but its two sides still drift steadily apart.
    """
    t = tracks.t[run.start : run.stop]
    still, spread = np.zeros(len(run), bool), np.zeros(len(run))
    frames = np.arange(1, len(run), 2)
    befores = np.minimum(np.searchsorted(t, t[frames] - REACH_S), frames - 1)
    afters = np.maximum(np.searchsorted(t, t[frames] + REACH_S) - 1, frames)
    spanning = tracks.spanning_each(zip(run.start + befores, run.start + afters, strict=True))
    for frame, before, after, seen in zip(frames, befores, afters, spanning, strict=True):
        seen = seen[weights[seen] > 2 * PERSON_WEIGHT]
        if (fixed := weights[seen] == 1).sum() < 24:
            continue
        start, end = (lens.centred_rays(tracks.at(seen, run[at])) for at in (before, after))
        rotation = np.eye(3)
        errors = fit_rotation(start, end, weights[seen], rotation, PIXEL)
        angle = np.arccos(min((np.trace(rotation) - 1) / 2, 1))
        # Traffic passes those who wait. But in a turn, a parked car may be all that is near enough to show a slow walk.
        judges = np.flatnonzero(fixed | (angle > TURNING_RAD))
        lowest = judges[np.argsort(start[judges, 1])[-len(judges) // 3 :]]
        pixel_per_s = PIXEL * (t[after] - t[before]) / lens.focal
        allowed = STILL_PIXELS_PER_S * pixel_per_s + TURN_ALLOWANCE * angle
        if np.mean(errors[lowest] < allowed) > 0.45:
            still[frame : frame + 2] = True
            slow = lowest[errors[lowest] < 4 * allowed]  # what is faster may be passing by
            spread[frame : frame + 2] = _spread(start[slow] @ rotation.T, end[slow]) / allowed * STILL_PIXELS_PER_S
    for stop in stretches(still):
        drifting = window_mean(t[stop], np.clip(spread[stop] / SPREAD_PIXELS_PER_S, -2, 2), SPREAD_REACH_S)
        # The same shows the braking before a stop and the first step after it.
        calm = np.abs(spread[stop]) < SPREAD_PIXELS_PER_S
        calm[[0, -1]] |= [stop.start == 1, stop.stop == len(run)]
        still[stop] = (np.abs(drifting) < 1) & (np.cumsum(calm) > 0) & (np.cumsum(calm[::-1])[::-1] > 0)
    # Over blank ground, the codec's noise can stand still for a moment. A real stop lasts.
    for stop in stretches(still):
        still[stop] = t[stop.stop - 1] - t[stop.start] >= MIN_STOP_S
    # So does a walk between two stops. Anything briefer passed in front of the camera.
    for move in stretches(~still):
        if move.start and move.stop < len(run):
            still[move] = t[move.stop] - t[move.start] < MIN_MOVE_S
    return still


def _spread(start: np.ndarray, end: np.ndarray) -> float:
    """How far the right third of these rays has moved away from the left third."""
    order, third = np.argsort(start[:, 0]), len(start) // 3
    moved = (end[:, 0] - start[:, 0] / start[:, 2])[order]
    return float(np.median(moved[-third:]) - np.median(moved[:third]))


def joined_stillness(solution: ClipSolution) -> np.ndarray:
    """For each frame of a clip, whether the camera stands."""
    still = np.zeros(len(solution.breaks), bool)
    for frames, scene in zip(runs_between(solution.breaks), solution.scenes, strict=True):
        still[frames] = scene.still
    return still
