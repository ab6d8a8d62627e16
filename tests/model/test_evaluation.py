import json
import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sklearn.metrics
import torch

from tests.dataset.tagged import tagged_dataset
from tests.model.support import model, publish
from wildnav_model.evaluation.ground_truth import GroundTruth
from wildnav_model.evaluation.metrics import errors, macro_f1
from wildnav_model.evaluation.predictions import Predictions
from wildnav_model.evaluation.scores import Candidate, score
from wildnav_model.policies.baselines import BASELINES, arc_to_goal, straight_to_goal

AHEAD = np.array([[[second, 0.0] for second in range(1, 6)]], np.float32)
HISTORY = torch.tensor(AHEAD - [5, 0], dtype=torch.float32)


def test_maoe_is_the_worst_second_and_leaves_out_those_who_stay():
    bent, standing = AHEAD.copy(), np.zeros_like(AHEAD)
    bent[0, 1] = 2, 2
    found = errors(np.concatenate([bent, AHEAD, standing, AHEAD]), np.concatenate([AHEAD, AHEAD, AHEAD, AHEAD / 5]))
    np.testing.assert_allclose(found["maoe"], [45, 0, 90, np.nan], atol=1e-4)
    np.testing.assert_allclose(found["ade"], [0.4, 0, 3, 2.4], atol=1e-6)
    np.testing.assert_allclose(found["fde"], [0, 0, 5, 4], atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_macro_f1_is_scikit_learns(seed):
    predicted, true = np.random.default_rng(seed).choice([0, 1, 4, 7, 19], (2, 12))
    assert macro_f1(predicted, true) == pytest.approx(sklearn.metrics.f1_score(true, predicted, average="macro"))


def scores_of(error_m, video, groups=None):
    count = len(error_m)
    future = np.repeat(AHEAD, count, axis=0)
    groups = {("all", "all"): np.arange(count)} | (groups or {})
    truth = GroundTruth(pa.nulls(count), np.array(video), future, future[:, 0], future, None, None, groups)
    return score([Candidate("p", "policy", Predictions(future + np.outer(error_m, [0, 1])[:, None]))], truth)


def test_intervals_count_videos_and_not_their_overlapping_episodes():
    by_video = np.random.default_rng(0).uniform(0, 2, 40)
    (few,), (many,) = (scores_of(by_video.repeat(n), np.arange(40).repeat(n)) for n in (1, 50))
    assert many["ade_interval"] == pytest.approx(few["ade_interval"], abs=1e-4)
    assert np.diff(few["ade_interval"])[0] == pytest.approx(2 * 1.96 * by_video.std() / 40**0.5, rel=0.1)
    assert scores_of([1, 2, 3], [0, 0, 0])[0]["ade_interval"] is None


def test_a_groups_interval_comes_from_its_own_videos():
    _, city = scores_of([9, 1, 9, 2, 9], [0, 1, 2, 3, 4], {("city", "Lyon"): np.array([1, 3])})
    assert (city["videos"], city["ade_interval"]) == (2, pytest.approx([1, 2]))


def test_the_scenario_mean_weighs_scenarios_alike():
    groups = {("scenario", "turn"): np.array([0]), ("scenario", "other"): np.array([1, 2, 3])}
    overall, *_ = scores_of([1, 0, 0, 0], [0, 1, 2, 3], groups)
    assert (overall["maoe"], overall["maoe_scenario_mean"]) == pytest.approx((45 / 4, 45 / 2))


def test_the_scenario_mean_stays_citywalkers_beside_other_scenarios():
    rows = {"turn": [0], "following": [0, 1], "other": [2, 3]}
    overall, *_ = scores_of([0, 1, 0, 0], [0, 1, 2, 3], {("scenario", name): np.array(rows[name]) for name in rows})
    assert overall["maoe_scenario_mean"] == pytest.approx((0 + 45 / 3) / 2)


@pytest.mark.parametrize("formula", BASELINES.values())
def test_each_formula_walks_on_towards_a_goal_ahead_and_stands_without_one(formula):
    assert formula(HISTORY, torch.tensor([[20.0, 0]]), "far").numpy() == pytest.approx(AHEAD, abs=1e-5)
    assert not formula(0 * HISTORY, torch.zeros(1, 2), "far").any()


@pytest.mark.parametrize("formula", [straight_to_goal, arc_to_goal])
def test_the_papers_goal_and_a_near_one_are_reached_and_not_passed(formula):
    for goal, kind in ([3.0, 9.0], "paper"), ([1.0, 2.0], "far"):
        assert formula(HISTORY, torch.tensor([goal]), kind)[0, -1].tolist() == pytest.approx(goal)


def test_the_arc_leaves_ahead_where_the_line_leaves_sideways():
    left = torch.tensor([[0, 20.0]])
    assert straight_to_goal(HISTORY, left, "far")[0, 0].tolist() == pytest.approx([0, 1])
    assert arc_to_goal(HISTORY, left, "far")[0, 0].tolist() == pytest.approx([0.95, 0.05])


def summary(path):
    return json.loads(pq.read_schema(path).metadata[b"wildnav"])


def scores(path, group="all"):
    return {(row["policy"], row["name"]): row for row in summary(path)["scores"] if row["group"] == group}


@pytest.fixture
def answers(walks):
    """A perfect model's predictions, in another order and with episodes that are not asked for."""
    columns = ["episode_id", "future", "meta_action"]
    tables = [pq.read_table(walks / "episodes" / split, columns=columns) for split in ("val", "test")]
    return pa.concat_tables(tables).rename_columns({"future": "waypoints"}).to_pylist()[::-1]


def test_a_baseline_is_scored_as_a_plain_computation_scores_it(walks, tmp_path):
    out = tmp_path / "new folder" / "p.parquet"
    printed = model("eval", "constant-velocity", walks, "--out", out)
    truth, rows = pq.read_table(walks / "episodes" / "test").to_pylist(), pq.read_table(out).to_pylist()
    assert [row["episode_id"] for row in rows] == [row["episode_id"] for row in truth]
    for row, episode in zip(rows, truth, strict=True):
        planned = -np.outer(range(1, 6), episode["history"][-2])
        distances = np.hypot(*(planned - episode["future"]).T)
        assert np.array(row["waypoints"]) == pytest.approx(planned, abs=1e-5)
        assert (row["ade"], row["fde"]) == pytest.approx((distances.mean(), distances[-1]), abs=1e-5)
        assert row["meta_action"] is row["rationale"] is None
    in_lyon = [row["ade"] for row, episode in zip(rows, truth, strict=True) if episode["city"] == "[red]Lyon"]
    assert scores(out, "city")["constant-velocity", "[red]Lyon"]["ade"] == pytest.approx(np.mean(in_lyon))
    assert {policy for policy, _ in scores(out)} == {"constant-velocity", "straight-to-goal", "arc-to-goal"}
    assert all(text in printed for text in ("[red]Lyon", "東京", "arc-to-goal", "MAOE leaves out"))


def test_scores_are_broken_down_by_the_tags_that_some_episode_has(tmp_path):
    data, out = tagged_dataset(tmp_path / "data"), tmp_path / "p.parquet"
    printed = model("eval", "constant-velocity", data, "--split", "all", "--out", out)
    ade = {row["episode_id"]: row["ade"] for row in pq.read_table(out).to_pylist()}
    episodes = pq.read_table(data / "episodes").to_pylist()
    for tag, names in {"time_of_day": ["day", "night", "unknown"], "weather": ["rain", "unknown"], "place": []}.items():
        found = {name: row for (policy, name), row in scores(out, tag).items() if policy == "constant-velocity"}
        assert sorted(found) == names
        for name, row in found.items():
            own = [ade[episode["episode_id"]] for episode in episodes if (episode[tag] or "unknown") == name]
            assert (row["episodes"], row["ade"]) == (len(own), pytest.approx(np.mean(own)))
    assert "Time of day" in printed and "Place" not in printed


def test_a_dataset_of_format_1_is_scored_without_tags(tmp_path):
    released = Path(__file__).parents[1] / "released/0.3.0/dataset"
    model("eval", "constant-velocity", released, "--split", "all", "--out", tmp_path / "p.parquet")
    groups = {row["group"] for row in summary(tmp_path / "p.parquet")["scores"]}
    assert groups == {"all", "city", "meta_action", "scenario"}


def test_splits_can_be_repeated_or_all(walks, tmp_path):
    for options, count in (("--split", "mine", "--split", "val"), 21 + 11), (("--split", "all"), 364 + 93 + 21 + 11):
        model("eval", "arc-to-goal", walks, "--out", tmp_path / "p.parquet", *options)
        assert pq.read_metadata(tmp_path / "p.parquet").num_rows == count


@pytest.mark.parametrize("suffix", [".parquet", ".jsonl"])
def test_another_models_file_is_scored(walks, tmp_path, answers, suffix):
    theirs = tmp_path / f"vint{suffix}"
    if suffix == ".jsonl":
        theirs.write_text("\r\n".join(map(json.dumps, answers)), "utf-8-sig")
    else:
        pq.write_table(pa.Table.from_pylist(answers), theirs)
    model("eval", theirs, walks, "--out", tmp_path / "p.parquet")
    row = scores(tmp_path / "p.parquet")["vint", "all"]
    assert (row["episodes"], row["ade"], row["meta_action_accuracy"], row["meta_action_f1"]) == (93, 0, 1, 1)
    assert row["arrival_accuracy"] is None


@pytest.mark.parametrize(
    ("convert", "hint"),
    [
        (lambda x, y: [-y, x], r"look like \(right, forward\).* as \(b, -a\)"),
        (lambda x, y: [-y / 4, x / 4], r"look like \(right, forward\)"),
        (lambda x, y: [y, x], r"look like \(left, forward\)"),
        (lambda x, y: [x, -y], r"look like \(forward, right\)"),
        (lambda x, y: [x, y], None),
        (lambda x, y: [x, 0.0], None),
        (lambda x, y: [0.0, 0.0], None),
    ],
)
def test_waypoints_in_other_axes_get_a_hint_and_poor_ones_do_not(walks, tmp_path, answers, convert, hint):
    rows = [row | {"waypoints": [convert(*point) for point in row["waypoints"]]} for row in answers]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "theirs.parquet")
    printed = model("eval", tmp_path / "theirs.parquet", walks, "--out", tmp_path / "p.parquet")
    assert re.search(hint, printed) if hint else "look like" not in printed


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda rows: rows.pop(0), "lacks 1 of the 93"),
        (lambda rows: rows.append(rows[0]), "several rows"),
        (lambda rows: rows[0]["waypoints"].pop(), "must be 5 points"),
        (lambda rows: rows[0]["waypoints"][0].append(0.0), "must be 5 points"),
        (lambda rows: rows[0].update(waypoints=None), "must be 5 points"),
        (lambda rows: rows[0].update(waypoints=[[float("nan"), 0]] * 5), "not finite"),
        (lambda rows: rows[0].update(waypoints=[[None, 0]] * 5), "not finite"),
        (lambda rows: rows[0].update(meta_action="fly"), "'fly' is not a meta-action"),
        (lambda rows: rows[0].update(meta_action=None), "only some episodes"),
        (lambda rows: rows[0].pop("waypoints"), "no waypoints column"),
    ],
)
def test_a_faulty_file_is_refused_and_never_flattered(walks, tmp_path, answers, spoil, complaint):
    spoil(answers)
    pq.write_table(pa.Table.from_pylist(answers), tmp_path / "theirs.parquet")
    assert complaint in model("eval", tmp_path / "theirs.parquet", walks, "--out", tmp_path / "p.parquet", status=2)
    assert not (tmp_path / "p.parquet").exists()


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda line: line + ",", "line 3: Invalid JSON: trailing characters"),
        (lambda line: f"[{line}]", "line 3: Input should be an object"),
        (lambda line: line.replace("waypoints", "path"), "line 3: waypoints: Field required"),
        (lambda line: line.replace("[[", '[["N/A", 0], ['), "line 3: waypoints: Input should be a valid number"),
        (lambda line: json.dumps(json.loads(line) | {"waypoints": [[float("nan"), 0]] * 5}), "are not finite"),
        (lambda line: line.replace("{", '{"note": "café", '), "not UTF-8"),
    ],
)
def test_a_faulty_json_line_is_named(walks, tmp_path, answers, spoil, complaint):
    first, second, *rest = map(json.dumps, answers)
    (tmp_path / "theirs.jsonl").write_text("\n".join([first, "", spoil(second), *rest]), "cp1252")
    assert complaint in model("eval", tmp_path / "theirs.jsonl", walks, "--out", tmp_path / "p.parquet", status=2)


