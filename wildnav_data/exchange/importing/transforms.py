"""Rigid transforms as 4x4 matrices, and from them the camera's path. Body axes are x forward, y left, z up."""

import numpy as np
from scipy.spatial.transform import Rotation

from wildnav_data.exchange.importing.options import Rig
from wildnav_data.exchange.importing.recording import CameraPath
from wildnav_data.reconstruct.series import window_sum
from wildnav_format.errors import SourceError

SLOPE_WINDOW_S = 2
MIN_SLOPE_RUN_M = 1.5


def matrices(positions: np.ndarray, rotations: Rotation) -> np.ndarray:
    result = np.zeros((*positions.shape[:-1], 4, 4))
    result[..., :3, :3], result[..., :3, 3], result[..., 3, 3] = rotations.as_matrix(), positions, 1
    return result


def from_rotation_vectors(positions: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Poses as 4x4 matrices, NaN where a number is not finite."""
    known = np.isfinite(positions).all(axis=1) & np.isfinite(vectors).all(axis=1)
    result = matrices(positions, Rotation.from_rotvec(np.where(known[:, None], vectors, 0)))
    result[~known] = np.nan
    return result


def body_from_camera(rig: Rig) -> np.ndarray:
    rotation = Rotation.from_euler("ZY", [rig.yaw_deg or 0, rig.pitch_deg or 0], degrees=True)
    return matrices(np.array([rig.forward_m or 0, rig.left_m or 0, 0.0]), rotation)


def camera_path(t: np.ndarray, world_from_camera: np.ndarray) -> CameraPath:
    """The path of a camera with body axes. Pitch is relative to the slope that it travels on, as a video's is."""
    known = np.isfinite(world_from_camera).all(axis=(1, 2))
    if known.sum() < 2:
        raise SourceError("it has fewer than two usable poses; record it again")
    t, (forward, left, up, (x, y, z)) = t[known], world_from_camera[known, :3].T
    rise_m = window_sum(t, np.diff(z, prepend=z[0]), SLOPE_WINDOW_S)
    run_m = window_sum(t, np.hypot(np.diff(x, prepend=x[0]), np.diff(y, prepend=y[0])), SLOPE_WINDOW_S)
    pitch_rad = np.arctan2(-forward[2], np.hypot(*forward[:2])) + np.arctan2(rise_m, run_m) * (run_m > MIN_SLOPE_RUN_M)
    return CameraPath(t, x, y, z, np.unwrap(np.arctan2(forward[1], forward[0])), pitch_rad, np.arctan2(left[2], up[2]))
