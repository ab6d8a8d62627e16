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
_KINDS, _SHARES, _STRETCHES, _CENTRE_SPREADS, _STRETCH_SPREADS = zip(
    (Shape.USUAL, 0.93, 0, USUAL_CENTRE, USUAL_STRETCH),
    (Shape.OFF_CENTRE, 0.03, 0, ANY_CENTRE, USUAL_STRETCH),
    (Shape.STRETCHED, 0.02, WIDESCREEN, USUAL_CENTRE, USUAL_STRETCH),
    (Shape.STRETCHED, 0.01, -WIDESCREEN, USUAL_CENTRE, USUAL_STRETCH),
    (Shape.STRETCHED, 0.01, 0, USUAL_CENTRE, 0.4),
    strict=True,
)
"""The hypotheses, and the assumed share of videos that each is true of."""


class ShapeBelief(NamedTuple):
    kind: Shape
    centre: np.ndarray
    error: float
    """What the other hypotheses, as far as they remain possible, add to a path's error as a share of its length."""


def judge_shape(information: np.ndarray, pull: np.ndarray) -> ShapeBelief:
    """The likeliest hypothesis, given evidence as in `LensEvidence`."""
    means = np.outer(_STRETCHES, [0, 0, 1])
    priors = np.transpose([_CENTRE_SPREADS, _CENTRE_SPREADS, _STRETCH_SPREADS]) ** -2.0
    covariances = np.linalg.inv(information + priors[:, None] * np.eye(3))
    pulls = pull + priors * means
    found = np.einsum("nij,nj->ni", covariances, pulls)
    fit = (found * pulls - priors * means**2 + np.log(priors)).sum(1) + np.linalg.slogdet(covariances)[1]
    chances = _SHARES * np.exp((fit - fit.max()) / 2)
    best = int(chances.argmax())
    # Cameras are about one half-diagonal long, so a shift of the centre is about the angle by which the path is off.
    misses = ((found - found[best]) ** 2 + covariances.diagonal(axis1=1, axis2=2)).sum(1)
    misses[best] = covariances[best, 0, 0] if _KINDS[best] is Shape.OFF_CENTRE else 0
    return ShapeBelief(_KINDS[best], found[best, :2], math.sqrt(chances @ misses / chances.sum()))
