"""Find the ground under a path, how far below the camera it is, and how it slopes.

The ground is whatever the camera later passes over. Measuring each point against the nearest part of the path, not
against a plane, keeps the answer right on slopes and crests, and makes it insensitive to the camera's pitch.
"""

from dataclasses import dataclass

import numpy as np

from wildnav_data.reconstruct.numerics import kernel, local_line, local_sum, random_walk
from wildnav_data.reconstruct.solution import Scene

CORRIDOR = 0.5
"""How far to the side of the path the ground is looked for, in camera heights."""
ROUGHNESS = 0.025
"""How far real ground points scatter, as a share of the camera's height."""
LEVEL_STEP = 0.025
BIN_S = 0.5
LEAP_COST = 10
"""In log votes: what several seconds of clearly seen ground outweigh."""
MIN_COMPANY = 6
"""So many points on one level, within a few seconds, are as likely to be the ground as not."""

SLOPES_RAD = np.radians(np.arange(-42, 43, 2.0))
BANKS_RAD = np.radians(np.arange(-6, 7, 1.0))
TOLERANCE_RAD = np.radians(1.2)
MARGIN = 0.15
"""By how much a slope must outvote level ground."""


@dataclass(frozen=True, slots=True)
class Landmarks:
    position: np.ndarray
    frame: np.ndarray
    """From which it was measured."""
    depth_error: np.ndarray
    """As a share of its depth."""

    def mean_depth_error(self, t: np.ndarray) -> np.ndarray:
        """Around each frame; 0 where there are none."""
        errors, count = (local_sum(t, np.bincount(self.frame, by, len(t)), 0.5) for by in (self.depth_error, None))
        return errors / (count + 1)


@dataclass(frozen=True, slots=True)
class HeightEvidence:
    """What each frame's own landmarks say of the camera's height, before it is smoothed."""

    log_height: np.ndarray
    information: np.ndarray
    drift: np.ndarray
    """Per step: the variance that it adds."""


@dataclass(frozen=True, slots=True)
class Ground:
    """Per frame."""

    up: np.ndarray
    heading: np.ndarray
    """The direction of travel; zero while the camera stands."""
    height: np.ndarray
    """Of the camera, in the scene's units."""
    height_error: np.ndarray
    """As a share of the height."""
    flat_ahead: np.ndarray
    """The share of the low points ahead that lie on the ground; 0 where there are too few to tell."""
    rough_underfoot: np.ndarray
    """The share of those now passed over that do not; also 0 where there are too few."""
    evidence: HeightEvidence


