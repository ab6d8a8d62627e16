"""A rendered walk's true geometry, in the forms in which models and pose files give it."""

import math

import numpy as np
from scipy.spatial.transform import Rotation

from wildnav_data.simulate.render.records import ROD, SHADOW, SIGHT_M
from wildnav_data.simulate.render.surfaces import list_surfaces


def true_poses(walk, times):
    """World from camera, and the camera's centres."""
    truth, cameras = walk.truth(times), [walk.camera(t) for t in times]
    turned = Rotation.from_euler("z", truth.yaw[:, None]).as_matrix() @ [each.ground_from_camera for each in cameras]
    return turned, np.column_stack([truth.x, truth.y, [camera.height_m for camera in cameras]])


def true_points(walk, t, positions):
    """What the flat surfaces put at these places in the picture, in the camera's axes; NaN for the sky."""
    [turned], [centre] = true_poses(walk, [t])
    scenery, yaw = walk.town.around(centre[0], centre[1], float(t)), float(walk.truth(t).yaw)
    surfaces = list_surfaces(scenery.grounds, scenery.walls, scenery.props, tuple(centre), yaw, math.pi / 3)
    surfaces = surfaces[~np.isin(surfaces["material"], (ROD, SHADOW))]
    rays = walk.mount.lens.rays(positions)
    world_rays = (turned @ rays.T).astype(np.float32)
    inside = (surfaces["edges"] @ world_rays >= 0).all(axis=1)
    nearness = (surfaces["axes"][:, 2] @ world_rays * inside).max(axis=0)
    return rays / np.where(nearness > 1 / SIGHT_M, nearness, np.nan)[:, None]


def tum_rows(walk, times):
    """In a world that is turned and shifted at will."""
    turned, centres = true_poses(walk, times)
    world = Rotation.from_rotvec([0.3, -1.2, 2.0])
    return np.column_stack([times, world.apply(centres) + 100, (world * Rotation.from_matrix(turned)).as_quat()])


def label_errors(walk, segments):
    """The share of five-second labels that exist, and their waypoints' error over their distance, unaligned.

    A segment is (t, x, y, yaw).
    """

    def label(x, y, yaw):
        return ((x - x[0]) + 1j * (y - y[0])) * np.exp(-1j * yaw[0])

    true, found = [], []
    for t, *pose in segments:
        for start in range(math.ceil(t[0]), math.floor(t[-1]) - 4):
            times = start + np.arange(6)
            true.append(label(*walk.truth(times)[1:]))
            found.append(label(*(np.interp(times, t, values) for values in pose)))
    return len(true) / (walk.spec.duration_s - 5), np.abs(np.subtract(true, found)).sum() / np.abs(true).sum()


def read_track(path):
    rows = np.loadtxt(path, delimiter=",", skiprows=1)
    return [rows[rows[:, 4] == segment, :4].T for segment in np.unique(rows[:, 4])]
