import math
import re
from dataclasses import fields, replace
from typing import get_args

import pytest

from tests.episodes.walks import cut, episode_among, path, seen, wander
from wildnav_data.perceive.vocabulary import URBAN
from wildnav_data.teacher.rules import write_rationale
from wildnav_format.scene_tags import SceneTags

STRAIGHT = path([1.3] * 9)


def rationale(objects, points=STRAIGHT, **options):
    return write_rationale(episode_among(objects, points, **options))


def cut_off(thing):
    return replace(thing, box=(0.3, 0.2, 0.5, 1.0))


def test_a_whole_rationale():
    objects = [(seen("person", 3), -1.2), seen("bench", 6, -2), (seen("car", 7, 3), 0), seen("traffic light", 20, 4)]
    tags = SceneTags("night", "rain", "street", "sidewalk")
    assert rationale(objects, path([1.3] * 40, [0] * 5 + [40] * 35), tags=tags).text().splitlines() == [
        "Perception: person (center, near); bench (right, mid); car (left, mid); traffic light (left, far).",
        "Analysis: I am walking at about 1.3 m/s. I am in a street at night in the rain. "
        "The ground just ahead is a sidewalk. "
        "A person directly ahead is coming towards me. A car on my left is parked or waiting. "
        "The goal is about 18 m away, ahead and to the left. "
        "Within 10 m I detect a person directly ahead, a car on my left, and a bench on my right. "
        "I should check the traffic light before crossing a road and leave room when passing people. "
        "A person is about 3 m ahead. At this pace we would meet in a second or so, "
        "so there is a risk of collision unless one of us makes room.",
        "Planning: I will bear left at a steady speed. In five seconds I will be about 6 m from here "
        "and about 12 m from the goal. Action: left_keep.",
    ]


@pytest.mark.parametrize("tag", fields(SceneTags), ids=lambda tag: tag.name)
def test_each_tag_has_words_of_its_own(tag):
    values = get_args(get_args(tag.type)[0])
    said = {rationale(None, tags=SceneTags(**{tag.name: value})).analysis.scene_evolution for value in (None, *values)}
    assert len(said) == len(values) + 1


def test_only_moving_vehicles_are_traffic():
    parked, passing = (rationale([(seen("car", 6, -1.5), velocity)]).analysis for velocity in (0, 8))
    assert "A car on my right is parked" in parked.scene_evolution
    assert "traffic" not in parked.interaction_rules
    assert parked.collision_risk == "Nothing that I detect nearby is directly ahead."
    assert "A car on my right is going my way" in passing.scene_evolution
    assert "moving traffic" in passing.interaction_rules


def test_what_is_unsure_goes_unsaid():
    episode = episode_among([(seen("person", 15), -1.2), seen("traffic light", 20)])
    glimpsed = replace(episode, history_objects=([],) * 4 + (episode.objects,), scale_source="assumed")
    assert "traffic light" in write_rationale(episode).analysis.interaction_rules
    analysis = write_rationale(glimpsed).analysis
    assert analysis.scene_evolution == "I am walking."
    assert "traffic light" not in analysis.interaction_rules


def test_a_plan_never_names_both_sides():
    for camera_deg in (-20, 0, 20):
        walk = [replace(frame, yaw=frame.yaw + math.radians(camera_deg)) for frame in wander(4, 300)]
        for episode in cut(walk):
            sides = set(re.findall("left|right", write_rationale(episode).planning.text))
            assert sides == set(re.findall("left|right", episode.meta_action))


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
    assert empty.traversable_space == (
        "Within 10 m I detect no obstacle, though I miss many kinds, such as walls, trees and kerbs."
    )


def test_the_plan_gives_no_cause():
    stopping = path([1.3] * 5 + [0.6, 0, 0, 0])
    assert (
        rationale([seen("person", 3), seen("traffic light", 8)], stopping).planning
        == rationale(None, stopping).planning
    )


@pytest.mark.parametrize(("left", "side"), [(0.43, "directly ahead"), (0.55, "on my right")])
def test_a_car_across_the_way_is_ahead(left, side):
    car = replace(seen("car", 7, -1.5), box=(left, 0.47, 0.8, 0.87))
    assert rationale([car]).analysis.traversable_space == f"Within 10 m I detect a car {side}."


def test_my_path_is_where_i_go_and_not_where_the_camera_looks():
    in_image_centre, on_course = seen("bench", 6, 0), seen("person", 5.8, -1.55)
    said = rationale([in_image_centre, on_course], camera_deg=15)
    # The bench is left of the path, but to say so would contradict the perception.
    assert [each.position for each in said.perception if each.category == "bench"] == ["center"]
    assert (
        said.analysis.traversable_space == "Within 10 m I detect a person directly ahead, and a bench beside my path."
    )
    assert "looking to the right of where I am going" in rationale(None, camera_deg=-30).analysis.scene_evolution


@pytest.mark.parametrize(
    ("thing", "words"),
    [
        (seen("bollard", 2), "risk of collision"),
        (seen("bollard", 5), "I would get there in about 4 seconds."),
        (seen("bollard", 8), "About 8 m ahead is a bollard."),
        (seen("bus", 6, 0.7), "About 6 m ahead is a bus, whose motion I cannot tell."),
        (seen("dog", 2, 1.2), "A dog is close on my left"),
        ((seen("person", 2), 0), "risk of collision"),
        ((seen("person", 2), 1.2), "I am following a person about 2 m ahead, and need only keep my distance."),
        ((seen("person", 2), 0.6), "I am catching up with a person"),
        ((seen("person", 4, 4), -1.3j), "is crossing to the right, and may come close in about 3 seconds."),
        ((seen("person", 4, 4), 1.3j), "Nothing that I detect nearby"),
        (seen("bench", 2, 1.2), "Nothing that I detect nearby"),
        (seen("traffic light", 3), "Nothing that I detect nearby"),
        ((seen("person", 8), 1.2), "I am following"),
        (cut_off(seen("planter", 1, 0.4)), "Nothing that I detect nearby"),
        (cut_off(seen("planter", 1, 0.1)), "Close ahead is a planter."),
        ((cut_off(seen("person", 1, 0.4)), 0), "risk of collision"),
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