def find_ground(
    t: np.ndarray,
    world_from_camera: np.ndarray,
    centres: np.ndarray,
    still: np.ndarray,
    landmarks: Landmarks,
    drift: np.ndarray,
    trend: np.ndarray | None = None,
) -> Ground:
    """`drift` is the variance that each step adds to the log of the scene's scale, and `trend` a guess of that log."""
    trend = np.zeros(len(t)) if trend is None else trend
    path, velocity = local_line(t, centres, 0.4)
    heading = unit(velocity) * ~still[:, None]
    up = _up(t, world_from_camera, heading)
    moving = np.flatnonzero(~still)
    if len(moving) < 2 or not len(landmarks.frame):
        nothing = np.zeros(len(t))
        evidence = HeightEvidence(nothing, nothing, drift)
        return Ground(up, heading, np.ones(len(t)), np.full(len(t), np.inf), nothing, nothing, evidence)
    frame = landmarks.frame
    passed = moving[_nearest(landmarks.position, np.searchsorted(moving, frame), path[moving])]
    offset, reach = landmarks.position - path[passed], np.linalg.norm(landmarks.position - centres[frame], axis=1)
    for last_pass in (False, True):
        left = unit(np.cross(up, heading))
        below = np.maximum(-(offset * up[passed]).sum(1), 1e-9)
        aside = (offset * left[passed]).sum(1) / below
        beyond = np.abs((offset * heading[passed]).sum(1)) / below
        error = np.sqrt(ROUGHNESS**2 + landmarks.depth_error**2 + (0.003 * reach / below) ** 2 + (0.005 * beyond) ** 2)
        weight = np.exp(-0.5 * np.minimum(aside / CORRIDOR, 20) ** 2) * (error < 0.15)
        level = np.log(below)
        voted = _likeliest_level(t, frame, level - trend[frame], weight * (ROUGHNESS / error) ** 2, drift)
        # Where the vote leaps, the scale did break, and smoothing over it would spoil both sides.
        log_height, leaps = trend + voted, np.diff(voted) ** 2
        loose = drift + local_sum(t[1:], leaps * (leaps > 0.2**2), 0.3) / 5
        for _ in range(4):
            fits = weight / (1 + ((level - log_height[frame]) / (2 * error)) ** 2) ** 2
            # A few points agree on some level by chance: on a passer-by, or where two edges cross.
            company = local_sum(t, np.bincount(frame, fits, len(t)), 1.5) ** 2
            fits *= (company / (company + MIN_COMPANY**2))[frame]
            information = np.bincount(frame, fits / error**2, len(t))
            # Neighbouring points share their errors (a kerb, a camber), so more of them soon stops helping.
            worth = 1 / (1 + local_sum(t, information, 0.4) * 0.02**2)
            pull = np.bincount(frame, fits / error**2 * level, len(t))
            log_height, variance = random_walk(worth * information + 1e-3, worth * pull + 1e-3 * log_height, loose)
        if not last_pass:
            wide = fits / np.maximum(weight, 1e-9) * (np.abs(aside) < 2) * (error < 0.15) / error**2
            sums = [np.bincount(passed, wide * aside * value, len(t)) for value in (level - log_height[frame], aside)]
            tilt = local_sum(t, sums[0], 3) / (local_sum(t, sums[1], 3) + 1 / 0.01**2)
            up = unit(up + tilt[:, None] * left)
    # Only a narrow strip says whether the ground is flat, since people do walk close to walls.
    low = weight**5 * (np.abs(level - log_height[frame]) < 0.5)
    on = low * (np.abs(level - log_height[frame]) < 2 * error)
    # What lies past the path's end was never walked on, and may well be a wall or a bank.
    trodden = beyond < 1
    on_ahead, ahead, on_underfoot, underfoot = (
        local_sum(t, np.bincount(frames, counts, len(t)), 1.0)
        for frames, counts in ((frame, on), (frame, low), (passed, on * trodden), (passed, low * trodden))
    )
    # The ground under a run's first steps was never in view, so what lies ahead has to speak for it.
    unseen = np.exp(-np.cumsum(np.bincount(passed, low * trodden, len(t))) / 10)
    rough = (underfoot - on_underfoot + unseen * (ahead - on_ahead)) / (underfoot + unseen * ahead + 4)
    evidence = HeightEvidence(pull / (information + 1e-30), worth * information, loose)
    return Ground(up, heading, np.exp(log_height), np.sqrt(variance), on_ahead / (ahead + 1), rough, evidence)


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-30)


def _up(t: np.ndarray, world_from_camera: np.ndarray, heading: np.ndarray) -> np.ndarray:
    """Square to the way the camera travels and, less surely, to its own horizontal axis."""
    right, forward = world_from_camera[:, :, 0], world_from_camera[:, :, 2]
    axes = np.stack([heading, right, forward])
    level = np.einsum("a,ani,anj->nij", [1, 0.3, 1e-3 / len(t)], axes, axes)
    # The longer windows decide only where the short one cannot, as while looking sideways.
    moments = local_sum(t, level, 0.8) + 0.003 * local_sum(t, level, 4) + 1e-4 * local_sum(t, level, 30)
    up = np.linalg.eigh(moments)[1][:, :, 0]
    up *= np.where((up * (world_from_camera[:, :, 1] + 0.3 * forward)).sum(1, keepdims=True) > 0, -1, 1)
    # In a stop, up stays what it was on the way in and out: a hand's tremor says nothing about it.
    travelling = local_sum(t, np.linalg.norm(heading, axis=1), 0.8) > 0.3 * local_sum(t, np.ones(len(t)), 0.8)
    if not travelling.any():
        return np.tile(-unit(world_from_camera[:, :, 1].mean(axis=0)), (len(t), 1))
    return unit(np.stack([np.interp(t, t[travelling], axis) for axis in up[travelling].T], axis=1))


