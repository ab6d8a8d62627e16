import cmath
import hashlib
from dataclasses import replace

import numpy as np
import pytest

from wildnav_sim.carrier.handling import STEP_S
from wildnav_sim.rollout import pilots
from wildnav_sim.rollout.courses import draw_course
from wildnav_sim.rollout.ground import on_walkway, shortest_way_m, touched
from wildnav_sim.rollout.robot import TOP_PACE, Robot
from wildnav_sim.rollout.trials import attempt, walker_trial
from wildnav_sim.scene import Scene
from wildnav_sim.series import walk_series
from wildnav_sim.walk import Walk
from wildnav_sim.world.street import FACADE_M, WALKWAY_M, Street, inset

SECONDS = np.arange(1, 6)[:, None]


@pytest.fixture(scope="module")
def courses():
    return [draw_course(0, number) for number in range(5)]


def digest(courses):
    """Of all that decides a trial, to the centimetre."""
    numbers = []
    for course in courses:
        around, mount = course.town.around(course.start.real, course.start.imag, 10), course.mount
        places = (
            course.start,
            course.goal,
            np.sum(around.props["x"] + 1j * around.props["y"]),
            around.walls["end"].sum(),
        )
        numbers += [*np.real(places), *np.imag(places), course.heading, course.cruise_mps]
        numbers += [mount.height_m, mount.pitch_rad, mount.lens.fov_deg]
    return hashlib.sha256(np.round(np.multiply(numbers, 100)).astype("<i8").tobytes()).hexdigest()[:12]


def moved(course, planner, seconds, rate_hz=2):
    robot = Robot(course, planner, rate_hz)
    for step in range(round(seconds / STEP_S)):
        robot.advance(step)
    return robot, (robot.point - course.start) * cmath.rect(1, -course.heading)


def test_the_first_streets_are_frozen(courses):
    assert digest(courses) == "628ccd5c0612"


@pytest.mark.slow
def test_the_hundred_streets_are_frozen_and_part_the_walker_from_straight_to_goal():
    courses = [draw_course(0, number) for number in range(100)]
    assert digest(courses) == "323836419eef"
    walked, allowed = zip(*map(walker_trial, courses), strict=True)
    straight = [attempt(c, pilots.straight_to_goal(c, 2), limit_s) for c, limit_s in zip(courses, allowed, strict=True)]
    assert sum(trial.outcome == "arrived" for trial in walked) >= 95
    assert sum(trial.outcome == "arrived" for trial in straight) <= 40
    trained_on = {spec.seed for seed in range(3) for spec in walk_series(600, seed, "walk", "recoveries").values()}
    assert not trained_on & {course.spec.seed for course in courses}


def test_left_is_left_and_a_detour_is_needed(courses):
    _, left, right, _, detour = courses
    for course, side in ((left, 1), (right, -1)):
        assert side * ((course.goal - course.start) * cmath.rect(1, -course.heading)).imag > 3
    assert any(touched(detour.town, point, -100) == "obstacle" for point in np.linspace(detour.start, detour.goal, 100))


def test_the_walker_is_judged_like_anyone_and_nobody_is_taken_out_of_its_way(courses):
    course = courses[3]
    trial, allowed_s = walker_trial(course)
    assert (trial.outcome, trial.off_walkway_s, allowed_s) == ("arrived", 0, 2 * trial.time_s)
    assert 0.9 < trial.spl <= 1 and 0.9 < abs(trial.points[-1] - course.goal) <= 1
    person = course.town.crowd.people(((0, 0),), 0)[0]
    assert walker_trial(replace(course, start=complex(person["x"], person["y"])))[0].outcome == "person"
    assert not course.town.crowd.absent


@pytest.mark.parametrize("rate_hz", [1, 2, 10])
def test_the_robot_follows_an_arc_and_its_history_is_that_arc(courses, rate_hz):
    course, seen = courses[0], []
    turn_rad_s, radius_m = 0.25, course.cruise_mps / 0.25

    def arc(seconds):
        return radius_m * np.hstack([np.sin(turn_rad_s * seconds), 1 - np.cos(turn_rad_s * seconds)])

    def planner(past, goal):
        seen.append(past[-1].seen(np.array([moment.point for moment in past])))
        return arc(SECONDS)

    moved(course, planner, 8, rate_hz)
    np.testing.assert_allclose(seen[0], course.cruise_mps * (SECONDS - 5) * [1, 0], atol=1e-9)
    np.testing.assert_allclose(seen[-1], arc(SECONDS - 5), atol=0.15)


def test_the_robot_stops_without_turning_and_no_plan_outruns_its_limits(courses):
    course = courses[0]
    robot, went = moved(course, lambda past, goal: np.zeros((5, 2)), 5)
    assert robot.speed_mps < 1e-3 and robot.heading == course.heading and 0.5 < went.real < 1.3
    robot, went = moved(course, lambda past, goal: SECONDS * [1e300, 0], 5)
    assert robot.speed_mps == pytest.approx(TOP_PACE * course.cruise_mps, rel=1e-3)


def test_the_ground_round_a_block():
    street = Street(1, 0, 0)
    assert not street.is_square((0, 0))
    corner, facade = inset(street.corners((0, 0)), WALKWAY_M)[0], inset(street.corners((0, 0)), FACADE_M)[0]
    pavement, crossing, road, junction = corner + 10, corner - 8j, corner + 10 - 8j, 0j
    assert on_walkway(street, np.array([pavement, crossing, road, junction])).tolist() == [True, True, False, False]
    assert shortest_way_m(street, pavement, corner + 10j) == pytest.approx(2 * abs(pavement - facade))
    assert shortest_way_m(street, pavement, crossing) == pytest.approx(abs(pavement - crossing))


def test_a_wall_is_touched_at_the_bodys_radius():
    spec = replace(next(iter(walk_series(1, 0, "walk").values())), seed=1, turns=False, people_per_100m=0)
    town = Scene.generate(spec).town
    assert [touched(town, complex(25, FACADE_M - gap_m), 0) for gap_m in (0.26, 0.24)] == [None, "wall"]


def test_a_walk_with_recoveries_strays_comes_back_and_touches_nothing():
    spec = replace(next(iter(walk_series(2, 0, "walk", "recoveries").values())), turns=False)
    empty = Walk.generate(replace(spec, people_per_100m=0, obstacles_per_100m=0))
    aside_m = np.abs(empty.path.y - Scene.generate(spec).legs[0].start.imag)
    strays = np.count_nonzero(np.diff((aside_m > 0.3).astype(int)) == 1)
    assert strays >= 6 and np.median(aside_m) < 0.1
    busy = Walk.generate(replace(spec, duration_s=40))
    points = busy.path.x + 1j * busy.path.y
    assert not any(touched(busy.town, point, t) for point, t in zip(points[::4], busy.path.t[::4], strict=True))
