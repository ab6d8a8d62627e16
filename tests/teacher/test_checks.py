import json
from dataclasses import replace

import numpy as np
import pytest

from tests.episodes.walks import cut, path, posed_frames, seen, wander
from wildnav_data.perceive.vocabulary import URBAN, Category, Vocabulary
from wildnav_data.teacher.checks import check_rationale, hindsight_failures
from wildnav_data.teacher.rules import write_rationale

(EPISODE,) = cut(posed_frames(path([1.3] * 9, [0] * 5 + [45] * 4), objects=lambda t: [seen("person", 6)]))


def edited(part, **changes):
    reply = json.loads(write_rationale(EPISODE).model_dump_json())
    (reply[part][0] if part == "perception" else reply[part]).update(changes)
    return reply


def failed(rationale, episode=EPISODE):
    return [failure.split(":")[0] for failure in check_rationale(rationale, episode)]


@pytest.mark.parametrize(("platform", "speed_mps"), [("walk", 1.4), ("robot", 1.0), ("drive", 11)])
def test_rule_written_rationales_pass(platform, speed_mps):
    episodes = cut(wander(0, 600, speed_mps), platform=platform)
    rationales = [write_rationale(episode) for episode in episodes]
    assert not any(map(check_rationale, rationales, episodes))
    assert len({rationale.planning.end_side for rationale in rationales}) == 4
    assert len({rationale.planning.end_distance for rationale in rationales}) == 4


@pytest.mark.parametrize(
    ("part", "changes"),
    [
        ("analysis", {"collision_risk": " \n"}),
        ("analysis", {"goal_location": None}),
        ("analysis", {"weather": "Rain."}),
        ("planning", {"meta_action": "jump"}),
        ("planning", {"end_side": "up"}),
        ("perception", {"depth": "very far"}),
        ("perception", {"distance_m": float("nan")}),
    ],
)
def test_the_schema_check_names_the_field(part, changes):
    (failure,) = check_rationale(edited(part, **changes), EPISODE)
    assert failure.startswith(f"schema: {part}.")
    assert next(iter(changes)) in failure


def test_the_schema_check_fails_on_missing_parts():
    assert failed({}) == ["schema"] * 3
    assert failed(None) == ["schema"]
    rationale = write_rationale(EPISODE)
    blank = rationale.analysis.model_copy(update={"scene_evolution": ""})
    assert failed(rationale.model_copy(update={"analysis": blank})) == ["schema"]


def test_the_meta_action_check_fails():
    assert failed(edited("planning")) == []
    assert failed(edited("planning", meta_action="right_keep")) == ["meta-action"]


@pytest.mark.parametrize(
    "changes",
    [{"end_side": side} for side in ("ahead", "right", "behind")]
    + [{"end_distance": distance} for distance in ("none", "short", "long")],
)
def test_the_trajectory_check_fails_on_a_wrong_plan(changes):
    assert failed(edited("planning", **changes)) == ["trajectory"]


@pytest.mark.parametrize("factors", [(1, -1), (2, 2), (0, 0), (np.nan, np.nan)])
def test_the_trajectory_check_reads_the_future_and_not_the_label(factors):
    assert failed(write_rationale(EPISODE), replace(EPISODE, future=EPISODE.future * factors)) == ["trajectory"]


@pytest.mark.parametrize("side", ["ahead", "left"])
@pytest.mark.parametrize("distance", ["short", "medium"])
def test_an_end_on_a_border_may_take_either_name(side, distance):
    on_both_borders = replace(EPISODE, future=np.array([[3.75, 1.4]] * 5))
    assert failed(edited("planning", end_side=side, end_distance=distance), on_both_borders) == []


VOCABULARY = Vocabulary((*URBAN, Category(name="food-cart", moves=True, typical_height_m=2)))
PLAIN = write_rationale(cut(posed_frames(path([1.3] * 9), objects=lambda _: []))[0])


def failures(rationale, before, later):
    history = [[seen(name, 5) for name in before], [], None, [], []]
    return list(hindsight_failures(rationale, history, [[], [seen(name, 5) for name in later], None], VOCABULARY))


@pytest.mark.parametrize(
    ("text", "before", "later", "fails"),
    [
        ("A dog may run out.", [], ["dog"], True),
        ("A dog may run out.", ["dog"], ["dog"], False),
        ("A dog may run out.", [], ["car"], False),
        ("Two BUSES are coming.", [], ["bus"], True),
        ("I let the lorries pass.", [], ["truck"], True),
        ("Children are playing.", [], ["person"], True),
        ("I stop at the traffic-light.", [], ["traffic light"], True),
        ("I am careful and there are many ways.", [], ["car", "person"], False),
        ("I use the pedestrian crossing by the bus stop.", [], ["person", "bus"], False),
        ("I see a pedestrian crossing the road.", [], ["person"], True),
        ("A vehicle is parked.", ["truck"], ["car"], False),
        ("A vehicle is parked.", [], ["bus"], True),
        ("A cyclist is coming.", ["person"], ["person", "bicycle"], True),
        ("I pass the Food Carts.", [], ["food-cart"], True),
        ("The future frames show a turn.", [], [], True),
        ("I will turn in the near future.", [], [], False),
    ],
)
def test_citing_what_is_seen_only_later_fails_in_any_field(text, before, later, fails):
    for part, field in [("planning", "text"), *(("analysis", name) for name, _ in PLAIN.analysis)]:
        changed = PLAIN.model_copy(update={part: getattr(PLAIN, part).model_copy(update={field: text})})
        assert bool(failures(changed, before, later)) == fails, field


def test_a_writer_that_cannot_see_the_future_passes():
    walk = wander(3, 200)
    for episode in cut(walk):
        future = [frame.objects for frame in walk[episode.t + 1 : episode.t + 6]]
        assert not list(hindsight_failures(write_rationale(episode), episode.history_objects, future, URBAN))
