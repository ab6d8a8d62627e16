"""A rendered walk's true geometry, in the forms in which models and pose files give it."""

import math

import numpy as np
from scipy.spatial.transform import Rotation

from benchmarks.harness.scoring import score
from wildnav_sim.render.common import MAX_RANGE_M, ROD, SHADOW
from wildnav_sim.render.surfaces import list_surfaces


def true_poses(walk, times):
    """World from camera, and the camera's centres."""
    truth, cameras = walk.truth(times), [walk.camera(t) for t in times]
    turned = Rotation.from_euler("z", truth.yaw[:, None]).as_matrix() @ [each.ground_from_camera for each in cameras]
    return turned, np.column_stack([truth.x, truth.y, [camera.height_m for camera in cameras]])


def true_points(walk, t, positions):
    """What the flat surfaces put at these places in the image, in the camera's axes; NaN for the sky."""
    [turned], [centre] = true_poses(walk, [t])
    scenery, yaw = walk.town.around(centre[0], centre[1], float(t)), float(walk.truth(t).yaw)
    surfaces = list_surfaces(scenery.grounds, scenery.walls, scenery.props, tuple(centre), yaw, math.pi / 3)
    surfaces = surfaces[~np.isin(surfaces["material"], (ROD, SHADOW))]
    rays = walk.mount.lens.rays(positions)
    world_rays = (turned @ rays.T).astype(np.float32)
    inside = (surfaces["edges"] @ world_rays >= 0).all(axis=1)
    inverse_depth = (surfaces["axes"][:, 2] @ world_rays * inside).max(axis=0)
    return rays / np.where(inverse_depth > 1 / MAX_RANGE_M, inverse_depth, np.nan)[:, None]


def tum_rows(walk, times):
    """In a world that is turned and shifted at will."""
    turned, centres = true_poses(walk, times)
    world = Rotation.from_rotvec([0.3, -1.2, 2.0])
    return np.column_stack([times, world.apply(centres) + 100, (world * Rotation.from_matrix(turned)).as_quat()])


def label_errors(walk, paths):
    """Coverage and `metric`, for anything that has t, x, y and yaw."""
    found = score(walk.truth(walk.frame_times), paths)
    return found.coverage, found.metric