def test_a_benchmark_is_scored_on_exactly_its_episodes(walks, tmp_path):
    ids = pq.read_table(walks / "episodes" / "test")["episode_id"].to_pylist()[10:50]
    table = pa.table({"episode_id": ids, "is_hard": [index < 3 for index in range(40)]})
    for goal, status in ("paper", 2), ("far", 0):
        facts = {"wildnav": json.dumps({"version": "abc", "goal": goal})}
        pq.write_table(table.replace_schema_metadata(facts), tmp_path / "benchmark.parquet")
        model("eval", "arc-to-goal", walks, "--benchmark", tmp_path, "--out", tmp_path / "p.parquet", status=status)
    ade, found = pq.read_table(tmp_path / "p.parquet")["ade"].to_numpy(), scores(tmp_path / "p.parquet", "benchmark")
    assert found["arc-to-goal", "Test-all"]["episodes"] == 40
    assert found["arc-to-goal", "Test-hard"]["ade"] == pytest.approx(ade[:3].mean())
    assert summary(tmp_path / "p.parquet")["benchmark"] == "abc"


def test_wrong_calls_name_the_remedy_and_overwrite_nothing(walks, tmp_path):
    out, notes = tmp_path / "p.parquet", tmp_path / "notes.parquet"
    publish(tmp_path / "short", "one", "train")
    assert "train has 51). Add video" in model("eval", "arc-to-goal", tmp_path / "short", "--out", out, status=2)
    assert "not a split" in model("eval", "arc-to-goal", walks, "--split", "tset", "--out", out, status=2)
    assert "constant-velocity" in model("eval", "arc_to_goal", walks, "--out", out, status=2)
    assert "no dataset.json" in model("eval", "arc-to-goal", tmp_path, "--out", out, status=2)
    assert "no run.json" in model("eval", tmp_path, walks, "--out", out, status=2)
    pq.write_table(pa.table({"mine": [1]}), notes)
    assert "Give another --out" in model("eval", "arc-to-goal", walks, "--out", notes, status=2)
    assert pq.read_table(notes).column_names == ["mine"]


def test_predictions_are_not_scored_into_themselves_nor_against_other_goals(walks, tmp_path):
    out, other = tmp_path / "p.parquet", tmp_path / "other.parquet"
    model("eval", "arc-to-goal", walks, "--out", out)
    assert "into itself" in model("eval", out, walks, "--out", out, status=2)
    model("eval", out, walks, "--out", other)
    pq.write_table(pq.read_table(out).replace_schema_metadata({"wildnav": '{"goal": "paper"}'}), out)
    assert "--goal paper" in model("eval", out, walks, "--out", other, status=2)
