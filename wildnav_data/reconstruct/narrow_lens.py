"""Notice a narrow lens on a straight walk, from the walker's steps and the people in view.

Only turns show the focal length. Without them a narrow lens passes for a usual one, and all distances ahead come out
too short. People give the camera's height whatever the lens, so the walker's steps then seem too short as well.
"""

import math

import numpy as np

from wildnav_data.reconstruct.calibration import calibrate
from wildnav_data.reconstruct.estimate import run_motion
from wildnav_data.reconstruct.gait import height_from_gait
from wildnav_data.reconstruct.points import cut_points
from wildnav_data.reconstruct.refinement import PosedRun, refine
from wildnav_data.reconstruct.scale import height_from_people
from wildnav_data.reconstruct.solution import LensBelief, LensEvidence, Scene
from wildnav_data.reconstruct.tracks import Tracks
from wildnav_format.objects import Detections

UNSURE_FOCAL_ERROR = 0.06
SEEN_GROUND_ERROR = 0.06
MIN_GAP = 0.35
"""In the log of the focal length: about three times what walkers' steps differ by."""
MAX_CADENCE_HZ = 2.1
"""A video that was sped up has too short steps too, but quicker ones."""


def lens_from_steps(
    tracks: Tracks, weights: np.ndarray, run: range, scene: Scene, evidence: LensEvidence, detections: Detections
) -> LensBelief | None:
    """What steps of the usual length say of the lens, if they are far too short under the one that the run has."""
    t = tracks.t[run.start : run.stop]
    shot = calibrate([evidence], tracks.aspect, None).at(t[0])
    if shot.focal_error < UNSURE_FOCAL_ERROR:
        return None
    scene = scene.copy()
    posed = PosedRun(run, scene, refine(scene, cut_points(tracks, weights, run), t, shot.lens), shot)
    motion, references = run_motion(tracks, posed, detections)
    seen = motion[motion.ground_error < SEEN_GROUND_ERROR]
    by_gait, by_people = height_from_gait(seen), height_from_people(references)
    if not by_gait or not by_people or np.median(seen.cadence_hz[seen.cadence_hz > 0]) > MAX_CADENCE_HZ:
        return None
    gap, error = math.log(by_gait.metres / by_people.metres), math.hypot(by_gait.error, by_people.error)
    if gap < max(MIN_GAP, 2.5 * error):
        return None
    return LensBelief(np.array([shot.lens.parameters[0] + gap, 0, 0, 0]), np.diag([error**-2, 0, 0, 0]))
