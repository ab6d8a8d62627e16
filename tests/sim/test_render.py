import math
from dataclasses import replace

import cv2
import numpy as np
import pytest

from wildnav_data.perceive.vocabulary import URBAN
from wildnav_format.camera import Camera, Lens
from wildnav_sim.render.raster import View
from wildnav_sim.shapes import CATEGORIES, MODEL_INDEX, new_props
from wildnav_sim.spec import WalkSpec
from wildnav_sim.town import WALL, Street, indices_around
from wildnav_sim.walk import Walk

LEVEL = Camera(Lens.from_fov(16 / 9, 70), 1.5)


def bare_ground(near=0j):
    scenery = Street(0, 5, 0).scenery(indices_around(near, 2))
    return replace(scenery, walls=scenery.walls[:0], props=scenery.props[:0])


def placed(*things, walls=()):
    props = new_props(np.random.default_rng(0), len(things))
    for prop, (name, x, y) in zip(props, things, strict=True):
        prop["model"], prop["x"], prop["y"] = MODEL_INDEX[name], x, y
    walls = np.array([(start, end, 0, top_m, (90, 60, 50), 0.3) for start, end, top_m in walls], WALL)
    return replace(bare_ground(), props=props, walls=walls)


def grey(rgb):
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)


def random_camera(rng, aspect, pitch_rad):
    lens = Lens.from_fov(aspect, rng.uniform(55, 110), rng.uniform(-0.3, 0.1))
    return Camera(lens, rng.uniform(1, 2), pitch_rad, rng.uniform(-0.3, 0.3))


def flow_error_px(first, second, size, predict):
    """Where optical flow finds the first image's corners in the second, less where `predict` puts them."""
    corners = cv2.goodFeaturesToTrack(grey(first), 400, 0.01, 6)[:, 0]
    expected = predict((corners + 0.5) / size) * size - 0.5
    usable = ((expected > 12) & (expected < np.subtract(size, 12))).all(axis=1)
    assert usable.sum() > 40
    found = cv2.calcOpticalFlowPyrLK(grey(first), grey(second), corners[usable], None, winSize=(11, 11))[0]
    return found - expected[usable]


def as_complex(points):
    return points[..., 0] + 1j * points[..., 1]


def as_points(numbers):
    return np.stack([numbers.real, numbers.imag], axis=-1)


