"""What every source of poses hands to the ground plane: the odometry, a model, or a pose file."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from wildnav_data.reconstruct.calibration import Calibration, ShotLens
from wildnav_data.reconstruct.odometry.points import cut_points
from wildnav_data.reconstruct.odometry.refinement import Refinement, refine
from wildnav_data.reconstruct.odometry.shots import runs_between
from wildnav_data.reconstruct.odometry.solution import ClipSolution, Scene
from wildnav_data.reconstruct.tracking.tracks import Tracks


@dataclass(frozen=True, slots=True)
class PosedRun:
    """Consecutive tracked frames of a clip, with their poses and landmarks in one world."""

    frames: range
    scene: Scene
    refined: Refinement
    shot: ShotLens
    metres_from: Literal["model", "given"] | None = None
    """Who says that the world is in metres, if anyone does."""


def odometry_runs(tracks: Tracks, solution: ClipSolution, calibration: Calibration) -> Iterator[PosedRun]:
    for run, solved in zip(runs_between(solution.breaks), solution.scenes, strict=True):
        t, scene = tracks.t[run.start : run.stop], solved.copy()
        shot = calibration.at(t[len(t) // 2])
        yield PosedRun(run, scene, refine(scene, cut_points(tracks, solution.track_weights, run), t, shot.lens), shot)
