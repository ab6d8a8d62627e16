import json
import re

import numpy as np
import pyarrow.parquet as pq
import pytest

from tests.longtail.mined import contents, listed, rewrite, rows, summary
from tests.teacher.server import Teacher, completion
from wildnav_data.longtail.tail import SETS

STRAIGHT = [[1.3 * second, 0] for second in range(1, 6)]


def answering(*causes):
    return lambda _: completion({"explanation": "It walks on <b>regardless</b>.", "causes": causes})


def offered(request):
    return request.body["response_format"]["json_schema"]["schema"]["properties"]["causes"]["items"]["enum"]


def hard_rows(tail):
    return [row for row in rows(tail) if row["is_hard"]]


@pytest.fixture
def teacher():
    with Teacher() as server:
        server.answer = answering("rule", "unknown")
        yield server


@pytest.fixture
def taught(teacher, tmp_path):
    return "--teacher", teacher.url, "--cache", tmp_path / "cache"


def judged(own, tmp_path, label, **prediction):
    """The row of the first episode, a straight walk, when it alone is hard."""
    table = own.table()
    first = table["episode_id"][0].as_py()
    rewrite(next(own.data.glob(f"episodes/mine/{first[:16]}*")), lambda row: row["t"] == 4 and row.update(label))
    columns = {name: [value, *table[name].to_pylist()[1:]] for name, value in (prediction | {"ade": 9.0}).items()}
    own.saved(tmp_path / "p", **columns).mine(tmp_path / "tail")
    return next(row for row in rows(tmp_path / "tail") if row["episode_id"] == first)


def thing(category):
    place = {"x_m": 3.9, "y_m": 0.9, "distance_m": 4, "position": "left", "depth": "near"}
    return {"objects": [{"category": category, **place}]}


@pytest.mark.parametrize(
    ("label", "waypoints", "stated", "causes"),
    [
        ({}, STRAIGHT, "straight_keep", ["unknown"]),
        ({}, STRAIGHT, None, ["unknown"]),
        ({}, STRAIGHT, "stop", ["action"]),
        ({}, [[0.6, 0]] * 5, None, ["planning"]),
        (thing("traffic light"), [[x, 0.2 * x] for x, _ in STRAIGHT], None, ["trajectory_shape"]),
        (thing("pole"), [[x, 0.2 * x] for x, _ in STRAIGHT], None, ["collision_risk", "trajectory_shape"]),
    ],
)
def test_geometric_causes(own, tmp_path, label, waypoints, stated, causes):
    row = judged(own, tmp_path, {"objects": []} | label, waypoints=waypoints, meta_action=stated)
    assert (row["causes"], row["cause_source"], row["suspect"]) == (causes, "geometry", None)


@pytest.mark.parametrize(
    ("label", "reason"),
    [
        ({"future": [[1.3, 0], [2.6, 0], [9, 0], [10.3, 0], [11.6, 0]]}, "too_fast"),
        ({"future": [[1.3, 0], [2.6, 0], [5.2, 0], [6.5, 0], [7.8, 0]]}, "speed_jump"),
        ({"future": [[1.3, 0], [2.6, 0], [1.3, 0], [2.6, 0], [3.9, 0]]}, "zigzag"),
        ({"pose_confidence": 0.1}, "low_confidence"),
    ],
)
def test_a_suspect_label_is_hard_but_neither_blamed_nor_trained_on(own, tmp_path, label, reason):
    row = judged(own, tmp_path, label, meta_action="stop")
    assert (row["suspect"], row["is_hard"], row["causes"]) == (reason, True, ["bad_label"])
    assert all(row["episode_id"] not in listed(tmp_path / "tail", name) for name in SETS)


@pytest.mark.parametrize("future", [[[0, 0]] * 5, [[1.3, 0], [0, 0], [-1.3, 0], [-2.6, 0], [-3.9, 0]]])
def test_stopping_dead_and_turning_back_are_not_suspect(own, tmp_path, future):
    assert judged(own, tmp_path, {"future": future})["suspect"] is None


