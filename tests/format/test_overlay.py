import numpy as np
import pytest

from wildnav_format.camera import Camera, Lens
from wildnav_format.overlay import project_path

SIZE = (640, 360)
SECONDS = np.arange(1, 6)


@pytest.mark.parametrize("seed", range(20))
def test_what_is_drawn_lies_on_the_path(seed):
    random = np.random.default_rng(seed)
    lens = Lens.from_fov(16 / 9, random.uniform(60, 110), random.uniform(-0.2, 0))
    camera = Camera(lens, random.uniform(0.5, 2), random.uniform(0.1, 0.3), random.uniform(-0.1, 0.1))
    slope = random.uniform(-0.3, 0.3)
    waypoints = np.outer(1.4 * SECONDS, [1, slope])
    drawn = project_path(camera, SIZE, waypoints, 0.5)
    dots = camera.ground_points(np.divide(drawn["dots"], SIZE))
    assert len(dots) >= 3
    assert dots == pytest.approx(waypoints[-len(dots) :], abs=0.03)
    (band,) = drawn["bands"]
    x, y = camera.ground_points(np.divide(band, SIZE)).T
    assert np.abs(y - slope * x) / np.hypot(1, slope) == pytest.approx(0.25, abs=0.01)


def test_a_path_to_the_left_is_drawn_on_the_left_and_below_the_horizon():
    drawn = project_path(Camera(Lens.from_fov(16 / 9, 80), 1.5), SIZE, np.outer(SECONDS, [1.3, 0.5]), 0.5)
    columns, rows = np.transpose(drawn["dots"])
    assert columns.max() < 320
    assert rows.min() > 180


@pytest.mark.parametrize("waypoints", [np.outer(SECONDS, [-1, 0]), np.full((5, 2), np.nan), [[None, None]] * 5])
def test_a_path_behind_the_camera_or_without_numbers_draws_nothing(waypoints):
    assert project_path(Camera(Lens.from_fov(16 / 9, 80), 1.5), SIZE, waypoints, 0.5) == {"bands": [], "dots": []}


def test_a_path_that_leaves_the_view_and_returns_is_not_joined_across_the_gap():
    waypoints = [[4, 1], [-2, 2], [-2, -2], [4, -1], [6, -1]]
    assert len(project_path(Camera(Lens.from_fov(16 / 9, 80), 1.5), SIZE, waypoints, 0.5)["bands"]) == 2
