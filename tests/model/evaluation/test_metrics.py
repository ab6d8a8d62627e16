import numpy as np
import pyarrow as pa
import pytest
import sklearn.metrics
import torch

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
