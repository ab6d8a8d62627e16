"""Carry the camera's height, in a scene's drifting units, across stretches where the ground is hidden.

Far structure hands the scale on for a few seconds. Beyond that a walker's cadence says how fast they go, and the
ground, wherever it does show, says how long this walker's steps are. If it never shows, people in view say how high
the camera is, and the steps are taken to be of the usual length.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from wildnav_data.reconstruct.gait import STEP_M_PER_HZ, gait
from wildnav_data.reconstruct.ground_plane import Ground, HeightEvidence, find_ground
from wildnav_data.reconstruct.numerics import local_line, local_sum, random_walk
from wildnav_data.reconstruct.refinement import Refinement
from wildnav_data.reconstruct.scale import USUAL_HEIGHT_ERROR
from wildnav_data.reconstruct.series import stretches
from wildnav_data.reconstruct.solution import Scene
from wildnav_data.reconstruct.trajectory import Height
from wildnav_format.vocabulary import PLATFORMS

WELL_SEEN = 0.03
"""The error of the height up to which the ground needs no help."""
USUAL_SPEED = 0.8
"""In camera heights a second."""
WALKING_HZ = (1.3, 2.2)
"""Outside these, steps are a shuffle or a run, or the video's speed was changed."""
MIN_WALKING_S = 3
MAX_GAP_S = 2
PACE_ERROR, PACE_MEMORY_S = 0.08, 4.0
"""How far a walker's speed strays from what their cadence implies, and for how long at a time."""
STEP_LENGTH_ERROR = 0.14
"""How far gait and people disagree about the scale of real walks."""
DRIFT_FACTORS = (1, 4, 16, 64)
"""Noise biases the depths of far points, so that the scale can drift much faster than their errors say."""
MAX_BIASED_DRIFT = 0.003
"""A variance a second. What drifts faster does so for want of points, not by their bias."""


@dataclass(frozen=True, slots=True)
class _Estimate:
    log_height: np.ndarray
    variance: np.ndarray
    shared_variance: np.ndarray
    cost: float
    """Minus twice the log likelihood."""


def walker_height(given_m: float | None) -> Height:
    if given_m:
        return Height(given_m, 0.0, "given")
    return Height(PLATFORMS["walk"].usual_height_m or 0, USUAL_HEIGHT_ERROR, "assumed")


def walking_cadence(t: np.ndarray, scene: Scene, ground: Ground) -> np.ndarray | None:
    """Steps a second or 0, found without the scale. None if the ground needs no help, or gait can give none."""
    moving = ~scene.still
    if not (ground.height_error[moving] > WELL_SEEN).any():
        return None
    steps = np.diff(scene.centres, axis=0) * moving[1:, None]
    cadence_hz, _ = gait(t, steps * USUAL_SPEED / _speed(t, scene.centres)[1:, None], ground.up, moving)
    cadence_hz *= (cadence_hz >= WALKING_HZ[0]) & (cadence_hz <= WALKING_HZ[1])
    # The rhythm is measured over seconds, so no stop can hide in a short gap.
    for gap in stretches(cadence_hz == 0):
        if gap.start and gap.stop < len(t) and t[gap.stop] - t[gap.start] <= MAX_GAP_S:
            cadence_hz[gap] = (cadence_hz[gap.start - 1] + cadence_hz[gap.stop]) / 2
    return cadence_hz if np.diff(t)[cadence_hz[1:] > 0].sum() >= MIN_WALKING_S else None


def carry_height(
    t: np.ndarray, scene: Scene, refined: Refinement, ground: Ground, cadence_hz: np.ndarray, camera: Height
) -> tuple[Ground, np.ndarray]:
    """The ground with gait's say in its height, and the error that all frames share for want of this walker's step."""
    # Around a stop the cadence, which takes seconds to measure, lags behind the speed.
    steady = (cadence_hz > 0) & (local_sum(t, scene.still * np.gradient(t), 0.7) < 0.05)
    log_metre = np.log(_speed(t, scene.centres) / (STEP_M_PER_HZ * np.where(steady, cadence_hz, 1) ** 2))
    paced = steady * np.gradient(t) / (PACE_MEMORY_S * PACE_ERROR**2)
    camera = replace(camera, error=math.hypot(camera.error, STEP_LENGTH_ERROR))
    biased = np.minimum(refined.drift, MAX_BIASED_DRIFT * np.diff(t))

    def likeliest(seen: HeightEvidence) -> _Estimate:
        drifts = (seen.drift + (factor - 1) * biased for factor in DRIFT_FACTORS)
        estimates = (_fuse(seen.information, seen.log_height, paced, log_metre, drift, camera) for drift in drifts)
        return min(estimates, key=lambda estimate: estimate.cost)

    # Knowing how the scale drifts, a few points here and there are enough to find the ground again.
    trend = likeliest(ground.evidence).log_height
    ground = find_ground(
        t, scene.world_from_camera, scene.centres, scene.still, refined.landmarks, refined.drift, trend
    )
    best = likeliest(ground.evidence)
    # However fast the scale drifts, a walker's pace strays only so far.
    error = np.minimum(np.sqrt(best.variance), np.where(steady, PACE_ERROR, np.inf))
    return replace(ground, height=np.exp(best.log_height), height_error=error), np.sqrt(best.shared_variance)


def _speed(t: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Over a stride or so, which leaves out the bob and the sway."""
    return np.linalg.norm(local_line(t, centres, 0.4)[1], axis=1) + 1e-30


def _fuse(
    seen: np.ndarray, level: np.ndarray, paced: np.ndarray, log_metre: np.ndarray, drift: np.ndarray, camera: Height
) -> _Estimate:
    """The ground measures the drifting log height, and gait measures it less the log of the height in metres."""
    information = seen + paced + 1e-9
    base, variance = random_walk(information, seen * level + paced * log_metre, drift)
    share, _ = random_walk(information, paced, drift)
    prior, expected = camera.error**-2, math.log(camera.metres)
    certainty = paced @ (1 - share) + prior
    log_m = (paced @ (base - log_metre) + prior * expected) / certainty
    log_height = base + share * log_m
    cost = seen @ (log_height - level) ** 2 + paced @ (log_height - log_m - log_metre) ** 2
    cost += prior * (log_m - expected) ** 2 + (np.diff(log_height) ** 2 / drift).sum()
    cost += _log_determinant(information, drift) + math.log(certainty)
    return _Estimate(log_height, variance, share**2 / certainty, cost)


def _log_determinant(information: np.ndarray, drift: np.ndarray) -> float:
    """Of the random walk's information, over its prior's: what a looser drift pays for fitting more."""
    known, total = information[0], 0.0
    for own, step in zip(information[1:].tolist(), drift.tolist(), strict=True):
        total += math.log1p(known * step)
        known = known / (1 + known * step) + own
    return total + math.log(known)
