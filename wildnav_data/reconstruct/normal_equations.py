"""The inner loop of bundle adjustment: reprojection errors, linearised, with the depths eliminated."""

import numpy as np

from wildnav_data.reconstruct.numerics import inline_kernel, kernel

PIXEL = 1 / 300
"""About one tracked pixel, in half-diagonals."""
NOISE = 0.4 * PIXEL
"""Errors are counted in this unit, and larger ones are discounted."""
MAX_LENGTH = 16
"""The most frames that one point spans, which is what keeps the system banded."""
LENS = 6 * MAX_LENGTH
GRADIENT = LENS + 4
INFORMATION = LENS + 5
"""A point's row of couplings holds its frames' entries, the lens's four, its own gradient and its information."""


@kernel
def linearise(
    xy: np.ndarray,
    spans: np.ndarray,
    weights: np.ndarray,
    inverse_depth: np.ndarray,
    expected: np.ndarray,
    prior_weights: np.ndarray,
    rotations: np.ndarray,
    centres: np.ndarray,
    parameters: np.ndarray,
    first: int,
    end: int,
    with_lens: bool,
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Linearise the observations in frames `first` to `end`, whose poses are free.

    A point is the ray of its first observation and an inverse depth, which stays finite through stops and
    pure rotation. `spans` holds its first frame, its first row of `xy` and its length. The unknowns are a turn and a
    shift per frame, both in world axes, then the lens's `parameters`.

    Returns the robust cost; the poses' band; their gradient and coupling with the lens (5 rows); the lens's own
    gradient and block (5 x 4); each point's couplings, for `back_substitute`; and each observation's squared error.
    """
    focal, distortion, cx, cy = np.exp(parameters[0]), parameters[1], parameters[2], parameters[3]
    size = 6 * (end - first)
    band = np.zeros((size, min(size, LENS)))
    sides, lens = np.zeros((5, size)), np.zeros((5, 4))
    couplings = np.zeros((len(spans), INFORMATION + 1))
    errors = np.full((len(spans), MAX_LENGTH), np.nan, np.float32)
    # Columns: the seeing frame (6), the first frame (6), the lens (4), the inverse depth, the error.
    jacobian, block, shared = np.zeros((2, 18)), np.empty((6, 18)), np.empty((11, 18))
    cost = 0.0
    for point in range(len(spans)):
        anchor, row, length = spans[point, 0], spans[point, 1], spans[point, 2]
        base, last = max(anchor, first), min(anchor + length, end)
        rho, own, coupling = inverse_depth[point], rotations[anchor], couplings[point]
        px, py = xy[row, 0] - cx, xy[row, 1] - cy
        squared = px * px + py * py
        flatten = 1 / (1 + distortion * squared)
        rx, ry = px * flatten / focal, py * flatten / focal
        sx, sy, sz = own[0, 0] * rx + own[0, 1] * ry, own[1, 0] * rx + own[1, 1] * ry, own[2, 0] * rx + own[2, 1] * ry
        dx, dy, dz = sx + own[0, 2], sy + own[1, 2], sz + own[2, 2]
        shared[:] = 0
        loss = 1.0
        for frame in range(max(anchor + 1, first), last):
            r = rotations[frame]
            bx = centres[anchor, 0] - centres[frame, 0]
            by = centres[anchor, 1] - centres[frame, 1]
            bz = centres[anchor, 2] - centres[frame, 2]
            qx, qy, qz = dx + rho * bx, dy + rho * by, dz + rho * bz
            depth = r[0, 2] * qx + r[1, 2] * qy + r[2, 2] * qz
            zoom = focal / max(depth, 0.05)
            u = (r[0, 0] * qx + r[1, 0] * qy + r[2, 0] * qz) * zoom
            v = (r[0, 1] * qx + r[1, 1] * qy + r[2, 1] * qz) * zoom
            radius = u * u + v * v
            root = np.sqrt(max(1 - 4 * distortion * radius, 0.05))
            gain = 2 / (1 + root)
            bend = gain * gain / root
            ex = (gain * u + cx - xy[row + frame - anchor, 0]) / NOISE
            ey = (gain * v + cy - xy[row + frame - anchor, 1]) / NOISE
            error = min(ex * ex + ey * ey, 1e6)
            errors[point, frame - anchor] = error
            loss *= 1 + error
            if depth < 0.05:
                continue
            weight = np.sqrt(weights[point] / (1 + error))
            for axis in range(2):
                along = v if axis else u
                du = (2 * distortion * bend * along * u + (0.0 if axis else gain)) * weight / NOISE
                dv = (2 * distortion * bend * along * v + (gain if axis else 0.0)) * weight / NOISE
                swell = du * u + dv * v
                dw = -swell / focal
                ax = (r[0, 0] * du + r[0, 1] * dv + r[0, 2] * dw) * zoom
                ay = (r[1, 0] * du + r[1, 1] * dv + r[1, 2] * dw) * zoom
                az = (r[2, 0] * du + r[2, 1] * dv + r[2, 2] * dw) * zoom
                j = jacobian[axis]
                j[0], j[1], j[2] = ay * qz - az * qy, az * qx - ax * qz, ax * qy - ay * qx
                j[3], j[4], j[5] = -rho * ax, -rho * ay, -rho * az
                j[6], j[7], j[8] = dy * az - dz * ay, dz * ax - dx * az, dx * ay - dy * ax
                j[9], j[10], j[11] = rho * ax, rho * ay, rho * az
                across = ax * own[0, 0] + ay * own[1, 0] + az * own[2, 0]
                down = ax * own[0, 1] + ay * own[1, 1] + az * own[2, 1]
                sideways = across * rx + down * ry
                j[12] = swell - sideways
                j[13] = bend * radius * along * weight / NOISE - sideways * squared * flatten
                j[14] = (2 * distortion * px * sideways - across / focal) * flatten
                j[15] = (2 * distortion * py * sideways - down / focal) * flatten
                j[14 + axis] += weight / NOISE
                j[16] = ax * bx + ay * by + az * bz
                j[17] = -(ey if axis else ex) * weight
            at = 6 * (frame - first)
            for a in range(6):
                for b in range(18):
                    block[a, b] = jacobian[0, a] * jacobian[0, b] + jacobian[1, a] * jacobian[1, b]
            if anchor >= first:
                for a in range(6):
                    _accumulate(shared, jacobian, a, 6)
            if with_lens:
                for a in range(6, 10):
                    _accumulate(shared, jacobian, a, 12)
            _accumulate(shared, jacobian, 10, 16)
            _scatter(block, 0, at, 6 * (frame - base), band, sides, coupling)
            if anchor >= first:
                for a in range(6):
                    target = band[6 * (anchor - first) + a, 6 * (frame - anchor) - a :]
                    for b in range(6):
                        target[b] += block[b, 6 + a]
        if anchor >= first:
            _scatter(shared, 6, 6 * (anchor - first), 0, band, sides, coupling)
        surprise = rho - expected[point]
        cost += weights[point] * np.log(loss) + prior_weights[point] * surprise**2
        gradient, information = shared[10, 17] - prior_weights[point] * surprise, shared[10, 16] + prior_weights[point]
        # A point that would go behind the camera stays at infinity, where it still constrains the rotation.
        inverse = 0.0 if rho <= 0 and gradient < 0 else 1 / information
        for a in range(4):
            coupling[LENS + a] = shared[6 + a, 16]
        coupling[GRADIENT], coupling[INFORMATION] = gradient, information
        at, reach = 6 * (base - first), 6 * (last - base)
        for a in range(reach):
            factor, target, tail = coupling[a] * inverse, band[at + a], coupling[a:reach]
            for b in range(reach - a):
                target[b] -= factor * tail[b]
            sides[0, at + a] -= factor * gradient
            for b in range(4 * with_lens):
                sides[1 + b, at + a] -= factor * coupling[LENS + b]
        for a in range(4):
            factor = coupling[LENS + a] * inverse
            lens[0, a] += shared[6 + a, 17] - factor * gradient
            for b in range(4):
                lens[1 + b, a] += shared[6 + a, 12 + b] - factor * coupling[LENS + b]
    return cost, band, sides, lens, couplings, errors


@inline_kernel
def _accumulate(shared: np.ndarray, jacobian: np.ndarray, row: int, first_column: int) -> None:
    across, down = jacobian[0, 6 + row], jacobian[1, 6 + row]
    for column in range(first_column, 18):
        shared[row, column] += across * jacobian[0, column] + down * jacobian[1, column]


@inline_kernel
def _scatter(
    block: np.ndarray, own: int, at: int, place: int, band: np.ndarray, sides: np.ndarray, coupling: np.ndarray
) -> None:
    """Add one frame's six rows, whose own columns start at `own`."""
    for a in range(6):
        row = np.uint64(at + a)
        for b in range(6 - a):
            band[row, b] += block[a, np.uint64(own + a + b)]
        sides[0, row] += block[a, 17]
        for b in range(4):
            sides[1 + b, row] += block[a, 12 + b]
        coupling[np.uint64(place + a)] = block[a, 16]


@kernel
def back_substitute(
    spans: np.ndarray,
    inverse_depth: np.ndarray,
    centres: np.ndarray,
    couplings: np.ndarray,
    first: int,
    pose_step: np.ndarray,
    lens_step: np.ndarray,
    step_scale: float,
) -> np.ndarray:
    """Each point's inverse depth after a step of the poses and the lens, taken `step_scale` times over."""
    result = np.empty(len(spans))
    for point in range(len(spans)):
        anchor, coupling = spans[point, 0], couplings[point]
        last = min(anchor + spans[point, 2], first + len(pose_step) // 6) - 1
        tail = pose_step[6 * max(anchor - first, 0) : 6 * (last + 1 - first)]
        total = coupling[GRADIENT]
        for a in range(4):
            total -= coupling[LENS + a] * lens_step[a]
        for a in range(len(tail)):
            total -= coupling[a] * tail[a]
        # Images fix inverse depth times baseline. Keeping that product exact lets one step undo a large drift of scale.
        along = length = 0.0
        for axis in range(3):
            baseline = centres[last, axis] - centres[anchor, axis]
            along += baseline * (tail[len(tail) - 3 + axis] - (tail[3 + axis] if anchor >= first else 0.0))
            length += baseline**2
        growth = min(
            max(step_scale * along * inverse_depth[point] ** 2 / (length * inverse_depth[point] ** 2 + 1e-6), -0.7), 3.0
        )
        result[point] = max(inverse_depth[point] + step_scale * total / coupling[INFORMATION] / (1 + growth), 0.0)
    return result
