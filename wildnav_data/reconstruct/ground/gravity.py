"""The slope of the path, from the direction that upright edges agree on."""

import numpy as np

from wildnav_data.reconstruct.ground.plane import Ground, unit
from wildnav_data.reconstruct.numerics.compiled import kernel
from wildnav_data.reconstruct.numerics.smoothing import local_sum
from wildnav_data.reconstruct.odometry.solution import Scene

SLOPES_RAD = np.radians(np.arange(-42, 43, 2.0))
BANKS_RAD = np.radians(np.arange(-6, 7, 1.0))
TOLERANCE_RAD = np.radians(1.2)
MARGIN = 0.15
"""By how much a slope must outvote level ground."""


def path_slope(t: np.ndarray, edges: np.ndarray, scene: Scene, ground: Ground) -> np.ndarray:
    """Per frame, in radians; positive climbs. `edges` are as in `Tracks`, with frames counted within the run."""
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