@pytest.mark.parametrize("seed", range(6))
def test_ground_flows_as_the_camera_model_says_even_far_from_the_start(seed):
    rng = np.random.default_rng(seed)
    size = [(640, 360), (270, 481)][seed % 2]
    camera = random_camera(rng, size[0] / size[1], rng.uniform(0.9, 1.5))
    here = Street(0, 5, 0).junction((400 * (seed // 3), 0)) + 12 + 8j
    yaw, step, turn = rng.uniform(-3, 3), 0.04 + 0.01j, 0.01
    there, ground = here + step * np.exp(1j * yaw), bare_ground(here)
    first = View(ground, here.real, here.imag, yaw, camera, *size).picture()
    second = View(ground, there.real, there.imag, yaw + turn, camera, *size).picture()

    def predict(positions):
        return camera.project(as_points((as_complex(camera.ground_points(positions)) - step) * np.exp(-1j * turn)))

    errors = flow_error_px(first, second, size, predict)
    assert np.median(np.hypot(*errors.T)) < 0.1
    assert np.abs(np.median(errors, axis=0)).max() < 0.03


@pytest.mark.parametrize("seed", range(8))
def test_a_wall_ends_where_the_camera_model_puts_its_edge(seed):
    rng = np.random.default_rng(seed)
    camera = random_camera(rng, 16 / 9, rng.uniform(-0.1, 0.1))
    scenery = placed(walls=[(9 + 20j, 9 - 20j, 2.5)])
    # The top of a facade is plain, so a black one dims each pixel of sky by the share that it covers.
    scenery.walls["bottom_m"], scenery.walls["colour"] = 0.01, 0
    with_wall, without = (View(s, 0, 0, 0, camera, 640, 360).picture()[..., 2] for s in (scenery, placed()))
    top = np.stack([np.full(4000, 9.0), np.linspace(3, -3, 4000), np.full(4000, 2.5 - camera.height_m)], axis=1)
    x, y = (camera.lens.project(top @ camera.ground_from_camera) * (640, 360)).T
    errors = []
    for column in range(math.ceil(x[0]), int(x[-1])):
        expected = np.interp(column + 0.5, x, y)
        rows = slice(int(expected) - 3, int(expected) + 3)
        errors.append(rows.start + (with_wall[rows, column] / without[rows, column]).sum() - expected)
    assert np.abs(errors).max() < 0.1


def test_a_walks_images_agree_with_its_truth_and_camera():
    walk = Walk.generate(WalkSpec(3, 3, pitch_deg=75, gait=2, shake_deg=0.3, people_per_100m=0, obstacles_per_100m=0))
    for times in ([0.5, 0.53], [1.1, 1.13], [2.25, 2.28]):
        truth, (before, after) = walk.truth(times), map(walk.camera, times)
        place, facing = truth.x + 1j * truth.y, np.exp(1j * truth.yaw)

        def predict(positions, place=place, facing=facing, before=before, after=after):
            world = place[0] + facing[0] * as_complex(before.ground_points(positions))
            return after.project(as_points((world - place[1]) / facing[1]))

        assert np.median(np.hypot(*flow_error_px(*map(walk.render, times), (640, 360), predict).T)) < 0.1


def test_images_do_not_shimmer():
    scenery = Walk.generate(WalkSpec(1, 1)).town.around(12, 4, 0)

    def shimmer(scale):
        """How unevenly pixels change in a slow pan and tilt. Picking from a finer image undoes the filtering."""
        images = [
            View(scenery, 12, 4, angle, replace(LEVEL, pitch_rad=angle), 320 * scale, 180 * scale).picture()
            for angle in np.arange(4) * 0.0008
        ]
        return np.std(np.diff(np.array(images, float)[:, scale // 2 :: scale, scale // 2 :: scale], 2, axis=0))

    assert shimmer(1) < 0.3 * shimmer(5)


def test_nothing_pops_in_when_the_camera_enters_another_block():
    town = Walk.generate(WalkSpec(2, 1, turns=False)).town
    for yaw in (0, math.pi):
        before, after = (
            View(town.around(x, 1.5, 0), 52, 1.5, yaw, LEVEL, 640, 360).picture().astype(int) for x in (51.9, 52.1)
        )
        assert np.abs(before - after).max() <= 3


@pytest.mark.parametrize("distance_m", [4, 8, 16])
def test_a_persons_box_gives_their_distance_and_height(distance_m):
    (person,) = View(placed(("person", distance_m, 0.5)), 0, 0, 0, LEVEL, 640, 360).boxes()
    left, top, right, bottom = person.box
    foot = LEVEL.ground_points(np.array([(left + right) / 2, bottom]))
    up = LEVEL.directions(np.array([0.5, top]))
    assert person.category == "person"
    assert foot == pytest.approx([distance_m, 0.5], rel=0.02, abs=0.05)
    assert LEVEL.height_m + distance_m * up[2] / up[0] == pytest.approx(1.70, abs=0.02)


def test_boxes_are_clipped_and_leave_out_the_hidden():
    things = ("person", 2, 0), ("bin", 6, 0), ("hydrant", 10, 4), ("bollard", 5, 2), ("bench", -5, 0)
    wall = 7 + 6j, 7 + 1j, 3
    boxes = {d.category: d.box for d in View(placed(*things, walls=[wall]), 0, 0, 0, LEVEL, 640, 360).boxes()}
    assert set(boxes) == {"person", "bollard"}
    assert boxes["person"][3] == 1
    assert {d.category for d in View(placed(*things[1:]), 0, 0, 0, LEVEL, 640, 360).boxes()} == {
        "bin",
        "fire hydrant",
        "bollard",
    }


def test_someone_close_to_a_long_wall_stands_in_front_of_it():
    wall = -5 + 1j, 40 + 1j, 3
    assert len(View(placed(("person", 25, 0.45), walls=[wall]), 0, 0, 0, LEVEL, 640, 360).boxes()) == 1
    assert not View(placed(("person", 6, 1.6), walls=[wall]), 0, 0, 0, LEVEL, 640, 360).boxes()


def test_categories_are_the_detectors():
    assert set(CATEGORIES) - {None} <= {category.name for category in URBAN}


def test_a_lens_must_fit_the_image():
    with pytest.raises(ValueError, match="does not fit"):
        View(placed(), 0, 0, 0, LEVEL, 100, 100)
