"""A first estimate of a run's poses, made by adding one frame after another."""

import numpy as np

from wildnav_data.reconstruct.odometry.bundle import adjust
from wildnav_data.reconstruct.odometry.normal_equations import PIXEL
from wildnav_data.reconstruct.odometry.points import Points
from wildnav_data.reconstruct.odometry.rotations import fit_rotation
from wildnav_data.reconstruct.odometry.solution import LensBelief, Scene
from wildnav_data.reconstruct.tracking.grid import nearby_median
from wildnav_format.camera import Lens

WINDOW = 5
OPENING = 6
# A turn and a sideways step look alike at first, so the opening is solved from each of these and the best one wins.
HEADINGS = np.array([[0, 0, 1], [0, 0, -1], [0.9, 0, 0.4], [-0.9, 0, 0.4], [0, -0.8, 0.6]])
FIRST_STEP = 0.03
# Only a turn tells the focal length, and only a turn goes wrong without it, so the lens moves in turns alone.
TURNING_RAD = 0.02
LENS_STIFFNESS = np.diag([2e4, 2e5, 1e9, 1e9])


def chain(points: Points, t: np.ndarray, still: np.ndarray, lens: Lens) -> Scene:
    # Before anything is known, points are nearer towards the bottom of the picture.
    expected = 1 + 3 * np.maximum(points.xy[points.spans[:, 1], 1], -0.1).astype(float)
    scene = Scene(lens, np.tile(np.eye(3), (len(t), 1, 1)), np.zeros((len(t), 3)), expected.copy(), still)
    frame = 1
    while frame < len(t):
        if still[frame]:
            _place(scene, points, frame, np.zeros(3))
        elif frame == 1 or still[frame - 1]:
            frames = range(frame, min(frame + OPENING, len(t)))
            scene, frame = _set_off(scene, points, expected, frames), frames[-1]
        else:
            _inherit_nearness(scene, points, expected, frame)
            stretch = (t[frame] - t[frame - 1]) / (t[frame - 1] - t[frame - 2])
            _place(scene, points, frame, stretch * (scene.centres[frame - 1] - scene.centres[frame - 2]))
            turning = np.linalg.norm(scene.world_from_camera[frame, :, 2] - scene.world_from_camera[frame - 1, :, 2])
            prior = LensBelief(scene.lens.parameters, LENS_STIFFNESS) if turning > TURNING_RAD else None
            adjust(scene, points, range(max(frame + 1 - WINDOW, 1), frame + 1), 3 if prior else 2, expected, prior)
        frame += 1
    return scene


def _set_off(scene: Scene, points: Points, expected: np.ndarray, frames: range) -> Scene:
    trials = []
    for heading in HEADINGS:
        trial = scene.copy()
        for frame in frames:
            _place(trial, points, frame, FIRST_STEP * trial.world_from_camera[frame - 1] @ heading)
        trials.append((adjust(trial, points, frames, 8, expected).cost, trial))
    return min(trials, key=lambda scored: scored[0])[1]


def _inherit_nearness(scene: Scene, points: Points, expected: np.ndarray, frame: int) -> None:
    """New points start at the nearness of their neighbours, and are expected there."""
    seen = points.seen_in(range(frame, frame + 1))
    known, xy = points.spans[seen, 0] < frame - 1, points.at(seen, frame - 1)
    if known.any():
        guess = nearby_median(xy[~known], xy[known], scene.nearness[seen[known], None])[:, 0]
        scene.nearness[seen[~known]] = expected[seen[~known]] = guess


def _place(scene: Scene, points: Points, frame: int, stride: np.ndarray) -> None:
    """Take the step, then turn to face the points."""
    seen = points.seen_in(range(frame, frame + 1))
    scene.centres[frame] = scene.centres[frame - 1] + (0 if scene.still[frame] else stride)
    scene.world_from_camera[frame] = scene.world_from_camera[frame - 1]
    baselines = scene.centres[points.spans[seen, 0]] - scene.centres[frame]
    targets = points.world_rays(scene, seen, points.spans[seen, 0]) + scene.nearness[seen, None] * baselines
    now = scene.lens.centred_rays(points.at(seen, frame))
    fit_rotation(now, targets, points.weights[seen], scene.world_from_camera[frame], PIXEL)
