"""A clip's poses and landmarks from a model, over the stretches that are worth its time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation, Slerp

from wildnav_data.reconstruct.calibration import Calibration
from wildnav_data.reconstruct.ground_plane import Landmarks
from wildnav_data.reconstruct.refinement import DRIFT_PER_ROOT_S, PosedRun, Refinement
from wildnav_data.reconstruct.series import stretches
from wildnav_data.reconstruct.solution import ClipSolution, Scene
from wildnav_data.reconstruct.stillness import joined_stillness
from wildnav_data.reconstruct.stitching import Stitched, Windows, stitch

Interval = tuple[float, float]
"""Start and end, in seconds of the video."""

MIN_RUN_S = 2.0
LANDMARKS_PER_S = 500
"""About as many as the odometry finds, for which the ground's thresholds are set."""
DEPTH_ERROR = 0.02
MIN_PATH_ERROR = 0.02
MIN_SURE_SHARE = 0.1
"""A frame is not trusted when the model is sure of less of it."""


@dataclass(frozen=True, slots=True)
class ModelRun:
    """Per tracked frame from `start`, in metres."""

    start: int
    world_from_camera: np.ndarray
    centres: np.ndarray
    refined: Refinement


def broken_intervals(t: np.ndarray, breaks: np.ndarray) -> list[Interval]:
    """Cuts, dissolves and damage. Lost tracking too: that is how a cut within one street looks."""
    return [(float(t[steps.start]), float(t[steps.stop])) for steps in stretches(breaks[1:] > 0)]


def reconstruct(
    windows: Windows,
    images_at: Callable[[np.ndarray], Iterable[np.ndarray]],
    t: np.ndarray,
    skipped: Sequence[Interval],
    rate_hz: float,
) -> list[ModelRun]:
    """`t` are the tracked frames. No window reaches into or across a skipped interval."""
    wanted = np.ones(max(len(t) - 1, 0), bool)
    for start_s, end_s in skipped:
        wanted &= (t[1:] <= start_s) | (t[:-1] >= end_s)
    runs = []
    for steps in stretches(wanted):
        if t[steps.stop] - t[steps.start] >= MIN_RUN_S:
            stride = max(round(1 / (rate_hz * np.median(np.diff(t)[steps]))), 1)
            shown = np.append(np.arange(steps.start, steps.stop - stride // 2, stride), steps.stop)
            parts = stitch(windows.over(images_at(t[shown])))
            runs += [_per_frame(part, shown, t) for part in parts if len(part.frames) > 3]
    return runs


def posed_runs(
    runs: Iterable[ModelRun], t: np.ndarray, solution: ClipSolution, calibration: Calibration
) -> Iterator[PosedRun]:
    """The tracks still say what the lens is, and when the camera stands."""
    still = joined_stillness(solution)
    for run in runs:
        frames = range(run.start, run.start + len(run.centres))
        shot = calibration.at(t[frames[len(frames) // 2]])
        scene = Scene(shot.lens, run.world_from_camera, run.centres, np.zeros(0), still[frames])
        yield PosedRun(frames, scene, run.refined, shot, "model")


def _per_frame(part: Stitched, shown: np.ndarray, t: np.ndarray) -> ModelRun:
    found, shown = part.frames, shown[part.start : part.start + len(part.frames)]
    known_t, t = t[shown], t[shown[0] : shown[-1] + 1]
    sure = np.isfinite(found.points).all(axis=2)
    frame, pixel = np.nonzero(sure)
    count = min(round(LANDMARKS_PER_S * (t[-1] - t[0])), len(frame))
    chosen = np.sort(np.random.default_rng(0).choice(len(frame), count, replace=False))
    frame, pixel = frame[chosen], pixel[chosen]
    positions = found.centres[frame] + np.einsum(
        "nij,nj->ni", found.world_from_camera[frame], found.points[frame, pixel]
    )
    error = np.where(sure.mean(axis=1) < MIN_SURE_SHARE, 1, np.hypot(MIN_PATH_ERROR, part.slip))
    refined = Refinement(
        Landmarks(positions, shown[frame] - shown[0], np.full(count, DEPTH_ERROR)),
        DRIFT_PER_ROOT_S**2 * np.diff(t),
        np.interp(t, known_t, error),
    )
    turned = Slerp(known_t, Rotation.from_matrix(found.world_from_camera))(t).as_matrix()
    # Straight lines between frames would flatten the bob, by which steps and stairs are told.
    return ModelRun(int(shown[0]), turned, CubicSpline(known_t, found.centres)(t), refined)
