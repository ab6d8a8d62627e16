from dataclasses import replace

import numpy as np
import pytest

from tests.episodes.walks import cut, episode_among, path, seen, wander
from wildnav_data.teacher.claims import fact_failures
from wildnav_data.teacher.conversation import JpegImage
from wildnav_data.teacher.explanation import RationaleRequest
from wildnav_data.teacher.rules import write_rationale
from wildnav_data.teacher.settings import TeacherSettings
from wildnav_format.objects import ObjectTrack
from wildnav_format.scene_tags import SceneTags

STREET = episode_among(
    [
        seen("bollard", 2.5),
        (seen("person", 4, 1), 1.3),
        (seen("car", 6, -3), 0),
        (seen("bus", 9, 4), -6),
        seen("dog", 5, 2),
    ],
    path([1.3] * 40, [0] * 5 + [40] * 35),
    tags=SceneTags("night", "rain", "street"),
)


def saying(field, text):
    part, rationale = "planning" if field == "text" else "analysis", write_rationale(STREET)
    return rationale.model_copy(update={part: getattr(rationale, part).model_copy(update={field: text})})


@pytest.mark.parametrize(
    ("field", "false", "true"),
    [
        ("scene_evolution", "It is a sunny afternoon.", "The street is wet, and it is not sunny."),
        ("scene_evolution", "I am walking indoors.", "I am walking past the shops at night."),
        ("scene_evolution", "I'm currently standing at the kerb.", "I am walking along the kerb."),
        ("scene_evolution", "A bus is parked on the left.", "A bus approaches, and a car is parked on the right."),
        ("scene_evolution", "The vehicle on my right is moving off.", "The vehicle on my left is moving."),
        ("scene_evolution", "A pedestrian is walking towards me.", "I am approaching a pedestrian."),
        ("scene_evolution", "There are no people around.", "There are no people on my right."),
        ("collision_risk", "An oncoming car is close.", "The car might start moving towards me."),
        ("collision_risk", "Cars are driving past.", "I am walking past a car."),
        ("collision_risk", "The bus has stopped.", "A dog is standing still, and a cyclist approaches."),
        ("traversable_space", "The way ahead is clear.", "The way ahead is not clear."),
        ("goal_location", "The goal is ahead on the right.", "The goal lies right behind the shop on the left."),
        ("text", "I will veer slightly to the right.", "I will bear left, keeping the car to my right."),
        ("text", "I'll stop at the kerb.", "I will go on, and stop if the dog comes near."),
    ],
)
def test_a_contradiction_fails_and_its_true_neighbour_passes(field, false, true):
    assert next(fact_failures(saying(field, false), STREET)).startswith("facts: ")
    assert not list(fact_failures(saying(field, true), STREET))


@pytest.mark.parametrize(("platform", "speed_mps"), [("walk", 1.4), ("drive", 11)])
def test_the_rules_contradict_no_fact(platform, speed_mps):
    rng = np.random.default_rng(0)

    def tracked(frame):
        velocities = rng.normal(0, 1.5, (len(frame.objects), 2)) * rng.integers(0, 2, (len(frame.objects), 1))
        tags = SceneTags(rng.choice(["day", "night"]), rng.choice(["clear", "rain"]), rng.choice(["alley", "indoors"]))
        return replace(frame, tracks=[ObjectTrack(0, x, y, 0.2) for x, y in velocities], tags=tags)

    for episode in cut(list(map(tracked, wander(0, 600, speed_mps))), platform=platform):
        assert not list(fact_failures(write_rationale(episode), episode))


def request(episode):
    return RationaleRequest(episode, [JpegImage(b"")] * 10, [[]] * 5)


def prompt_text(episode):
    parts = request(episode).conversation(TeacherSettings(), None).question.parts
    return "".join(part for part in parts if isinstance(part, str))


def test_the_teacher_is_told_the_facts_before_the_evidence_and_held_to_them():
    observed = prompt_text(STREET).partition("EVIDENCE FOR")[0]
    assert "at night in the rain" in observed
    assert "A car on my right is parked or waiting." in observed
    answer = saying("scene_evolution", "A bus is parked ahead.").model_dump(exclude={"perception"})
    assert request(STREET).check(answer) == ["facts: it says 'parked' of 'bus', which is moving"]


def test_the_question_about_footage_without_tracks_or_tags_stays_the_same():
    """Or a released dataset would pay for its rationales again."""
    assert "(5.0, 2.0)\n\nEVIDENCE FOR" in prompt_text(replace(episode_among([seen("dog", 5, 2)]), tracks=None))
