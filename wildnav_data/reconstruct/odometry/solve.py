"""Solves a clip's tracks for poses and a lens, run by run."""

import numpy as np

from wildnav_data.perceive.objects import Detections
from wildnav_data.perceive.vocabulary import Vocabulary
from wildnav_data.perceive.vocabulary_file import URBAN
from wildnav_data.reconstruct.calibration import USUAL_LENS
from wildnav_data.reconstruct.odometry.bundle import adjust
from wildnav_data.reconstruct.odometry.chaining import chain
from wildnav_data.reconstruct.odometry.points import cut_points, track_weights
from wildnav_data.reconstruct.odometry.repair import repair
from wildnav_data.reconstruct.odometry.shots import find_breaks, runs_between
from wildnav_data.reconstruct.odometry.solution import ClipSolution, LensBelief, LensEvidence, Scene
from wildnav_data.reconstruct.odometry.stillness import still_frames
from wildnav_data.reconstruct.tracking.tracks import Tracks
from wildnav_format.camera import Lens

# Sightings are not independent, and no real camera is quite our model, so the adjustment is surer than it should be.
OVERCONFIDENCE = 8.0**2


def solve_clip(tracks: Tracks, detections: Detections, vocabulary: Vocabulary = URBAN) -> ClipSolution:
    weights = track_weights(tracks, detections, vocabulary)
    breaks = find_breaks(tracks, weights)
    solved = [_solve_run(tracks, weights, run) for run in runs_between(breaks)]
    return ClipSolution(breaks, weights, [scene for scene, _ in solved], [evidence for _, evidence in solved])


def _solve_run(tracks: Tracks, weights: np.ndarray, run: range) -> tuple[Scene, LensEvidence]:
    t, points, frames = tracks.t[run.start : run.stop], cut_points(tracks, weights, run), range(1, len(run))
    lens = Lens.from_parameters(tracks.aspect, USUAL_LENS.mean)
    scene = chain(points, t, still_frames(tracks, weights, run, lens), lens)
    prior = LensBelief(USUAL_LENS.mean, USUAL_LENS.information * OVERCONFIDENCE)
    fit = adjust(scene, points, frames, 6, lens_prior=prior)
    if repair(scene, points, fit, tracks, weights, run, still_frames(tracks, weights, run, scene.lens)):
        fit = adjust(scene, points, frames, 4, lens_prior=prior)
    fit = adjust(scene, points.discounted(fit.point_errors), frames, 4, lens_prior=prior)
    found, information = scene.lens.parameters, fit.lens_information / OVERCONFIDENCE
    pull = information @ found + USUAL_LENS.information @ (found - USUAL_LENS.mean)
    return scene, LensEvidence(float(t[0]), float(t[-1]), information, pull)
