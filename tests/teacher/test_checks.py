import json
from dataclasses import replace

import numpy as np
import pytest

from tests.episodes.walks import cut, moments, path, seen, wander
from wildnav_data.teacher.checks import check_rationale
from wildnav_data.teacher.rules import write_rationale

(EPISODE,) = cut(moments(path([1.3] * 9, [0] * 5 + [45] * 4), objects=lambda t: [seen("person", 6)]))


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
