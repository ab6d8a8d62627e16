"""Find the heads that the detector missed in an image, from the people in the images a second before and after."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from wildnav_data.perceive.detector import SAME_OBJECT_OVERLAP, overlap
from wildnav_data.perceive.heads import MIN_FACE_PX, Head, head_of
from wildnav_format.objects import Detection

MIN_FOLLOWED_SCORE = 0.7
REACH_FACES = np.array([13, 3])
"""How far someone may move in a second, across and down, in widths of their face. Walking across is about ten."""
SAME_FACES = np.array([7, 3])
"""Less, for taking someone to be found already, as a mistake there leaves a head bare."""
GROWTHS = 0.85, 1, 1.2, 1.5
"""Of someone in a second. The camera goes forward, so people mostly come nearer."""
MAX_LOG_GROWTH, MAX_COLOUR_CHANGE = 0.6, 40
PATCH_FACES = np.array([3, 4])
"""The head and shoulders."""
COMPARED_FACE_PX = 4
MIN_LIKENESS = 0.65
MIN_PROGRESS = 0.2
"""Of the way from the place before to the place after, and back."""


class Sighting(NamedTuple):
    rgb: np.ndarray
    people: Sequence[Detection]


class _Person(NamedTuple):
    detection: Detection
    head: Head
    neck_px: np.ndarray
    colour: np.ndarray
    """Of the chest."""


def missed_heads(now: Sighting, before: Sighting | None, after: Sighting | None) -> Iterator[Head]:
    found = _distinct(now, 0, MIN_FACE_PX / 2)
    lost_before, lost_after = (_unmatched(other, found) if other else [] for other in (before, after))
    # Someone who is there before and after is somewhere between.
    for first, last in _pairs(lost_before, lost_after, REACH_FACES, 2):
        heads = lost_before[first].head, lost_after[last].head
        corners, face_px = np.reshape([head.region_px for head in heads], (4, 2)), max(head.face_px for head in heads)
        corners = corners + MIN_PROGRESS * (np.roll(corners, 2, axis=0) - corners)
        sway_px = face_px * np.array([0.5, 0.25])
        yield Head((*(corners.min(axis=0) - sway_px), *(corners.max(axis=0) + sway_px)), face_px)
    # Someone who is in only one of the two may have left, so they are looked for.
    for other, lost, growths in (before, lost_before, GROWTHS), (after, lost_after, np.reciprocal(GROWTHS).tolist()):
        for person in lost:
            if other and (head := _search(person, other.rgb, now.rgb, growths)):
                yield head


def _distinct(sighting: Sighting, min_score: float, min_face_px: float) -> list[_Person]:
    """Each person once."""
    height, width = sighting.rgb.shape[:2]
    people: list[_Person] = []
    for one in sorted((one for one in sighting.people if one.score >= min_score), key=lambda one: -one.score):
        head = head_of(one, width, height)
        if head.face_px < min_face_px:
            continue
        if all(overlap(one, other.detection) < SAME_OBJECT_OVERLAP for other in people):
            neck_px = np.array([(one.box[0] + one.box[2]) / 2 * width, one.box[1] * height + 2 * head.face_px])
            chest, _ = _cut(sighting.rgb, neck_px + np.array([0, 1.25 * head.face_px]), np.full(2, head.face_px))
            people.append(_Person(one, head, neck_px, np.array(cv2.mean(chest)[:3])))
    return people


def _unmatched(other: Sighting, found: list[_Person]) -> list[_Person]:
    people = _distinct(other, MIN_FOLLOWED_SCORE, MIN_FACE_PX / 1.2)
    matched = {index for index, _ in _pairs(people, found, SAME_FACES, 1)}
    return [person for index, person in enumerate(people) if index not in matched]


def _pairs(first: list[_Person], second: list[_Person], reach_faces: np.ndarray, seconds: int) -> list[tuple[int, int]]:
    """The indices of those who may be the same person, by place, size and colour."""
    if not (first and second):
        return []
    (neck_a, face_a, colour_a), (neck_b, face_b, colour_b) = (
        map(np.array, zip(*((one.neck_px, one.head.face_px, one.colour) for one in people), strict=True))
        for people in (first, second)
    )
    moved = (neck_a[:, None] - neck_b) / ((face_a[:, None] + face_b) / 2)[..., None] / reach_faces
    cost = ((moved**2).sum(axis=2) + (np.log(face_a[:, None] / face_b) / MAX_LOG_GROWTH) ** 2) / seconds**2
    cost += ((colour_a[:, None] - colour_b) ** 2).mean(axis=2) / MAX_COLOUR_CHANGE**2 / seconds
    return [(a, b) for a, b in zip(*linear_sum_assignment(np.minimum(cost, 1)), strict=True) if cost[a, b] < 1]


def _search(person: _Person, source: np.ndarray, target: np.ndarray, growths: Sequence[float]) -> Head | None:
    """By the correlation of the head and shoulders with what is within their reach."""
    face_px = person.head.face_px
    scale = COMPARED_FACE_PX / face_px
    patch, patch_corner = _cut(source, person.neck_px, PATCH_FACES / 2 * face_px)
    window, window_corner = _cut(target, person.neck_px, (PATCH_FACES / 2 + REACH_FACES) * face_px)
    window, best, head = _small_grey(window, scale), MIN_LIKENESS, None
    for growth in growths:
        template = _small_grey(patch, scale * growth)
        if np.greater(template.shape, window.shape).any():
            continue
        _, likeness, _, corner = cv2.minMaxLoc(cv2.matchTemplate(window, template, cv2.TM_CCOEFF_NORMED))
        if likeness > best:
            corners = (np.reshape(person.head.region_px, (2, 2)) - patch_corner) * growth
            corners += window_corner + np.divide(corner, scale)
            best, head = likeness, Head(tuple(corners.flat), face_px * growth)
    return head


def _cut(rgb: np.ndarray, centre_px: np.ndarray, half_size_px: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The part that lies in the image, never empty, and its top left corner."""
    left, top = corner = (centre_px - half_size_px).clip(0, np.subtract(rgb.shape[1::-1], 1)).astype(int)
    right, bottom = (centre_px + half_size_px).astype(int) + 1
    return rgb[top:bottom, left:right], corner


def _small_grey(rgb: np.ndarray, scale: float) -> np.ndarray:
    width, height = (max(round(side * scale), 1) for side in rgb.shape[1::-1])
    return cv2.resize(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), (width, height), interpolation=cv2.INTER_AREA)
