"""Split a clip's runs where the lens zooms or is switched, and measure by how much."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from wildnav_data.reconstruct.calibration import OFF_CENTRE_LENS, USUAL_LENS
from wildnav_data.reconstruct.free_lens import KEYFRAME_S, FreeLens, fit_free_lens
from wildnav_data.reconstruct.lens_shape import Shape, judge_shape
from wildnav_data.reconstruct.motion import Break
from wildnav_data.reconstruct.numerics import local_line
from wildnav_data.reconstruct.series import stretches
from wildnav_data.reconstruct.shots import find_switches, runs_between
from wildnav_data.reconstruct.solution import ClipSolution, LensBelief, LensChange, LensEvidence, Scene, Zoom
from wildnav_data.reconstruct.tracks import Tracks

# Zooms are changes of the log focal length.
QUICK_PER_S, QUICK_TAIL_PER_S, MIN_QUICK_ZOOM = 0.05, 0.012, 0.1
SLOW_TAIL_PER_S = 0.004
MIN_SLOW_ZOOMS = (-0.16, 0.1)
"""Out and in. Any travel can hide a zoom out, so noise feigns one more easily. A lesser one lowers the confidence."""
STEADY = 0.3
"""Of `_quickening`. A zoom that the odometry knows nothing of gives about 2."""
MIN_SUPPORT = 40
"""Where fewer points agree with the fit, as in a blurred turn, it can find any zoom."""
STRIDE, SPEED_LAG = 4, 8
"""In keyframes: over how many a speed is measured, and how far apart two are compared."""
ZOOM_ERROR, ZOOM_ERROR_PER_S = 0.04, 0.008

Solved = tuple[Scene, LensEvidence]
Solver = Callable[[range, LensBelief], Solved]
"""Solves a run for one lens, starting from this prior."""


def solve_by_lens(tracks: Tracks, weights: np.ndarray, breaks: np.ndarray, solver: Solver) -> ClipSolution:
    """Solve the runs between the breaks, and again in parts where the lens turns out to change."""
    breaks, zooms, solved = breaks.copy(), np.zeros(len(breaks)), {}
    found: list[Zoom] = []
    for last, first, factor in find_switches(tracks, breaks):
        breaks[last + 1 : first + 1], zooms[first] = Break.ZOOM, math.log(factor)
    while waiting := [run for run in runs_between(breaks) if run not in solved]:
        for run in waiting:
            solved[run], fit = _solve_and_check(tracks, weights, run, solver)
            if not fit:
                continue
            for steps in find_zooms(tracks.t, fit):
                first = fit.frames[steps.start] + 1 if steps.start else run.start
                last = fit.frames[steps.stop] if steps.stop < len(fit.frames) - 1 else run[-1]
                breaks[first : last + 1] = Break.ZOOM
                changes = np.diff(fit.log_focal)[steps]
                zooms[last] += changes.sum()
                rate_per_s = float(np.abs(changes).mean()) / KEYFRAME_S
                found.append(Zoom(float(tracks.t[first]), float(tracks.t[last]), rate_per_s))
    runs = runs_between(breaks)
    evidence = [
        replace(solved[run][1], change=_change(tracks.t, breaks, zooms, before, run), zooms=tuple(found))
        for before, run in zip([None, *runs], runs, strict=False)
    ]
    return ClipSolution(breaks, weights, [solved[run][0] for run in runs], evidence)


def _solve_and_check(tracks: Tracks, weights: np.ndarray, run: range, solver: Solver) -> tuple[Solved, FreeLens | None]:
    scene, evidence = solver(run, USUAL_LENS)
    fit = fit_free_lens(tracks, weights, run, scene)
    if fit and (shape := judge_shape(fit.shape_information, fit.shape_pull)).kind is Shape.OFF_CENTRE:
        mean = np.array([np.median(fit.log_focal), 0, *shape.centre])
        scene, evidence = solver(run, replace(OFF_CENTRE_LENS, mean=mean))
        fit = fit_free_lens(tracks, weights, run, scene)
    if fit:
        fit = _without_feigned_zooms(tracks.t, fit, scene.centres[fit.frames - run.start])
        wander = float(np.ptp(fit.log_focal)) / 2
        evidence = replace(evidence, shape_information=fit.shape_information, shape_pull=fit.shape_pull, wander=wander)
    return (scene, evidence), fit


def find_zooms(t: np.ndarray, fit: FreeLens) -> list[slice]:
    """The steps between keyframes in which the lens zooms. Quick zooms mislead about slow ones, so they come alone."""
    t, log_focal = t[fit.frames], fit.log_focal
    change = np.diff(log_focal)
    # A stop has no keyframes, and what changed during it may have been quick.
    rate = change / np.minimum(np.diff(t), 2 * KEYFRAME_S)
    quick = np.abs(change) * (np.abs(rate) > QUICK_PER_S) * (fit.support > MIN_SUPPORT)
    zooms = [steps for steps in _lasting(rate, QUICK_TAIL_PER_S) if quick[steps].sum() > MIN_QUICK_ZOOM]
    smooth_rate, (out, into) = _smooth_rate(t, log_focal), MIN_SLOW_ZOOMS
    slow = [steps for steps in _lasting(smooth_rate, SLOW_TAIL_PER_S) if not out < change[steps].sum() < into]
    # A zoom that is quick all through the run is rather a vehicle's blur.
    zooms = [steps for steps in zooms if steps.stop - steps.start < len(change)]
    return zooms or [steps for steps in slow if _begins(smooth_rate, steps) and _speed_confirms(t, fit, steps)]


def _begins(rate: np.ndarray, steps: slice) -> bool:
    """What feigns a zoom out, such as traffic that pulls away, does so from the first frame. A real one begins."""
    return bool(steps.start or rate[0] > np.quantile(rate[steps], 0.25) / 2 or rate[0] > 0)


def _speed_confirms(t: np.ndarray, fit: FreeLens, steps: slice) -> bool:
    """A stabiliser or heavy compression can feign a slow zoom. To allow for that changes the speed by twice as much."""
    quickening = _quickening(t, fit.centres, fit.log_focal, steps)
    # The median passes over corners and stops, where the walker's speed and the fit's scale leap.
    return bool(len(quickening) and np.median(fit.support[steps]) >= MIN_SUPPORT and np.median(quickening) < 1)


def _without_feigned_zooms(t: np.ndarray, fit: FreeLens, centres: np.ndarray) -> FreeLens:
    """On a straight glide, the images cannot tell a slow zoom from a change of speed, and the fit may stray either way.

    Where the speed is steady under one fixed lens, whose path these `centres` are, that lens is the true one.
    """
    t, change = t[fit.frames], np.diff(fit.log_focal)
    for steps in _lasting(_smooth_rate(t, fit.log_focal), SLOW_TAIL_PER_S):
        quickening = _quickening(t, centres, fit.log_focal, steps)
        if len(quickening) and np.median(np.abs(quickening)) < STEADY:
            change[steps] *= np.abs(change[steps]) > QUICK_PER_S * 2 * KEYFRAME_S
    return replace(fit, log_focal=fit.log_focal[0] + np.append(0, np.cumsum(change)))


def _quickening(t: np.ndarray, centres: np.ndarray, log_focal: np.ndarray, steps: slice) -> np.ndarray:
    """The changes of the log speed along these steps, over the mean zoom in as long a time."""
    keys = np.arange(steps.start, steps.stop - STRIDE - SPEED_LAG + 1)
    early, late = (
        np.linalg.norm(centres[at + STRIDE] - centres[at], axis=1) / (t[at + STRIDE] - t[at]) + 1e-12
        for at in (keys, keys + SPEED_LAG)
    )
    return np.log(late / early) * len(keys) / (np.sum(log_focal[keys + SPEED_LAG] - log_focal[keys]) + 1e-12)


def _smooth_rate(t: np.ndarray, log_focal: np.ndarray) -> np.ndarray:
    return local_line(t, log_focal[:, None], 1.0)[1][1:, 0]


def _lasting(rate: np.ndarray, min_rate: float) -> list[slice]:
    return stretches(rate > min_rate) + stretches(rate < -min_rate)


def _change(
    t: np.ndarray, breaks: np.ndarray, zooms: np.ndarray, before: range | None, run: range
) -> LensChange | None:
    gap = slice(before.stop if before else 0, run.start + 1)
    if Break.ZOOM not in breaks[gap]:
        return None
    if not before or (breaks[gap] != Break.ZOOM).any():
        return LensChange(0.0, math.inf)
    zoom_s = t[run.start] - t[before[-1]]
    return LensChange(float(zooms[gap].sum()), math.hypot(ZOOM_ERROR, ZOOM_ERROR_PER_S * zoom_s))
