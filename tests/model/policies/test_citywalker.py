import math
from dataclasses import replace

import pytest
import torch

from wildnav_model.data.batch import Observations
from wildnav_model.policies.base import MIN_STEP_M, step_m
from wildnav_model.policies.build import build_network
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
