"""What the scene model saw, laid onto the frames of a shot."""

from dataclasses import dataclass

import numpy as np

from wildnav_data.perceive.scene import SCENE_STRIDE_S, Scenes
from wildnav_data.reconstruct.motion import Motion
from wildnav_data.screen.rules import ground_path
from wildnav_format.camera import Camera, Lens

IMAGE_OFFSET_S = 0.05
"""How far from its whole second an image may have been taken."""
MAX_DISTANCE = 8
"""In camera heights. Beyond it, one cell of the image covers too much of the way."""
BELOW_VIEW_WEIGHT = 0.05
"""The image's lower edge speaks for ground that is nearer still, if no image has shown that."""
INDOORS, OUTDOORS = 0.9, 0.25
"""Probabilities of being indoors that leave no doubt, in two images running."""


@dataclass(frozen=True, slots=True)
class Seen:
    """One value per frame."""

    shows: dict[str, np.ndarray]
    """As in `Scene`."""
    stairs_underfoot: np.ndarray
    """A probability."""
    in_doorway: np.ndarray


def seen_in(shot: Motion, aspect: float, scenes: Scenes) -> Seen | None:
    """None if the model saw nothing of the shot."""
    seconds = range(int(np.ceil(shot.t[0] - IMAGE_OFFSET_S)), int(shot.t[-1] + IMAGE_OFFSET_S) + 1)
    if not (own := {second: scenes[second] for second in seconds if second in scenes}):
        return None
    times = np.array(list(own))
    answers = {answer: np.array([scene.shows[answer] for scene in own.values()]) for answer in own[times[0]].shows}
    return Seen(
        {answer: np.interp(shot.t, times, values) for answer, values in answers.items()},
        _stairs_underfoot(shot, aspect, own),
        _in_doorway(shot.t, times, answers["indoors"]),
    )


def _stairs_underfoot(shot: Motion, aspect: float, scenes: Scenes) -> np.ndarray:
    """What earlier images showed at the place where each frame stands. The nearest view counts the most."""
    path, yaw = ground_path(shot, shot.steps), np.cumsum(shot.step_yaw_rad)
    travelled, moving = np.cumsum(np.abs(shot.steps)), np.flatnonzero(~shot.still)
    moved = travelled[moving]
    total, weights = np.zeros((2, len(shot.t)))
    for second, scene in scenes.items():
        at = min(int(np.searchsorted(shot.t, second - IMAGE_OFFSET_S)), len(shot.t) - 1)
        later = moving[slice(*np.searchsorted(moved, (travelled[at], travelled[at] + MAX_DISTANCE), "right"))]
        ahead = (path[later] - path[at]) * np.exp(-1j * yaw[at])
        camera = Camera(Lens.from_parameters(aspect, shot.lens[at]), 1, shot.pitch_rad[at], shot.roll_rad[at])
        x, y = camera.project(np.stack([ahead.real, ahead.imag], axis=1)).T
        shown = (x >= 0) & (x <= 1) & (y >= 0)
        later, x, y, distance = later[shown], x[shown], y[shown], np.abs(ahead[shown])
        cells = len(scene.stairs)
        row, column = np.minimum(np.stack([y, x]) * cells, cells - 1).astype(int)
        weight = np.where(y <= 1, (1 + distance) ** -3, BELOW_VIEW_WEIGHT * (1 + MAX_DISTANCE) ** -3)
        total[later] += weight * scene.stairs[row, column]
        weights[later] += weight
    known = weights > 0
    return np.interp(shot.t, shot.t[known], total[known] / weights[known]) if known.any() else total


def _in_doorway(t: np.ndarray, times: np.ndarray, indoors: np.ndarray) -> np.ndarray:
    """The time before the first image from the other side. One image between the two sides may show both."""
    sides = (indoors > INDOORS).astype(int) - (indoors < OUTDOORS)
    pairs = np.flatnonzero((sides[:-1] == sides[1:]) & (sides[1:] != 0))
    passing = np.zeros(len(t), bool)
    for second in times[pairs[1:][(np.diff(sides[pairs]) != 0) & (np.diff(pairs) <= 3)]]:
        passing |= (t > second - SCENE_STRIDE_S) & (t <= second)
    return passing
