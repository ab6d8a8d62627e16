"""The errors of each episode. Paths are (episodes, 5, 2), in metres."""

import numpy as np

MIN_DISTANCE_M = 1.0
"""MAOE leaves out an episode whose last true waypoint is no farther than this, where direction is noise."""


def displacements_m(predicted: np.ndarray, true: np.ndarray) -> np.ndarray:
    return np.linalg.norm(predicted.astype(np.float64) - true, axis=-1)


def largest_angle_deg(predicted: np.ndarray, true: np.ndarray) -> np.ndarray:
    """CityWalker's orientation error: the largest angle, at the origin, between a predicted and a true waypoint.

    It is 90 if either is the origin, and NaN where the episode is left out.
    """
    predicted, true = predicted.astype(np.float64), true.astype(np.float64)
    lengths = np.linalg.norm(predicted, axis=-1) * np.linalg.norm(true, axis=-1)
    cosines = (predicted * true).sum(axis=-1) / np.maximum(lengths, 1e-16)
    angles = np.degrees(np.arccos(np.clip(cosines, -1, 1))).max(axis=1)
    return np.where(np.linalg.norm(true[:, -1], axis=-1) > MIN_DISTANCE_M, angles, np.nan)


def errors(predicted: np.ndarray, true: np.ndarray) -> dict[str, np.ndarray]:
    distances = displacements_m(predicted, true)
    return {"ade": distances.mean(axis=1), "fde": distances[:, -1], "maoe": largest_angle_deg(predicted, true)}


def macro_f1(predicted: np.ndarray, true: np.ndarray) -> float:
    """The mean F1 of the classes that occur in either array. Classes are numbered from 0."""
    classes = max(predicted.max(), true.max()) + 1
    mentions = np.bincount(predicted, minlength=classes) + np.bincount(true, minlength=classes)
    hits = np.bincount(true[predicted == true], minlength=classes)
    return float(np.mean(2 * hits[mentions > 0] / mentions[mentions > 0]))
