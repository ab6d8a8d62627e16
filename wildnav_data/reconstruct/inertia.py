"""The bundle adjustment's prior that a camera keeps its velocity. It decides only where the points say little."""

import numpy as np

from wildnav_data.reconstruct.numerics import kernel

WEIGHT = 10.0
"""In observations."""
USUAL_CHANGES = np.array([2.5, 10.0, 2.5, 1.5])
"""In a second: of the direction along the camera's three axes, and of the log of the speed.

The vertical is left loose. A longer lens makes a walker's bob look smaller, so the prior would lengthen the lens.
"""
USUAL_ASIDE = 0.3
"""Of the direction of travel, along the camera's horizontal axis."""
MIN_STEP = 1e-4
"""As a share of the usual depth. A shorter one has no direction."""


@kernel
def hold_velocity(
    t: np.ndarray,
    rotations: np.ndarray,
    centres: np.ndarray,
    still: np.ndarray,
    first: int,
    inverse_depth: np.ndarray,
    band: np.ndarray,
    gradient: np.ndarray,
    faces_ahead: bool,
) -> float:
    """Add the prior to the system of the frames from `first` on, whose usual `inverse_depth` is given. Gives its cost.

    Changes count relative to the speed, or shrinking the scene would lessen them. With `faces_ahead`, travel to
    the side is penalised too.
    """
    cost, before, after, jacobian = 0.0, np.empty(3), np.empty(3), np.empty(9)
    for frame in range(max(first, 2), first + len(inverse_depth)):
        if still[frame] or still[frame - 1]:
            continue
        least = MIN_STEP / inverse_depth[frame - first]
        was, now = _step(centres, frame - 1, least, before), _step(centres, frame, least, after)
        for row in range(4 + faces_ahead):
            usual = USUAL_CHANGES[row] * (t[frame] - t[frame - 2]) / 2 if row < 4 else USUAL_ASIDE
            if row != 3:
                # The last row is like the first, for a camera that was going straight ahead.
                axis, counts = rotations[frame, :, row % 4], row < 4
                along_before = counts * (before[0] * axis[0] + before[1] * axis[1] + before[2] * axis[2])
                along_after = after[0] * axis[0] + after[1] * axis[1] + after[2] * axis[2]
                change = along_after - along_before
                for a in range(3):
                    jacobian[a] = counts * (axis[a] - along_before * before[a]) / was
                    jacobian[6 + a] = (axis[a] - along_after * after[a]) / now
            else:
                change = np.log(now / was * (t[frame - 1] - t[frame - 2]) / (t[frame] - t[frame - 1]))
                for a in range(3):
                    jacobian[a], jacobian[6 + a] = before[a] / was, after[a] / now
            for a in range(3):
                jacobian[3 + a] = -jacobian[a] - jacobian[6 + a]
            cost += WEIGHT * np.log1p((change / usual) ** 2)
            weight = WEIGHT / (usual**2 + change**2)
            for a in range(3 * max(first + 2 - frame, 0), 9):
                at = 6 * (frame - 2 - first + a // 3) + 3 + a % 3
                gradient[at] -= weight * jacobian[a] * change
                for b in range(a, 9):
                    band[at, 6 * (b // 3 - a // 3) + b % 3 - a % 3] += weight * jacobian[a] * jacobian[b]
    return cost


@kernel
def _step(centres: np.ndarray, frame: int, least: float, direction: np.ndarray) -> float:
    """The length of the step to this frame. Fills in its direction."""
    for axis in range(3):
        direction[axis] = centres[frame, axis] - centres[frame - 1, axis]
    length = np.sqrt(least**2 + direction[0] ** 2 + direction[1] ** 2 + direction[2] ** 2)
    direction /= length
    return length
