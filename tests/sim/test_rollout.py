import cmath
import hashlib
from dataclasses import replace

import numpy as np
import pytest

from wildnav_sim.agent import STEP_S
from wildnav_sim.rollout import agents
from wildnav_sim.rollout.agents import MAX_PACE, Robot
from wildnav_sim.rollout.scenarios import collision, on_walkway, sample_scenario, shortest_path_m
from wildnav_sim.rollout.trials import run_trial, walker_trial
from wildnav_sim.spec import walk_series
from wildnav_sim.town import FACADE_M, WALKWAY_M, Street, inset
from wildnav_sim.walk import Scene, Walk

SECONDS = np.arange(1, 6)[:, None]


@pytest.fixture(scope="module")
def scenarios():
    return [sample_scenario(0, number) for number in range(5)]


def digest(scenarios):
    """Of all that decides a trial, to the centimetre."""
    numbers = []
    for scenario in scenarios:
        around, mount = scenario.town.around(scenario.start.real, scenario.start.imag, 10), scenario.mount
        places = (
            scenario.start,
            scenario.goal,
            np.sum(around.props["x"] + 1j * around.props["y"]),
            around.walls["end"].sum(),
        )
        numbers += [*np.real(places), *np.imag(places), scenario.heading, scenario.cruise_mps]
        numbers += [mount.height_m, mount.pitch_rad, mount.lens.fov_deg]
    return hashlib.sha256(np.round(np.multiply(numbers, 100)).astype("<i8").tobytes()).hexdigest()[:12]


def moved(scenario, planner, seconds, rate_hz=2):
    robot = Robot(scenario, planner, rate_hz)
    for step in range(round(seconds / STEP_S)):
        robot.advance(step)
    return robot, (robot.point - scenario.start) * cmath.rect(1, -scenario.heading)


def test_the_first_streets_are_frozen(scenarios):
    assert digest(scenarios) == "628ccd5c0612"


@pytest.mark.slow
def test_the_hundred_streets_are_frozen_and_part_the_walker_from_straight_to_goal():
    scenarios = [sample_scenario(0, number) for number in range(100)]
    assert digest(scenarios) == "323836419eef"
    walked, allowed = zip(*map(walker_trial, scenarios), strict=True)
    straight = [
        run_trial(c, agents.straight_to_goal(c, 2), limit_s) for c, limit_s in zip(scenarios, allowed, strict=True)
    ]
    assert sum(trial.outcome == "arrived" for trial in walked) >= 95
    assert sum(trial.outcome == "arrived" for trial in straight) <= 40
    trained_on = {spec.seed for seed in range(3) for spec in walk_series(600, seed, "walk", "recoveries").values()}
    assert not trained_on & {scenario.spec.seed for scenario in scenarios}


def test_left_is_left_and_a_detour_is_needed(scenarios):
    _, left, right, _, detour = scenarios
    for scenario, side in ((left, 1), (right, -1)):
        assert side * ((scenario.goal - scenario.start) * cmath.rect(1, -scenario.heading)).imag > 3
    assert any(
        collision(detour.town, point, -100) == "obstacle" for point in np.linspace(detour.start, detour.goal, 100)
    )


def test_the_walker_is_judged_like_anyone_and_nobody_is_taken_out_of_its_way(scenarios):
    scenario = scenarios[3]
    trial, allowed_s = walker_trial(scenario)
    assert (trial.outcome, trial.off_walkway_s, allowed_s) == ("arrived", 0, 2 * trial.time_s)
    assert 0.9 < trial.spl <= 1 and 0.9 < abs(trial.points[-1] - scenario.goal) <= 1
    person = scenario.town.crowd.people(((0, 0),), 0)[0]
    assert walker_trial(replace(scenario, start=complex(person["x"], person["y"])))[0].outcome == "person"
    assert not scenario.town.crowd.absent


@pytest.mark.parametrize("rate_hz", [1, 2, 10])
def test_the_robot_follows_an_arc_and_its_history_is_that_arc(scenarios, rate_hz):
    scenario, histories = scenarios[0], []
    turn_rad_s, radius_m = 0.25, scenario.cruise_mps / 0.25

    def arc(seconds):
        return radius_m * np.hstack([np.sin(turn_rad_s * seconds), 1 - np.cos(turn_rad_s * seconds)])

    def planner(past, goal):
        histories.append(past[-1].to_local(np.array([state.point for state in past])))
        return arc(SECONDS)

    moved(scenario, planner, 8, rate_hz)
    np.testing.assert_allclose(histories[0], scenario.cruise_mps * (SECONDS - 5) * [1, 0], atol=1e-9)
    np.testing.assert_allclose(histories[-1], arc(SECONDS - 5), atol=0.15)


def test_the_robot_stops_without_turning_and_no_plan_outruns_its_limits(scenarios):
    scenario = scenarios[0]
    robot, went = moved(scenario, lambda past, goal: np.zeros((5, 2)), 5)
    assert robot.speed_mps < 1e-3 and robot.heading == scenario.heading and 0.5 < went.real < 1.3
    robot, went = moved(scenario, lambda past, goal: SECONDS * [1e300, 0], 5)
    assert robot.speed_mps == pytest.approx(MAX_PACE * scenario.cruise_mps, rel=1e-3)


def test_the_ground_round_a_block():
    street = Street(1, 0, 0)
    assert not street.is_square((0, 0))
    corner, facade = inset(street.corners((0, 0)), WALKWAY_M)[0], inset(street.corners((0, 0)), FACADE_M)[0]
    pavement, crossing, road, junction = corner + 10, corner - 8j, corner + 10 - 8j, 0j
    assert on_walkway(street, np.array([pavement, crossing, road, junction])).tolist() == [True, True, False, False]
    assert shortest_path_m(street, pavement, corner + 10j) == pytest.approx(2 * abs(pavement - facade))
    assert shortest_path_m(street, pavement, crossing) == pytest.approx(abs(pavement - crossing))


def test_a_wall_is_touched_at_the_bodys_radius():
    spec = replace(next(iter(walk_series(1, 0, "walk").values())), seed=1, turns=False, people_per_100m=0)
    town = Scene.generate(spec).town
    assert [collision(town, complex(25, FACADE_M - gap_m), 0) for gap_m in (0.26, 0.24)] == [None, "wall"]


def test_a_walk_with_recoveries_strays_comes_back_and_touches_nothing():
    spec = replace(next(iter(walk_series(2, 0, "walk", "recoveries").values())), turns=False)
    empty = Walk.generate(replace(spec, people_per_100m=0, obstacles_per_100m=0))
    aside_m = np.abs(empty.path.y - Scene.generate(spec).legs[0].start.imag)
    strays = np.count_nonzero(np.diff((aside_m > 0.3).astype(int)) == 1)
    assert strays >= 6 and np.median(aside_m) < 0.1
    busy = Walk.generate(replace(spec, duration_s=40))
    points = busy.path.x + 1j * busy.path.y
    assert not any(collision(busy.town, point, t) for point, t in zip(points[::4], busy.path.t[::4], strict=True))
