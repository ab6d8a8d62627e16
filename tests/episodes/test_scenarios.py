"""Those that come from how things move."""

from dataclasses import replace

import pytest

from tests.episodes.walks import cut, path, posed_frames, seen
from wildnav_format.objects import ObjectTrack
from wildnav_format.scene_tags import SceneTags

STEADY, STOPS, WAITS = path([1.3] * 9), path([1.3] * 5 + [0] * 4), path([0] * 9)


def scenarios(points, category, place, velocity, error_mps=0.3):
    track = ObjectTrack(0, velocity.real, velocity.imag, error_mps)
    frames = posed_frames(points, objects=lambda t: [seen(category, place.real, place.imag)])
    return cut([replace(frame, tracks=[track]) for frame in frames])[0].scenarios


@pytest.mark.parametrize(
    ("points", "category", "place", "velocity", "expected"),
    [
        (STEADY, "person", 4, 1.2, ("following",)),
        (STEADY, "person", 4 + 3j, 1.2, ()),
        (STEADY, "person", 15, 1.2, ()),
        (STEADY, "bicycle", 4, 5, ()),
        (WAITS, "person", 3.5, 1.2, ()),
        (STEADY, "person", 9 + 1j, -1.3, ("oncoming",)),
        (STEADY, "person", 9 + 6j, -1.3, ()),
        (STEADY, "person", 5 + 3j, -1.3j, ()),
        (STOPS, "person", 5 + 3j, -1.3j, ("yielding",)),
        (STOPS, "person", 5 + 3j, 1.3j, ()),
        (STOPS, "person", 5, 0, ()),
        (STEADY, "car", 10 + 12j, -6j, ("crossing",)),
        (STEADY, "car", 10 + 3j, 0, ()),
        (WAITS, "car", 3.5 + 12j, -6j, ("crossing", "yielding")),
    ],
)
def test_scenarios_of_one_object(points, category, place, velocity, expected):
    assert scenarios(points, category, place, velocity) == expected
    assert scenarios(points, category, place, velocity, error_mps=7) == ()


def test_a_crowd_is_still_there_while_someone_hides_it():
    frames = posed_frames(path([1.3] * 13), objects=lambda t: [seen("person", 8)] * (6 if t <= 4 else 1))
    assert [episode.scenarios for episode in cut(frames)] == [("crowd",)] * 3 + [()] * 2


def test_a_crosswalk_underfoot_is_a_crossing():
    frames = [replace(frame, tags=SceneTags(surface="crosswalk")) for frame in posed_frames(STEADY)]
    assert cut(frames)[0].scenarios == ("crossing",)
