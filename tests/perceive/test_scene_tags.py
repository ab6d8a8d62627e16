"""From the scene model's probabilities to tags."""

import numpy as np

from wildnav_data.perceive.scene import Scene
from wildnav_data.perceive.scene_tags import steady_tags
from wildnav_format.scene_tags import TAG_VALUES, SceneTags


def scene(**probabilities):
    tags = {tag: {value: probabilities.get(value, 0.0) for value in values} for tag, values in TAG_VALUES.items()}
    return Scene(np.zeros(1), {}, np.zeros((1, 1)), tags)


def surfaces(*scenes):
    return [tags.surface for tags in steady_tags(dict(zip(range(0, 99, 2), scenes, strict=False))).values()]


ROAD, SIDEWALK = scene(road=0.99), scene(sidewalk=0.99)


def test_each_tag_is_null_by_itself_when_unsure():
    unsure = scene(night=0.95, rain=0.45, clear=0.4, alley=0.9, road=0.1)
    assert steady_tags({0: unsure}) == {0: SceneTags(time_of_day="night", place="alley")}


def test_only_indoors_has_a_floor():
    found = [surfaces(scene(floor=0.99, **place)) for place in ({"indoors": 0.99}, {"street": 0.99}, {})]
    assert found == [["floor"], [None], [None]]


def test_one_odd_image_names_nothing():
    assert "road" not in surfaces(SIDEWALK, SIDEWALK, ROAD, SIDEWALK, SIDEWALK)


def test_a_value_neither_outlasts_its_scene_nor_comes_early():
    assert surfaces(*[SIDEWALK] * 3, *[ROAD] * 3) == ["sidewalk"] * 3 + [None, None, "road"]
    assert surfaces(SIDEWALK, SIDEWALK, scene(sidewalk=0.4, road=0.3))[-1] is None


def test_a_moment_of_doubt_is_bridged():
    assert surfaces(ROAD, ROAD, scene(road=0.6), ROAD) == ["road"] * 4


def test_images_from_before_a_gap_do_not_count():
    assert steady_tags({0: SIDEWALK, 2: SIDEWALK, 60: ROAD})[60].surface == "road"