def test_errors_rarity_and_rank_never_reach_the_teacher(small, teacher, taught, tmp_path):
    """Another selection of episodes, with other errors in the opposite order, brings the very same requests."""
    small = small.saved(tmp_path / "alike", fde=small.table()["ade"].to_numpy())
    small.mine(tmp_path / "a", *taught, "--teacher-requests", 1)
    first, teacher.requests = teacher.requests, []
    table, hard = small.table(), {row["episode_id"] for row in hard_rows(tmp_path / "a")}
    is_hard = np.array([key in hard for key in table["episode_id"].to_pylist()])
    errors = np.where(is_hard, 77 - table["ade"].to_numpy(), 0)
    kept = np.arange(600) != np.flatnonzero(~is_hard)[0]
    other = small.saved(tmp_path / "p", table.filter(kept), ade=errors[kept], fde=errors[kept])
    other.mine(tmp_path / "b", "--teacher", teacher.url, "--cache", tmp_path / "empty", "--teacher-requests", 1)

    for a, b in zip(hard_rows(tmp_path / "a"), hard_rows(tmp_path / "b"), strict=True):
        assert a["ade"] != b["ade"] and a["fde"] != b["fde"] and a["rarity"] != b["rarity"]
    assert len(first) == len(hard)
    assert [request.body for request in teacher.requests] == [request.body for request in first]
    assert not any(re.search(r"\b(ade|fde|rar|rank|hard|error|worst)", request.text, re.I) for request in first)


def test_the_teacher_sees_the_stored_images_and_is_paid_once(small, teacher, taught, tmp_path):
    said = small.mine(tmp_path / "tail", *taught, "--teacher-requests", 1)
    hard = hard_rows(tmp_path / "tail")
    for row, request in zip(hard, teacher.requests, strict=True):
        frames = pq.read_table(small.data / f"frames/{row['video_id']}.parquet")["image"].to_pylist()
        assert request.images == [image["bytes"] for image in frames[row["t"] - 4 : row["t"] + 6]]
        assert (row["causes"], row["cause_source"]) == (["rule"], "teacher") and "regardless" in row["reflection"]
    assert "the teacher, Qwen" in said
    before, contacts = contents(tmp_path / "tail"), teacher.contacts
    small.mine(tmp_path / "tail", *taught)
    assert (len(teacher.requests), teacher.contacts, contents(tmp_path / "tail")) == (len(hard), contacts, before)


def test_a_policy_is_blamed_only_for_a_rationale_that_it_wrote(small, teacher, taught, tmp_path):
    teacher.answer = answering("perception")
    assert "no valid answer" in small.mine(tmp_path / "silent", *taught)
    assert not any("perception" in offered(request) for request in teacher.requests)
    assert all(row["cause_source"] == "geometry" for row in hard_rows(tmp_path / "silent"))
    assert "perception" not in summary(tmp_path / "silent")["causes"]

    teacher.requests = []
    small.saved(tmp_path / "p", rationale=["The $way is\nclear."] * 600).mine(tmp_path / "spoke", *taught)
    assert all(r'"The $way is\nclear."' in request.text for request in teacher.requests)
    assert list(summary(tmp_path / "spoke")["causes"]) == ["perception"]


def test_a_label_that_the_teacher_doubts_is_not_trained_on(small, teacher, taught, tmp_path):
    teacher.script = [answering("planning", "bad_label")(None)]
    small.mine(tmp_path / "tail", *taught, "--teacher-requests", 1)
    (row,) = [row for row in rows(tmp_path / "tail") if row["suspect"]]
    assert (row["suspect"], row["causes"], row["split"]) == ("teacher", ["bad_label"], "mine")
    assert row["episode_id"] not in listed(tmp_path / "tail", "hard")


def test_a_teacher_that_dies_costs_no_answer_and_writes_nothing(small, teacher, taught, tmp_path):
    options = *taught, "--teacher-requests", 1, "--teacher-retries", 0
    teacher.die_after(5)
    assert "answers so far are kept" in small.mine(tmp_path / "tail", *options, status=1)
    assert not (tmp_path / "tail").exists()
    teacher.revive()
    teacher.requests = []
    small.mine(tmp_path / "tail", *options)
    assert len(teacher.requests) == summary(tmp_path / "tail")["hard"] - 5


def test_faces_that_the_dataset_should_have_blurred_are_not_sent(own, teacher, taught, tmp_path):
    def with_faces(record):
        settings = json.loads(record["settings"])
        settings["perceive"]["keep_faces"] = True
        record["settings"] = json.dumps(settings)

    for path in own.data.glob("videos/*"):
        rewrite(path, with_faces)
    assert "still has its faces" in own.mine(tmp_path / "tail", *taught, status=2)
    assert not teacher.requests
