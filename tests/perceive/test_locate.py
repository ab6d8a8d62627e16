import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.perceive.boxes import LEVEL, locate, seen
from wildnav_data.perceive.locate import FARTHEST_M, NEAREST_M
from wildnav_data.perceive.vocabulary import URBAN
from wildnav_format.camera import Camera, Lens
from wildnav_format.objects import Detection


def distance_m(detection, camera=LEVEL):
    return locate([detection], camera, URBAN)[0].distance_m


@pytest.mark.parametrize(
    "camera",
    [
        LEVEL,
        Camera(Lens.from_fov(16 / 9, 100, -0.15), 1.1, 0.2, 0.05),
        Camera(Lens.from_fov(9 / 16, 45), 1.8, 0.1),
        Camera(Lens.from_fov(3.3, 81), 1.65),
    ],
)
@pytest.mark.parametrize(("x_m", "y_m"), [(8, 0), (9, 2), (14, -3), (40, 5)])
def test_whole_people_are_placed_where_they_stand(camera, x_m, y_m):
    (placed,) = locate([seen(camera, x_m, y_m)], camera, URBAN)
    assert math.dist((placed.x_m, placed.y_m), (x_m, y_m)) < 0.05 * x_m


@pytest.mark.parametrize("true_m", [1.0, 1.5, 2.5, 3.3])
@pytest.mark.parametrize("camera_height_m", [1.3, 1.5, 1.7])
def test_people_whose_feet_are_below_the_image(true_m, camera_height_m):
    camera = Camera(LEVEL.lens, camera_height_m)
    assert distance_m(seen(camera, true_m, 0.1), camera) == pytest.approx(true_m, rel=0.35)


def test_legs_alone_are_placed_by_their_feet():
    looking_down = Camera(LEVEL.lens, 1.5, 0.7)
    assert distance_m(seen(looking_down, 2, 0), looking_down) == pytest.approx(2, rel=0.05)


def test_a_child_is_not_taken_for_a_distant_adult():
    assert distance_m(seen(LEVEL, 5, 0, height_m=1.0, width_m=0.3)) == pytest.approx(5, rel=0.05)


@pytest.mark.parametrize("pitch_error_rad", [-0.02, 0.02, -0.06])
def test_near_the_horizon_height_outweighs_the_feet(pitch_error_rad):
    assert distance_m(seen(LEVEL, 40, 0), Camera(LEVEL.lens, 1.5, pitch_error_rad)) == pytest.approx(40, rel=0.1)


def test_someone_behind_a_car_is_not_pushed_into_the_distance():
    car = seen(LEVEL, 7, 0, height_m=1.2, width_m=4, category="car")
    upper_half = seen(LEVEL, 10, 0, base_m=0.9, height_m=0.8)
    first, second = locate([upper_half, car], LEVEL, URBAN)
    assert (first.category, second.category) == ("car", "person")
    assert second.distance_m == pytest.approx(10, rel=0.3)


@pytest.mark.parametrize("base_m", [0.5, 3.0])
def test_what_hangs_above_the_ground_is_placed_by_its_size(base_m):
    light = seen(LEVEL, 15, 2, height_m=0.85, width_m=0.3, base_m=base_m, category="traffic light")
    assert distance_m(light) == pytest.approx(15.1, rel=0.03)


def test_coarse_labels_nearest_first():
    placed = locate([seen(LEVEL, 30, -12), seen(LEVEL, 4.5, 0.3), seen(LEVEL, 9, 4)], LEVEL, URBAN)
    assert [(one.position, one.depth) for one in placed] == [("center", "near"), ("left", "mid"), ("right", "far")]


spans = st.tuples(st.floats(0, 1), st.floats(0, 1)).map(sorted)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    st.sampled_from([category.name for category in URBAN]),
    spans,
    spans,
    st.builds(
        Camera,
        st.builds(Lens.from_fov, st.floats(0.4, 3.5), st.floats(30, 130), st.floats(-0.3, 0.1)),
        st.floats(0.2, 3),
        st.floats(-math.pi / 2, math.pi / 2),
        st.floats(-0.5, 0.5),
    ),
)
def test_any_box_in_any_camera_gets_a_sane_place(category, columns, rows, camera):
    (placed,) = locate([Detection(category, 0.9, (columns[0], rows[0], columns[1], rows[1]))], camera, URBAN)
    assert NEAREST_M <= placed.distance_m <= FARTHEST_M
    assert math.hypot(placed.x_m, placed.y_m) == pytest.approx(placed.distance_m)


def test_a_flat_thing_is_as_far_as_its_near_edge_and_hides_nobody():
    edges = [[x_m, y_m, -LEVEL.height_m] for x_m in (6, 12) for y_m in (-2, 2)]
    corners = LEVEL.lens.project(np.array(edges) @ LEVEL.ground_from_camera)
    crosswalk = Detection("crosswalk", 0.9, (*corners.min(axis=0).tolist(), *corners.max(axis=0).tolist()))
    child = seen(LEVEL, 9, 0, height_m=1.1, width_m=0.35)
    near, far = locate([child, crosswalk], LEVEL, URBAN)
    assert (near.category, near.distance_m) == ("crosswalk", pytest.approx(6, rel=0.01))
    assert far.distance_m == distance_m(child)


def test_a_tall_plant_without_its_feet_is_not_taken_for_a_small_one_close_by():
    assert distance_m(seen(LEVEL, 3.3, 0.5, 2.4, 0.8, category="planter")) == pytest.approx(3.3, rel=0.45)
