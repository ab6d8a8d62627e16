"""Find where the camera stands."""

import numpy as np

from wildnav_data.reconstruct.bundle import fit_rotation
from wildnav_data.reconstruct.normal_equations import PIXEL
from wildnav_data.reconstruct.points import PERSON_WEIGHT
from wildnav_data.reconstruct.series import stretches
from wildnav_data.reconstruct.shots import runs_between
from wildnav_data.reconstruct.solution import ClipSolution
from wildnav_data.reconstruct.tracks import Tracks
from wildnav_format.camera import Lens

REACH_S = 0.25
MIN_STOP_S = 0.4
STILL_PIXELS_PER_S = 2.5
# An error of the focal length grows with the turn. Any more, and a slow walk round a corner would count as standing.
TURN_ALLOWANCE = 0.008


def still_frames(tracks: Tracks, weights: np.ndarray, run: range, lens: Lens) -> np.ndarray:
    """A frame is still when a rotation explains the bottom of the image, where walking moves the ground."""
    t = tracks.t[run.start : run.stop]
    still = np.zeros(len(run), bool)
    frames = np.arange(1, len(run), 2)
    befores = np.minimum(np.searchsorted(t, t[frames] - REACH_S), frames - 1)
    afters = np.maximum(np.searchsorted(t, t[frames] + REACH_S) - 1, frames)
    spanning = tracks.spanning_each(zip(run.start + befores, run.start + afters, strict=True))
    for frame, before, after, seen in zip(frames, befores, afters, spanning, strict=True):
        seen = seen[weights[seen] > PERSON_WEIGHT]
        start, rotation = tracks.at(seen, run[before]), np.eye(3)
        lowest = np.argsort(start[:, 1])[-len(seen) // 3 :]
        lowest = lowest[start[lowest, 1] > 0]
        if len(lowest) < 8:
            continue
        errors = fit_rotation(
            lens.centred_rays(start), lens.centred_rays(tracks.at(seen, run[after])), weights[seen], rotation, PIXEL
        )
        angle = np.arccos(min((np.trace(rotation) - 1) / 2, 1))
        allowed = STILL_PIXELS_PER_S * PIXEL * (t[after] - t[before]) / lens.focal + TURN_ALLOWANCE * angle
        still[frame : frame + 2] = np.mean(errors[lowest] < allowed) > 0.45
    # Over blank ground, the codec's noise can stand still for a moment. A real stop lasts.
    for stop in stretches(still):
        still[stop] = t[stop.stop - 1] - t[stop.start] >= MIN_STOP_S
    return still


def joined_stillness(solution: ClipSolution) -> np.ndarray:
    """For each frame of a clip, whether the camera stands."""
    still = np.zeros(len(solution.breaks), bool)
    for frames, scene in zip(runs_between(solution.breaks), solution.scenes, strict=True):
        still[frames] = scene.still
    return still
