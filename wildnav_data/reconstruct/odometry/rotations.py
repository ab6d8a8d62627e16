"""Rotations between frames."""

import numpy as np

from wildnav_data.reconstruct.numerics.compiled import kernel


@kernel
def turn(rotation: np.ndarray, x: float, y: float, z: float) -> None:
    """Turn `rotation` in place about the world's vector (x, y, z), by its length in radians."""
    angle = np.sqrt(x * x + y * y + z * z) + 1e-20
    x, y, z, cos, sin = x / angle, y / angle, z / angle, np.cos(angle), np.sin(angle)
    for column in range(3):
        a, b, c = rotation[0, column], rotation[1, column], rotation[2, column]
        along = (x * a + y * b + z * c) * (1 - cos)
        rotation[0, column] = a * cos + (y * c - z * b) * sin + x * along
        rotation[1, column] = b * cos + (z * a - x * c) * sin + y * along
        rotation[2, column] = c * cos + (x * b - y * a) * sin + z * along


@kernel
def fit_rotation(
    rays: np.ndarray, targets: np.ndarray, weights: np.ndarray, rotation: np.ndarray, tolerance_rad: float
) -> np.ndarray:
    """Improve `rotation` until it takes most `rays` to their `targets`. Returns each one's error in radians."""
    errors = np.empty(len(rays))
    for iteration in range(8):
        # A wide tolerance first finds the bulk; a narrow one then ignores the rest.
        scale = tolerance_rad * 3.0 ** max(4 - iteration, 0)
        xx = xy = xz = yy = yz = zz = 1e-9
        gx = gy = gz = 0.0
        for i in range(len(rays)):
            u, v, w = rays[i, 0], rays[i, 1], rays[i, 2]
            x = rotation[0, 0] * u + rotation[0, 1] * v + rotation[0, 2] * w
            y = rotation[1, 0] * u + rotation[1, 1] * v + rotation[1, 2] * w
            z = rotation[2, 0] * u + rotation[2, 1] * v + rotation[2, 2] * w
            a, b, c = targets[i, 0], targets[i, 1], targets[i, 2]
            own = 1 / (x * x + y * y + z * z)
            both = np.sqrt(own / (a * a + b * b + c * c))
            ex, ey, ez = (y * c - z * b) * both, (z * a - x * c) * both, (x * b - y * a) * both
            errors[i] = np.sqrt(ex * ex + ey * ey + ez * ez)
            weight = weights[i] / (1 + (errors[i] / scale) ** 2)
            gx, gy, gz = gx + weight * ex, gy + weight * ey, gz + weight * ez
            weight *= own
            xx, yy, zz = xx + weight * (y * y + z * z), yy + weight * (x * x + z * z), zz + weight * (x * x + y * y)
            xy, xz, yz = xy - weight * x * y, xz - weight * x * z, yz - weight * y * z
        ca, cb, cc = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
        cd, ce, cf = xx * zz - xz * xz, xy * xz - xx * yz, xx * yy - xy * xy
        scale = 1 / max(xx * ca + xy * cb + xz * cc, 1e-12)
        turn(
            rotation,
            (ca * gx + cb * gy + cc * gz) * scale,
            (cb * gx + cd * gy + ce * gz) * scale,
            (cc * gx + ce * gy + cf * gz) * scale,
        )
    return errors
