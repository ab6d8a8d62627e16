"""Compiles the odometry's kernels once, so that workers do not each compile them."""

import cv2
import numpy as np

from wildnav_data.reconstruct.calibration import calibrate
from wildnav_data.reconstruct.estimate import estimate_motion
from wildnav_data.reconstruct.settings import ReconstructSettings
from wildnav_data.reconstruct.solve import solve_clip
from wildnav_data.reconstruct.tracker import Tracker
from wildnav_data.video.clips import Clip
from wildnav_data.video.resample import reduce_plane


def compile_kernels() -> None:
    """Run the whole odometry on a moment's slide over a textured floor, which fills Numba's cache."""
    for bits, dtype in (8, np.uint8), (10, np.uint16):
        reduce_plane(np.zeros((2, 2), dtype), bits, range(2), range(2), 1, 1, np.zeros(1, np.uint8))
    tracker = Tracker(160, 90, ReconstructSettings(pixels=160 * 90, points=100))
    texture = cv2.resize(np.random.default_rng(0).integers(0, 255, (30, 30), np.uint8), (300, 300))
    for frame in range(8):
        stretch = np.array([[1, 0.04 * frame, 0], [0, 1, 0]])
        tracker.add(frame / 3, cv2.warpAffine(texture, stretch, tracker.size), False)
    tracks = tracker.tracks()
    solution = solve_clip(tracks, {})
    estimate_motion(tracks, solution, calibrate([], tracks.aspect, None), {}, Clip(0, 0, 3, 0, 3))