@kernel
def _nearest(positions: np.ndarray, starts: np.ndarray, path: np.ndarray) -> np.ndarray:
    """Where the path first comes closest to each position, going on from its start."""
    nearest = np.empty(len(positions), np.int64)
    for i in range(len(positions)):
        closest = np.inf
        for at in range(min(starts[i], len(path) - 1), len(path)):
            distance = 0.0
            for axis in range(3):
                distance += (positions[i, axis] - path[at, axis]) ** 2
            if distance < closest:
                closest, nearest[i] = distance, at
            elif distance > 1.2 * closest:
                break
    return nearest


def _likeliest_level(
    t: np.ndarray, frame: np.ndarray, level: np.ndarray, weight: np.ndarray, drift: np.ndarray
) -> np.ndarray:
    """The slowly drifting log height that most points vote for (Viterbi), so that no bench or bonnet captures it."""
    voting = weight > 0.01
    if not voting.any():
        return np.zeros(len(t))
    low, high = np.percentile(level[voting], [0.5, 99.5])
    levels = np.arange(low - 0.1, high + 0.1, LEVEL_STEP)
    bins = ((t - t[0]) // BIN_S).astype(int)
    votes, _, _ = np.histogram2d(
        bins[frame], level, [bins[-1] + 1, len(levels)],
        [[0, bins[-1] + 1], [levels[0] - LEVEL_STEP / 2, levels[-1] + LEVEL_STEP / 2]], weights=weight,
    )  # fmt: skip
    gaps = levels[:, None] - levels
    support = np.log1p(votes @ np.exp(-0.5 * np.minimum(gaps / 0.04, 20) ** 2))
    spreads = np.sqrt(np.bincount(bins[1:], drift, len(support))) + LEVEL_STEP
    score, choices = support[0], []
    for evidence, spread in zip(support[1:], spreads[1:], strict=True):
        options = score - np.minimum(0.5 * np.abs(gaps) / spread, LEAP_COST)
        choices.append(options.argmax(1))
        score = options.max(1) + evidence
    chosen = [int(score.argmax())]
    for choice in reversed(choices):
        chosen.append(choice[chosen[-1]])
    return levels[chosen[::-1]][bins]


def path_slope(t: np.ndarray, edges: np.ndarray, scene: Scene, ground: Ground) -> np.ndarray:
    """The path's slope at each frame, from the direction that upright edges agree on. In radians; positive climbs.

    `edges` are as in `Tracks`, with frames counted within the run.
    """
    frame = edges[:, 0].astype(int)
    normals = unit(np.cross(scene.lens.centred_rays(edges[:, 1:3]), scene.lens.centred_rays(edges[:, 3:5])))
    normals = np.einsum("nij,nj->ni", scene.world_from_camera[frame], normals)
    left = unit(np.cross(ground.up, ground.heading))
    axes = np.stack([np.cross(left, ground.up), left, ground.up], axis=1)
    moving = ~scene.still[frame]
    voters, voter = np.unique(frame[moving], return_inverse=True)
    if not len(voters):
        return np.zeros(len(t))
    lengths = np.linalg.norm(edges[:, 1:3] - edges[:, 3:5], axis=1)
    votes = _vote(np.einsum("nij,nj->ni", axes[frame], normals)[moving], lengths[moving], voter, len(voters))
    support = local_sum(t[voters], votes, 0.8).max(axis=2)
    level = support[:, np.abs(SLOPES_RAD) < np.radians(7)].max(axis=1)
    slope = np.where(support.max(axis=1) > (1 + MARGIN) * level + 0.3, SLOPES_RAD[support.argmax(axis=1)], 0)
    return np.interp(t, t[voters], slope)


@kernel
def _vote(normals: np.ndarray, lengths: np.ndarray, voter: np.ndarray, voters: int) -> np.ndarray:
    """An edge and the camera span a plane, and gravity lies in that plane if the edge is upright."""
    votes = np.zeros((voters, len(SLOPES_RAD), len(BANKS_RAD)))
    sin, cos = np.sin(SLOPES_RAD), np.cos(SLOPES_RAD)
    for edge in range(len(normals)):
        for slope in range(len(sin)):
            along = normals[edge, 0] * sin[slope] + normals[edge, 2] * cos[slope]
            for bank in range(len(BANKS_RAD)):
                miss = (along + normals[edge, 1] * BANKS_RAD[bank]) / TOLERANCE_RAD
                votes[voter[edge], slope, bank] += lengths[edge] * max(1 - miss * miss / 4, 0.0) ** 2
    return votes
