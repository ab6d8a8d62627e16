"""From boxes alone, of things that move as the test says. The camera goes along x."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from tests.perceive.boxes import LEVEL, seen
from wildnav_data.episodes.object_motion import is_moving, object_motion, velocity
from wildnav_data.object_tracking.tracker import Second, track_objects
from wildnav_data.perceive.settings import PerceiveSettings
from wildnav_data.reconstruct.trajectory import Segment
from wildnav_format.objects import Detection

SIZES_M = {"person": (1.7, 0.55), "car": (1.55, 2.2)}
WALK_MPS = 1.3


def boxes(things, seconds, speed_mps=WALK_MPS):
    """For each second. A thing is its category, and its first place and its velocity as x + iy."""
    rng = np.random.default_rng(0)

    def box(category, place):
        found = seen(LEVEL, place.real, place.imag, *SIZES_M[category], category=category)
        return Detection(category, 0.99, tuple(np.clip(found.box + rng.normal(0, 0.002, 4), 0, 1)))

    places = [[(name, complex(start + (own - speed_mps) * t)) for name, start, own in things] for t in range(seconds)]
    return [[box(name, at) for name, at in now if abs(at.imag) < 0.6 * at.real and abs(at) < 35] for now in places]


def tracked(by_second, speed_mps=WALK_MPS, pitch_rad=0.0):
    t = np.arange(len(by_second), dtype=float)
    zero = np.zeros_like(t)
    segment = Segment(t, speed_mps * t, zero, zero, zero + pitch_rad, zero, zero + 1, LEVEL.lens, 1.5, "given")
    seconds = itertools.starmap(Second, enumerate(by_second))
    return list(track_objects(segment, seconds, PerceiveSettings(), itertools.count()).values())


@pytest.mark.parametrize(
    ("category", "start", "true_mps", "motion"),
    [
        ("person", 5 + 0.5j, 1.3, "same_way"),
        ("person", 16 - 1j, -1.3, "oncoming"),
        ("person", 11 - 3j, 1.2j, "crossing_left"),
        ("person", 11 + 1j, 0, "standing"),
        ("car", 14 - 3j, 0, "standing"),
        ("car", 7 + 2j, 5, "same_way"),
    ],
)
def test_one_id_and_a_velocity_over_the_ground_within_its_error(category, start, true_mps, motion):
    pairs = [pair for (pair,) in tracked(boxes([(category, start, true_mps)], 5))]
    assert {track.track_id for _, track in pairs} == {0}
    assert velocity(pairs[0][1]) is None
    assert {object_motion(*pair, WALK_MPS) for pair in pairs} == {"unknown", motion}
    assert abs(velocity(last := pairs[-1][1]) - true_mps) <= last.velocity_error_mps


def test_a_row_of_parked_cars_is_not_one_car_that_keeps_ahead():
    cars = [("car", x_m + 4j, 0) for x_m in range(8, 130, 8)]
    motions = [object_motion(*pair, 8) for now in tracked(boxes(cars, 12, 8), 8) for pair in now]
    assert len(motions) > 30 and not any(map(is_moving, motions))


def test_a_car_that_pulls_away_no_longer_stands():
    waits, leaves = boxes([("car", 10, 0)], 5, 0), boxes([("car", 12, 3)], 4, 0)
    motions = [object_motion(*pair, 0) for (pair,) in tracked(waits + leaves, 0)]
    assert (motions[4], motions[-1]) == ("standing", "same_way") and "standing" not in motions[6:]


def test_two_who_pass_each_other_keep_their_ids():
    seconds = tracked(boxes([("person", 6 + 2j, 1.3 - 0.8j), ("person", 9 - 2j, 1.3 + 0.8j)], 6))
    assert [[track.track_id for _, track in now] for now in seconds] == [[0, 1]] * 6


def test_an_id_outlasts_a_missed_second_but_not_a_long_absence():
    found = boxes([("person", 5, 1.3)], 12)
    seconds = tracked([[] if t in (3, 6, 7, 8, 9, 10) else now for t, now in enumerate(found)])
    assert [track.track_id for now in seconds for _, track in now] == [0, 0, 0, 0, 0, 1]


def test_the_future_changes_no_velocity():
    before = boxes([("person", 5, 1.3)], 5)
    assert tracked(before + boxes([("person", 5, -1j)], 3))[:5] == tracked(before)


def test_doubtful_boxes_continue_a_track_for_a_while_and_start_none():
    found = boxes([("person", 5, 1.3)], 8)
    scored = [[replace(one, score=0.99 if t in (1, 2, 3) else 0.6)] for t, (one,) in enumerate(found)]
    assert list(map(len, tracked(scored))) == [0, 1, 1, 1, 1, 1, 0, 0]


@pytest.mark.parametrize(
    ("phantom", "real", "pitch_rad"),
    [
        (Detection("car", 0.99, (0, 0.8, 1, 1)), Detection("car", 0.99, (0, 0.5, 1, 1)), 0),
        (Detection("person", 0.99, (0.4, 0.8, 0.6, 1)), Detection("person", 0.99, (0.4, 0.05, 0.6, 1)), 0.9),
        (seen(LEVEL, 8, 2, 0.9, 0.6, 3, "planter"), seen(LEVEL, 8, 2, 0.9, 0.6, 0, "planter"), 0),
    ],
    ids=["bonnet", "own legs", "on a balcony"],
)
def test_what_is_not_on_the_ground_is_left_out(phantom, real, pitch_rad):
    assert tracked([[phantom]] * 2, 0, pitch_rad) == [[], []]
    assert all(tracked([[real]] * 2, 0, pitch_rad))


def test_a_vehicle_of_one_second_must_be_sure_or_at_the_side():
    ahead, aside = (replace(seen(LEVEL, 10, y_m, 1.5, 2, category="car"), score=0.92) for y_m in (0, 7))
    assert tracked([[], [ahead, replace(aside, score=0.85)], []], 0) == [[], [], []]
    for found in [[], [aside], []], [[], [replace(ahead, score=0.99)], []], [[], [ahead], [ahead]]:
        assert tracked(found, 0)[1]


def test_a_doubtful_box_continues_a_near_vehicle_but_not_a_far_one():
    for distance_m, is_labelled in (8, True), (20, False):
        car = replace(seen(LEVEL, distance_m, 2, 1.5, 2, category="car"), score=0.99)
        assert bool(tracked([[car], [car], [replace(car, score=0.8)]], 0)[2]) == is_labelled


def test_a_fixture_of_one_second_is_left_out_and_a_near_person_is_not():
    light = Detection("traffic light", 0.95, (0.6, 0.2, 0.62, 0.3))
    person = replace(seen(LEVEL, 6, 1), score=0.95)
    assert [one.category for one, _ in tracked([[], [light, person], []], 0)[1]] == ["person"]
    assert all(tracked([[light]] * 2, 0))
    far = replace(seen(LEVEL, 20, 1), score=0.95)
    assert not any(tracked([[], [far], []], 0)) and all(tracked([[far]] * 2, 0))
