"""The Kalman filter of an object on the ground, and what a box or a flow tells it.

The state is position and velocity in the segment's axes, and the bias of each cue to the log of the distance.
Someone short always seems too far away by their height, yet the change in that height says well how they move.

Two filters interact, one for standing and one for moving. With one alone, a parked car is never known to stand still,
and a row of them passes for one car that keeps ahead of the camera.
"""

import math
from typing import NamedTuple

import numpy as np

from wildnav_data.object_tracking.flow import Flow
from wildnav_data.perceive.locate import WIDTH_SPREAD, Outline
from wildnav_data.perceive.vocabulary import Category
from wildnav_data.reconstruct.trajectory import Pose
from wildnav_format.objects import GroundedObject

CUES = 4
HEIGHT, FEET, WIDTH, GUESS = range(CUES)
"""The guess is what `place` makes of a box without feet."""
SIZE = 4 + CUES
POSITION, VELOCITY = slice(0, 2), slice(2, 4)
STANDING, MOVING = range(2)
STANDING_MPS = 0.08
"""The spread of the velocity of what stands."""
STARTING, STOPPING = 0.03, 0.15
"""Chances in a second. Only what is slow can stop."""
OWN_SPEED_ERROR = 0.04
EDGE_ERROR_RAD, EDGE_ERROR = 0.006, 0.04
"""Of a box's edge: as an angle, and as a share of the box."""
GROUND_ERROR_RAD, GROUND_BIAS = 0.012, 0.08
WIDTH_ERROR, GUESS_ERROR, GUESS_BIAS = 0.12, 0.5, 0.3
UNKNOWN = 1e6
"""The variance of what was not measured."""
TAIL = 6
"""Degrees of freedom of the errors' distribution: now and then a box holds half an object, or two."""


class Dynamics(NamedTuple):
    speed_mps: float
    """The spread of each component of the velocity, if it moves and nothing else is known."""
    change_mps: float
    """The same of its change in a second."""
    extent_m: float
    """How far the middle of its box wanders over it."""
    spacing_m: float
    """About how far apart new ones appear."""
    standing_share: float


STILL = Dynamics(0.3, 0.1, 0.2, 5, 0.9)
ON_FOOT = Dynamics(1.1, 0.2, 0.07, 4, 0.15)
RIDDEN = Dynamics(3.5, 0.5, 0.25, 8, 0.5)
DRIVEN = Dynamics(6, 0.8, 0.6, 12, 0.5)


class Belief(NamedTuple):
    """Gaussians with weights. The last of the leading axes is `STANDING` or `MOVING`, and any others are a batch."""

    mean: np.ndarray
    covariance: np.ndarray
    log_weight: np.ndarray

    @property
    def log_total(self) -> np.ndarray:
        return np.logaddexp.reduce(self.log_weight, axis=-1, keepdims=True)


class Measurement(NamedTuple):
    """`value` is `design @ state`, with an error of that covariance."""

    design: np.ndarray
    value: np.ndarray
    covariance: np.ndarray


class Sighting(NamedTuple):
    newborn: Belief
    """The belief before this sighting, if it is the object's first."""
    box: Measurement
    flow: Measurement


def sighting(
    seen: GroundedObject, outline: Outline, flow: Flow | None, category: Category, dynamics: Dynamics, pose: Pose
) -> Sighting:
    distance_m, bearing_rad = seen.distance_m, pose.yaw + outline.bearing_rad
    along = np.array([math.cos(bearing_rad), math.sin(bearing_rad)])
    camera = np.array([pose.x, pose.y])
    position = camera + distance_m * along
    offsets, errors = _cues(distance_m, outline, category, pose.camera.height_m)

    design = np.zeros((1 + CUES, SIZE))
    design[0, POSITION], design[1:, POSITION] = (-along[1], along[0]), along
    design[1:, 4:] = distance_m * np.eye(CUES)
    width_m = outline.width_rad * distance_m
    aside_m = math.hypot(
        dynamics.extent_m * (1 if outline.sides_seen else 3), EDGE_ERROR_RAD * distance_m, 2 * EDGE_ERROR * width_m
    )
    covariance = np.diag(np.append(aside_m, errors * distance_m) ** 2)
    covariance[1:, 1:] += dynamics.extent_m**2
    box = Measurement(design, design[:, POSITION] @ position + np.append(0, offsets * distance_m), covariance)

    # A cue that contradicts the others, as a child's height does, has a bias to match.
    biases = np.maximum([category.height_spread, GROUND_BIAS, WIDTH_SPREAD, GUESS_BIAS], np.abs(offsets) / 1.5)
    if errors[HEIGHT] < 1:
        # A large statue far away keeps its place in the image as does a person who walks ahead, but not its feet.
        nearest_m = pose.camera.height_m / (max(-outline.foot_slope, 0) + 2 * GROUND_ERROR_RAD)
        biases[[HEIGHT, WIDTH]] = np.maximum(biases[[HEIGHT, WIDTH]], nearest_m / distance_m - 1)
    spacing_m = math.hypot(dynamics.spacing_m, 0.4 * distance_m)
    spreads = np.array([spacing_m, spacing_m, dynamics.speed_mps, dynamics.speed_mps, *biases])
    covariances = np.array([np.diag(spreads**2)] * 2)
    covariances[STANDING, VELOCITY, VELOCITY] = STANDING_MPS**2 * np.eye(2)
    shares = np.log([dynamics.standing_share, 1 - dynamics.standing_share])
    newborn = Belief(np.array([np.append(position, np.zeros(SIZE - 2))] * 2), covariances, shares)

    design = np.zeros((2, SIZE))
    if flow is None:
        return Sighting(newborn, box, Measurement(design, np.zeros(2), np.eye(2)))
    # The relative velocity grows with the true distance.
    design[:, POSITION], design[:, VELOCITY] = -np.outer(flow.relative_mps, along) / distance_m, np.eye(2)
    covariance = flow.covariance + np.eye(2) * OWN_SPEED_ERROR**2 * (flow.camera_mps @ flow.camera_mps)
    return Sighting(newborn, box, Measurement(design, flow.camera_mps + design[:, POSITION] @ camera, covariance))


