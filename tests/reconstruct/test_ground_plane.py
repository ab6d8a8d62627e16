"""The renderer's streets are flat, so slopes are tested on a bare geometry."""

import numpy as np
import pytest

from wildnav_data.reconstruct.ground_plane import Landmarks, find_ground, path_slope
from wildnav_data.reconstruct.solution import Scene
from wildnav_format.camera import Camera, Lens


@pytest.mark.parametrize("slope_deg", [-30, 0, 30])
@pytest.mark.parametrize("pitch_deg", [0, 20])
def test_upright_edges_give_the_slope_whatever_the_pitch_and_the_ground_still_gives_the_scale(slope_deg, pitch_deg):
    rng, t = np.random.default_rng(0), np.arange(80) / 10
    camera = Camera(Lens.from_fov(16 / 9, 80), 1.5, np.radians(pitch_deg))
    way = np.array([np.cos(np.radians(slope_deg)), 0, np.sin(np.radians(slope_deg))])
    rotations, still = np.tile(camera.ground_from_camera, (80, 1, 1)), np.zeros(80, bool)
    scene = Scene(camera.lens, rotations, t[:, None] * way, np.empty(0), still)
    frame = rng.integers(0, 80, 1000)
    floor = (t[frame] + rng.uniform(2, 6, 1000))[:, None] * way + rng.uniform([0, -1, -1.5], [0, 1, -1.5], (1000, 3))
    ground = find_ground(
        t, rotations, scene.centres, still, Landmarks(floor, frame, np.full(1000, 0.01)), np.full(79, 1e-5)
    )

    feet = rng.uniform([4, -4, -2], [10, 4, 0], (1000, 3))
    tops = feet + np.where(rng.random((1000, 1)) < 0.5, [0, 0, 1], rng.normal(0, 0.4, (1000, 3)))
    ends = [(camera.lens.project(end @ rotations[0]) - 0.5) * camera.lens.extent for end in (feet, tops)]
    slope = path_slope(t, np.column_stack([frame // 5 * 5, *ends]), scene, ground)
    assert np.degrees(slope) == pytest.approx(slope_deg, abs=2.1)
    assert ground.height == pytest.approx(1.5 * way[0], rel=0.01)
