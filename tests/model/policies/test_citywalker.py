import math
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from wildnav_model.data.batch import Objects, Observations
from wildnav_model.policies.base import MIN_STEP_M, step_m
from wildnav_model.policies.build import build_network
from wildnav_model.policies.citywalker import AHEAD_M, LEFT_M, OccupancyLoss, clearance_loss
from wildnav_model.recipes.settings import named_layer, resolve_recipe
from wildnav_model.task import Task

TASK = Task(goal="far", meta_actions=("a", "b"))


@pytest.fixture(params=["citywalker", "citywalker-small", "citywalker-steering"])
def policy(request, tiny_citywalker, dinov2):
    torch.manual_seed(0)
    settings = resolve_recipe(named_layer(request.param), {"policy": tiny_citywalker}).policy
    policy = build_network(settings, dinov2, TASK).eval().requires_grad_(False)
    policy.action.weight.normal_()
    return policy


def observations(policy, speeds_mps, platform="walk"):
    speeds = torch.tensor(speeds_mps)[:, None, None]
    history = speeds * torch.tensor([[-4, 0.4], [-3, 0.2], [-2, 0.1], [-1, 0], [0, 0]])
    grid = hasattr(policy, "pictures") and policy.settings.grid
    features = torch.randn(len(speeds), 5, math.prod(grid or [1]), 16).half()
    return Observations(
        history=history, goal=speeds[:, 0] * torch.tensor([9, 3]), platforms=[platform] * len(speeds), features=features
    )


def test_a_plan_does_not_depend_on_its_batch_and_one_who_stands_gets_a_finite_one(policy):
    seen = observations(policy, [0.0, 1.3, 2.0])
    together = policy.plan(seen).waypoints
    assert together.isfinite().all()
    for index in range(3):
        one = {name: value[index : index + 1] for name, value in vars(seen).items()}
        torch.testing.assert_close(policy.plan(Observations(**one)).waypoints[0], together[index], atol=1e-4, rtol=0)


def test_a_car_that_does_what_a_walker_does_gets_the_same_plan_in_its_own_metres(tiny_citywalker, dinov2):
    policy = build_network(
        resolve_recipe(named_layer("citywalker"), {"policy": tiny_citywalker}).policy, dinov2, TASK
    ).eval()
    walker = observations(policy, [1.25])
    car = replace(walker, history=8 * walker.history, goal=8 * walker.goal, platforms=["drive"])
    torch.testing.assert_close(policy.plan(car).waypoints, 8 * policy.plan(walker).waypoints)


@pytest.mark.parametrize("platform", MIN_STEP_M)
def test_the_step_is_the_historys_mean_but_never_jitter(platform):
    history = torch.tensor([[[-40.0, 0], [-30, 0], [-10, 0], [-10, 0], [0, 0]]])
    seen = Observations(history=torch.cat([history, history / 1000]), goal=torch.ones(2, 2), platforms=[platform] * 2)
    assert step_m(seen).flatten().tolist() == pytest.approx([10, MIN_STEP_M[platform]])


def test_the_full_recipe_has_the_authors_size(tmp_path):
    (tmp_path / "config.json").write_text('{"hidden_size": 768}')
    with torch.device("meta"):
        policy = build_network(resolve_recipe(named_layer("citywalker")).policy, tmp_path, TASK)
    assert sum(parameter.numel() for parameter in policy.parameters()) == pytest.approx(114.7e6, rel=1e-3)


@pytest.mark.parametrize("recipe", ["citywalker", "citywalker-small", "blind"])
def test_it_plans_with_its_parameters_cast_as_zero_casts_them(recipe, tiny_citywalker, dinov2):
    torch.manual_seed(0)
    settings = resolve_recipe(named_layer(recipe), {"policy": tiny_citywalker} if recipe != "blind" else {}).policy
    policy = build_network(settings, dinov2, TASK).eval().requires_grad_(False)
    seen = observations(policy, [1.3])
    exact = policy.plan(seen).waypoints
    for parameter in policy.parameters():
        parameter.data = parameter.data.half()
    torch.testing.assert_close(policy.plan(seen).waypoints, exact, atol=0.02, rtol=0)


def path(left_m):
    return torch.tensor([[[1.25 * second, left_m] for second in range(1, 6)]])


def one(x_m, y_m, is_person=False, was_sought=True):
    return Objects(torch.tensor([[[x_m, y_m]]]), torch.tensor([[is_person]]), torch.tensor([was_sought]))


def clearance(planned_left_m, objects, walked_left_m=-1.0):
    return clearance_loss(path(planned_left_m), SimpleNamespace(future=path(walked_left_m), objects=objects)).item()


def test_a_plan_between_passing_left_and_right_costs_most():
    costs = [clearance(left_m, one(4.0, 0.0)) for left_m in (-1.5, -1.0, -0.4, 0.0, 0.4, 1.0)]
    assert costs == pytest.approx([0, 0, 0.6, 1, 0.6, 0], abs=0.011)


def test_a_person_counts_from_twice_as_far_as_a_thing_unless_the_walker_followed_them():
    assert clearance(0.0, one(9.0, 0.0)) == 0
    assert clearance(0.0, one(9.0, 0.0, is_person=True)) == pytest.approx(1, abs=0.011)
    assert clearance(0.0, one(9.0, 0.0, is_person=True), walked_left_m=0.0) == 0


def test_the_map_is_pulled_towards_the_objects_cell_and_not_at_all_where_no_detector_ran():
    def pull(objects):
        loss = OccupancyLoss(4)
        loss(torch.zeros(1, 4), objects).backward()
        return -loss.head[-1].bias.grad.reshape(2, len(AHEAD_M), len(LEFT_M))

    pulled = pull(one(5.0, -0.75, is_person=True))
    kind, row, column = torch.unravel_index(pulled.argmax(), pulled.shape)
    assert (kind, AHEAD_M[row], LEFT_M[column]) == (1, 5, -0.75)
    assert not pull(one(5.0, -0.75, was_sought=False)).any()
