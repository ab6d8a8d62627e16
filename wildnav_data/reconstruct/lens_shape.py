"""Decide whether an image is as the camera made it, cropped off-centre, or stretched.

Its shape is three numbers: x and y of the optical axis, and the logarithm of a pixel's width over its height.
"""

import math
from enum import Enum
from typing import NamedTuple

import numpy as np


class Shape(Enum):
    USUAL = "usual"
    OFF_CENTRE = "off_centre"
    STRETCHED = "stretched"


USUAL_CENTRE, ANY_CENTRE = 0.03, 0.3
USUAL_STRETCH = 0.04
"""Standard deviations. A rolling shutter and a stabiliser make square pixels seem slightly oblong."""
WIDESCREEN = math.log(4 / 3)
"""4:3 shown as 16:9."""
STRETCHED_ODDS = 2.0
"""What it takes to drop a video. A stretch that is less sure only adds to the error."""


class _Hypothesis(NamedTuple):
    kind: Shape
    share: float
    """Of all videos. These are assumed."""
    stretch: float = 0.0
    centre_spread: float = USUAL_CENTRE
    stretch_spread: float = USUAL_STRETCH


_HYPOTHESES = (
    _Hypothesis(Shape.USUAL, 0.93),
    _Hypothesis(Shape.OFF_CENTRE, 0.03, centre_spread=ANY_CENTRE),
    _Hypothesis(Shape.STRETCHED, 0.02, WIDESCREEN),
    _Hypothesis(Shape.STRETCHED, 0.01, -WIDESCREEN),
    _Hypothesis(Shape.STRETCHED, 0.01, stretch_spread=0.4),
)


class ShapeBelief(NamedTuple):
    kind: Shape
    centre: np.ndarray
    error: float
    """What the other hypotheses, as far as they remain possible, add to a path's error as a share of its length."""


def judge_shape(information: np.ndarray, pull: np.ndarray) -> ShapeBelief:
    """The likeliest hypothesis, given evidence as in `LensEvidence`."""
    means = np.array([(0, 0, each.stretch) for each in _HYPOTHESES])
    priors = np.array([(each.centre_spread, each.centre_spread, each.stretch_spread) for each in _HYPOTHESES]) ** -2.0
    covariances = np.linalg.inv(information + priors[:, None] * np.eye(3))
    pulls = pull + priors * means
    found = np.einsum("nij,nj->ni", covariances, pulls)
    fit = (found * pulls - priors * means**2 + np.log(priors)).sum(1) + np.linalg.slogdet(covariances)[1]
    chances = [each.share for each in _HYPOTHESES] * np.exp((fit - fit.max()) / 2)
    best = int(np.argmax(chances / [STRETCHED_ODDS if each.kind is Shape.STRETCHED else 1 for each in _HYPOTHESES]))
    kind = _HYPOTHESES[best].kind
    # Cameras are about one half-diagonal long, so a shift of the centre is about the angle by which the path is off.
    misses = ((found - found[best]) ** 2 + covariances.diagonal(axis1=1, axis2=2)).sum(1)
    misses[best] = covariances[best, 0, 0] if kind is Shape.OFF_CENTRE else 0
    return ShapeBelief(kind, found[best, :2], math.sqrt(chances @ misses / chances.sum()))
