"""Faces as an independent detector sees them: CenterFace, from the `deface` package, which the product never uses."""

import functools

import cv2
import numpy as np

MIN_FACE_PX = 14
"""Along the longer side of a face's box."""
MIN_SCORE = 0.5
MAX_DETAIL = 1 / 3
"""A face has lost its features if less than this share of its detail is left."""
CHANGED_LEVELS = 4
"""A pixel has changed if any channel differs by more. Less is JPEG's noise."""


@functools.cache
def _centerface():
    from deface.centerface import CenterFace

    return CenterFace(backend="opencv")


def find_faces(rgb: np.ndarray) -> np.ndarray:
    """Rows of left, top, right and bottom."""
    boxes = _centerface()(rgb, threshold=MIN_SCORE)[0][:, :4]
    return boxes[(boxes[:, 2:] - boxes[:, :2]).max(axis=1) >= MIN_FACE_PX]


def detail_left(before: np.ndarray, after: np.ndarray, face: np.ndarray) -> float:
    """The share that is left of what is as fine as an eye, in the part of the face that has eyes, nose and mouth."""
    size = face[2:4] - face[:2]
    left, top, right, bottom = np.round(face[:4] + np.r_[size, -size] * 0.15).astype(int)
    was, now = (
        (grey - cv2.GaussianBlur(grey, (0, 0), size.max() / 12))[top:bottom, left:right]
        for grey in (cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32) for rgb in (before, after))
    )
    return float((was * now).sum() / (was * was).sum())


def changed_share(before: np.ndarray, after: np.ndarray) -> float:
    return float((functools.reduce(np.maximum, cv2.split(cv2.absdiff(before, after))) > CHANGED_LEVELS).mean())
