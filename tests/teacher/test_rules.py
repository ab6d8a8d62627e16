import math
import re
from dataclasses import replace

import pytest

from tests.episodes.walks import cut, path, posed_frames, seen, wander
from wildnav_data.perceive.vocabulary import URBAN
from wildnav_data.teacher.rules import counted, write_rationale

STRAIGHT = path([1.3] * 9)


def rationale(objects, points=STRAIGHT, camera_deg=0, platform="walk"):
    walk = posed_frames(points, math.radians(camera_deg), objects=objects if callable(objects) else lambda t: objects)
    return write_rationale(cut(walk, platform=platform)[0])


def test_a_whole_rationale():
    def objects(t):
        return [seen("person", 11 - 2 * t), seen("bench", 6, -2), seen("traffic light", 20, 4)]

    assert rationale(objects, path([1.3] * 40, [0] * 5 + [40] * 35)).text().splitlines() == [
        "Perception: person (center, near); bench (right, mid); traffic light (left, far).",
        "Analysis: I am walking at about 1.3 m/s. I see a person. "
        "The distance to the nearest person has shrunk from about 11 m to about 3 m. "
        "The goal is about 18 m away, ahead and to the left. "
        "Within 10 m I detect a person in my path, and a bench to the right of my path. "
        "I should check the traffic light before crossing a road and leave room when passing people. "
        "The first thing in my path is a person, about 3 m ahead. "
        "At this speed I would reach that spot in about 2 seconds, so there is a risk of collision.",
        "Planning: I will bear left at a steady speed. In five seconds I will be about 6 m from here "
        "(ahead and to the left) and about 12 m from the goal. Action: left_keep.",
    ]


def test_what_happens_next_changes_only_the_plan():
    walk, other = wander(0, 120), wander(1, 120)
    changed = 0
    for episode in cut(walk)[::3]:
        fork = cut(walk[: episode.t + 1] + other[episode.t + 1 :])[episode.t - 4]
        before, after = write_rationale(episode), write_rationale(replace(fork, goal=episode.goal))
        assert (after.perception, after.analysis) == (before.perception, before.analysis)
        changed += after.planning != before.planning
    assert changed > 30


def test_not_looking_differs_from_seeing_nothing():
    blind, empty = rationale(None).analysis, rationale([]).analysis
    assert blind.traversable_space == "The space ahead was not checked for obstacles."
    assert blind.collision_risk == "The risk of a collision is unknown."
    assert empty.traversable_space == "Within 10 m I detect no obstacle on the ground."


def test_the_plan_gives_no_cause():
    stopping = path([1.3] * 5 + [0.6, 0, 0, 0])
    assert (
        rationale([seen("person", 3), seen("traffic light", 8)], stopping).planning
        == rationale(None, stopping).planning
    )


def test_my_path_is_where_i_go_and_not_where_the_camera_looks():
    in_image_centre, on_course = seen("bench", 6, 0), seen("person", 5.8, -1.55)
    analysis = rationale([in_image_centre, on_course], camera_deg=15).analysis
    assert analysis.traversable_space == "Within 10 m I detect a person in my path, and a bench to the left of my path."


@pytest.mark.parametrize(
    ("thing", "words"),
    [
        (seen("bollard", 2), "risk of collision"),
        (seen("bollard", 8), "reach that spot in about 6 seconds."),
        (seen("bus", 6, 1.2), "first thing in my path is a bus"),
        (seen("dog", 2, 1.2), "A dog is about 2 m away and could move into my path."),
        (seen("bench", 2, 1.2), "Nothing that I detect nearby"),
        (seen("traffic light", 3), "Nothing that I detect nearby"),
    ],
)
def test_collision_risk(thing, words):
    assert words in rationale([thing]).analysis.collision_risk


@pytest.mark.parametrize(
    ("speeds_mps", "words"),
    [
        ([0] * 4, "I am standing still."),
        ([1.3, 1.3, 0, 0], "I have just come to a stop."),
        ([0, 0, 1.2, 1.2], "I am walking at about 1.2 m/s, faster than a moment ago."),
        ([1.5, 1.5, 0.7, 0.7], "I am walking at about 0.7 m/s, slower than a moment ago."),
    ],
)
def test_own_motion(speeds_mps, words):
    assert rationale(None, path(speeds_mps + [1] * 5)).analysis.scene_evolution == words


@pytest.mark.parametrize("platform", ["walk", "drive", "robot"])
def test_sentences_are_well_formed_and_claim_only_what_was_seen(platform):
    for episode in cut(wander(2, 400), platform=platform):
        written = write_rationale(episode)
        for field in [*dict(written.analysis).values(), written.planning.text]:
            assert re.fullmatch(r"[A-Z][^_{}]*\.", field)
            assert not re.search(
                r"  | 0 m|\b1 seconds|\b(clear|free|because|avoid|keep (to the )?(left|right))\b", field
            )
        assert [one.category for one in written.perception] == [one.category for one in episode.objects]
        in_history = {one.category for frame in episode.history_objects for one in frame}
        assert {one.name for one in URBAN if re.search(rf"\b{one.name}\b", written.text())} <= in_history


def test_counting():
    cases = [("person", 0), ("animal", 1), ("bus", 2), ("bench", 3), ("person", 12)]
    assert [counted(*case) for case in cases] == ["no people", "an animal", "two buses", "three benches", "12 people"]
