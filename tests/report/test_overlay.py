import numpy as np

from wildnav_data.reconstruct.camera import Camera, Lens
from wildnav_data.report.overlay import draw_episode

CAMERA = Camera(Lens.from_fov(16 / 9, 80), 1.5, pitch_rad=0.2)
BLANK = np.zeros((360, 640, 3), np.uint8)


def test_a_path_to_the_left_is_drawn_on_the_left_and_on_the_ground():
    rows, columns = np.nonzero(draw_episode(BLANK, CAMERA, np.outer(range(1, 6), [1.3, 0.5]), [], "")[:, :500, 1])
    assert columns.max() < 320
    assert rows.min() > 180


def test_a_path_behind_the_camera_draws_nothing_on_the_ground():
    assert not draw_episode(BLANK, CAMERA, np.outer(range(1, 6), [-1, 0]), [], "")[:, :500].any()
