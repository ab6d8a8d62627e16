"""A first estimate of a run's poses, made by adding one frame after another."""

import numpy as np

from wildnav_data.reconstruct.bundle import adjust
from wildnav_data.reconstruct.camera import Lens
from wildnav_data.reconstruct.grid import nearby_median
from wildnav_data.reconstruct.normal_equations import PIXEL
from wildnav_data.reconstruct.points import Points
from wildnav_data.reconstruct.rotations import fit_rotation
from wildnav_data.reconstruct.solution import Scene

WINDOW = 5
OPENING = 6
# A turn and a sideways step look alike at first, so the opening is solved from each of these and the best one wins.
HEADINGS = np.array([[0, 0, 1], [0, 0, -1], [0.9, 0, 0.4], [-0.9, 0, 0.4], [0, -0.8, 0.6]])
FIRST_STEP = 0.02


def chain(points: Points, t: np.ndarray, still: np.ndarray, lens: Lens) -> Scene:
    # Before anything is known, points are nearer towards the bottom of the picture.
    expected = 1 + 3 * np.maximum(points.xy[points.spans[:, 1], 1], -0.1).astype(float)
    scene = Scene(lens, np.tile(np.eye(3), (len(t), 1, 1)), np.zeros((len(t), 3)), expected.copy(), still)
    frame = 1
    while frame < len(t):
        if not still[frame] and (frame == 1 or still[frame - 1]):
            frames = range(frame, min(frame + OPENING, len(t)))
            scene = _set_off(scene, points, expected, frames)
            frame = frames.stop
            continue
        stride = scene.centres[frame - 1] - scene.centres[max(frame - 2, 0)]
        stretch = (t[frame] - t[frame - 1]) / (t[frame - 1] - t[frame - 2]) if frame > 1 else 0
        _place(scene, points, expected, frame, stride * stretch)
        if not still[frame]:
            adjust(scene, points, range(max(frame + 1 - WINDOW, 1), frame + 1), 2, expected)
        frame += 1
    return scene


def _set_off(scene: Scene, points: Points, expected: np.ndarray, frames: range) -> Scene:
    trials = []
    for heading in HEADINGS:
        trial = scene.copy()
        stride = FIRST_STEP / expected[points.seen_in(frames)].mean() * scene.world_from_camera[frames[0] - 1] @ heading
        for frame in frames:
            _place(trial, points, None, frame, stride)
        trials.append((adjust(trial, points, frames, 8, expected).cost, trial))
    return min(trials, key=lambda scored: scored[0])[1]


def _place(scene: Scene, points: Points, expected: np.ndarray | None, frame: int, stride: np.ndarray) -> None:
    """Guess the pose of `frame`. New points take the nearness of their neighbours, and are `expected` there."""
    seen = points.seen_in(range(frame, frame + 1))
    anchors = points.spans[seen, 0]
    rays = np.einsum("nij,nj->ni", scene.world_from_camera[anchors], scene.lens.centred_rays(points.at(seen, anchors)))
    known = anchors < frame - 1
    if expected is not None and known.any():
        before = points.at(seen, frame - 1)
        guess = nearby_median(before[~known], before[known], scene.nearness[seen[known], None])[:, 0]
        scene.nearness[seen[~known]] = expected[seen[~known]] = guess
    scene.centres[frame] = scene.centres[frame - 1] + (0 if scene.still[frame] else stride)
    scene.world_from_camera[frame] = scene.world_from_camera[frame - 1]
    targets = rays + scene.nearness[seen, None] * (scene.centres[anchors] - scene.centres[frame])
    now = scene.lens.centred_rays(points.at(seen, frame))
    fit_rotation(now, targets, points.weights[seen], scene.world_from_camera[frame], PIXEL)
