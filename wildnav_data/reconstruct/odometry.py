"""Solves a clip's tracks for poses and a lens, run by run."""

import math

import numpy as np

from wildnav_data.perceive.objects import Sightings
from wildnav_data.reconstruct.bundle import adjust
from wildnav_data.reconstruct.calibration import USUAL_LENS
from wildnav_data.reconstruct.camera import Lens
from wildnav_data.reconstruct.chaining import chain
from wildnav_data.reconstruct.points import Points, cut_points, track_weights
from wildnav_data.reconstruct.shots import find_breaks, runs_between
from wildnav_data.reconstruct.solution import ClipSolution, LensBelief, LensEvidence, Scene
from wildnav_data.reconstruct.stillness import still_frames
from wildnav_data.reconstruct.tracks import Tracks

# Sightings are not independent, and no real camera is quite our model, so the adjustment is surer than it should be.
OVERCONFIDENCE = 8.0**2


def solve_clip(tracks: Tracks, sightings: Sightings) -> ClipSolution:
    weights = track_weights(tracks, sightings)
    breaks = find_breaks(tracks, weights)
    lens = Lens(tracks.aspect, math.exp(USUAL_LENS.mean[0]))
    scenes, evidence = [], []
    for run in runs_between(breaks):
        t, points = tracks.t[run.start : run.stop], cut_points(tracks, weights, run)
        scenes.append(chain(points, t, still_frames(tracks, weights, run, lens), lens))
        evidence.append(_free_lens(scenes[-1], points, t))
    return ClipSolution(breaks, weights, scenes, evidence)


def _free_lens(scene: Scene, points: Points, t: np.ndarray) -> LensEvidence:
    prior = LensBelief(USUAL_LENS.mean, USUAL_LENS.information * OVERCONFIDENCE)
    fit = adjust(scene, points, range(1, len(t)), 4, lens_prior=prior)
    fit = adjust(scene, points.discounted(fit.point_errors), range(1, len(t)), 6, lens_prior=prior)
    found = np.array([math.log(scene.lens.focal), scene.lens.distortion])
    information = fit.lens_information / OVERCONFIDENCE
    pull = information @ found + USUAL_LENS.information @ (found - USUAL_LENS.mean)
    return LensEvidence(float(t[0]), float(t[-1]), information, pull)