def _cues(distance_m: float, outline: Outline, category: Category, height_m: float) -> tuple[np.ndarray, np.ndarray]:
    """The logarithm of each cue's distance over `distance_m`, and its error apart from its bias."""
    cues = [(distance_m, math.sqrt(UNKNOWN))] * CUES
    tall_rad = abs(outline.top_slope - outline.foot_slope)
    if outline.feet_seen and outline.top_seen and category.typical_height_m and tall_rad:
        cues[HEIGHT] = category.typical_height_m / tall_rad, math.hypot(EDGE_ERROR, EDGE_ERROR_RAD / tall_rad)
    if outline.feet_seen and category.placement != "raised" and outline.foot_slope < -2 * GROUND_ERROR_RAD:
        cues[FEET] = height_m / -outline.foot_slope, math.hypot(EDGE_ERROR, GROUND_ERROR_RAD / outline.foot_slope)
    if outline.sides_seen and category.typical_width_m and outline.width_rad:
        error = math.hypot(WIDTH_ERROR, 2 * EDGE_ERROR_RAD / outline.width_rad)
        cues[WIDTH] = category.typical_width_m / outline.width_rad, error
    if min(cues[HEIGHT][1], cues[FEET][1]) > 1:
        cues[GUESS] = distance_m, GUESS_ERROR
    distances_m, errors = np.array(cues).T
    return np.log(distances_m / distance_m), errors


def predicted(belief: Belief, change_mps: np.ndarray, own_m: float) -> Belief:
    """A second later, in which the camera went `own_m`. `belief` is a batch, with a `change_mps` for each."""
    standing, moving = (Belief(*(part[:, [mode]] for part in belief)) for mode in (STANDING, MOVING))
    of_velocity, step = np.eye(SIZE)[VELOCITY], (3 * change_mps[:, None, None, None]) ** 2
    stopped, _ = updated(moving, Measurement(of_velocity, np.zeros(2), step * np.eye(2)))
    stopped = stopped._replace(log_weight=stopped.log_weight + np.log(STOPPING * step[..., 0, 0]))
    started = Belief(
        standing.mean,
        standing.covariance + step * (of_velocity.T @ of_velocity),
        standing.log_weight + math.log(STARTING),
    )
    mixed = zip(_merged(standing, stopped), _merged(moving, started), strict=True)
    mean, covariance, log_weight = (np.concatenate(parts, axis=1) for parts in mixed)

    move, noise = np.array([np.eye(SIZE)] * 2), np.zeros_like(covariance)
    move[STANDING, VELOCITY, VELOCITY], move[MOVING, POSITION, VELOCITY] = 0, np.eye(2)
    noise[:, STANDING, VELOCITY, VELOCITY] = STANDING_MPS**2 * np.eye(2)
    noise[:, MOVING, :4, :4] = change_mps[:, None, None] ** 2 * np.kron([[1 / 3, 1 / 2], [1 / 2, 1]], np.eye(2))
    noise[..., POSITION, POSITION] += (STANDING_MPS**2 + (OWN_SPEED_ERROR * own_m) ** 2) * np.eye(2)
    after = Belief((move @ mean[..., None])[..., 0], move @ covariance @ move.swapaxes(-1, -2) + noise, log_weight)
    return after._replace(log_weight=log_weight - after.log_total)


def _merged(first: Belief, second: Belief) -> Belief:
    """The Gaussian with the moments of the two together."""
    log_weight = np.logaddexp(first.log_weight, second.log_weight)
    share, apart = np.exp(second.log_weight - log_weight)[..., None], second.mean - first.mean
    between = (share * apart)[..., None] * ((1 - share) * apart)[..., None, :]
    covariance = first.covariance + share[..., None] * (second.covariance - first.covariance) + between
    return Belief(first.mean + share * apart, covariance, log_weight)


def updated(belief: Belief, measured: Measurement) -> tuple[Belief, np.ndarray]:
    """With the squared Mahalanobis distance. The weights take on the likelihood, and the two batches broadcast."""
    surprise = measured.value[..., None] - measured.design @ belief.mean[..., None]
    cross = measured.design @ belief.covariance
    spread = cross @ measured.design.swapaxes(-1, -2) + measured.covariance
    inverse = np.linalg.inv(spread)
    gain = (inverse @ cross).swapaxes(-1, -2)
    misfit = (surprise * (inverse @ surprise)).sum(axis=(-1, -2))
    likelihood = -0.5 * (np.linalg.slogdet(spread)[1] + (TAIL + 3) * np.log1p(misfit / TAIL))
    mean, covariance = belief.mean + (gain @ surprise)[..., 0], belief.covariance - gain @ cross
    return Belief(mean, covariance, belief.log_weight + likelihood), misfit
