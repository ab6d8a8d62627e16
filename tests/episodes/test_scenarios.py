import math

import numpy as np
import pytest

from tests.episodes.walks import cut, moments, path, seen

STRAIGHT = path([1.3] * 30)


def tags(points, objects=None, camera_deg=0):
    return cut(moments(points, math.radians(camera_deg), objects=lambda t: objects))[0].scenarios


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        (None, ()),
        ([], ()),
        ([seen("person", 8)] * 5 + [seen("car", 2)], ()),
        ([seen("person", 8)] * 6, ("crowd",)),
        ([seen("person", 2, 1)], ("close_person",)),
        ([seen("person", 2.5, 2.5)], ()),
        ([seen("traffic light", 15)], ("crossing",)),
        ([seen("stop sign", 15)], ("crossing",)),
        ([seen("crosswalk", 15)], ("crossing",)),
        ([seen("traffic sign", 15)], ()),
        ([seen("traffic light", 80)], ()),
        ([seen("fire hydrant", 5)], ()),
        ([seen("person", 2)] * 6 + [seen("traffic light", 9)], ("crowd", "close_person", "crossing")),
    ],
)
def test_tags_from_objects(objects, expected):
    assert tags(STRAIGHT, objects) == expected


@pytest.mark.parametrize("side", [1, -1])
def test_tags_from_the_path(side):
    assert tags(path([1.3] * 30, [0] * 5 + [45 * side] * 25)) == ("turn",)
    assert tags(path([1.3] * 30, [0] * 9 + [90 * side] * 21)) == ("detour",)
    assert tags(STRAIGHT, camera_deg=25 * side) == ()


def test_jitter_on_the_spot_is_neither_turn_nor_detour():
    jitter = np.random.default_rng(0).normal(0, 0.1, (100, 2)) @ [1, 1j]
    assert {episode.scenarios for episode in cut(moments(jitter))} == {()}
