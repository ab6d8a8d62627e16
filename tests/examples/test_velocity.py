import cmath

import numpy as np
import pytest

from examples.velocity import MAX_SPEED_MPS, MAX_TURN_RADPS, commands, is_there, velocity
from wildnav_model import Policy


def test_the_command_drives_an_arc_through_the_first_waypoint_within_the_limits():
    for x, y in np.random.default_rng(0).uniform([0.1, -2], [3, 2], (200, 2)):
        speed, turn = velocity(np.array([[x, y]]))
        assert 0 < speed <= MAX_SPEED_MPS + 1e-9
        assert abs(turn) <= MAX_TURN_RADPS + 1e-9
        assert np.hypot(x, y - speed / turn) == pytest.approx(abs(speed / turn))
    speed, turn = velocity(np.array([[1.0, 0.2]]))
    assert speed * (cmath.exp(1j * turn) - 1) / (1j * turn) == pytest.approx(1 + 0.2j)


def test_it_stands_for_a_plan_that_waits_and_turns_on_the_spot_for_one_that_goes_back():
    assert velocity(np.array([[-0.01, 0.01]])) == (0, 0)
    assert velocity(np.array([[-1, -0.1]])) == (0, -MAX_TURN_RADPS)


def test_a_robot_that_obeys_reaches_a_goal_off_to_its_side_and_stops():
    position, yaw, speed, turn, goal = 100 + 50j, 2.0, 1.0, 0.0, 106 + 56j

    def camera():
        nonlocal position, yaw
        for tick in range(600):
            position, yaw = position + 0.1 * speed * cmath.exp(1j * yaw), yaw + 0.1 * turn
            yield np.zeros((9, 16, 3), np.uint8), tick / 10, (position.real, position.imag, yaw)

    for tick, command in enumerate(commands(Policy.load("straight-to-goal"), camera(), (goal.real, goal.imag))):
        if tick > 10:  # a baseline keeps the pace that it finds, so the robot is pushed for a second
            speed, turn = command
    assert abs(position - goal) < 1
    assert (speed, turn) == (0, 0)


def test_a_robot_that_has_just_missed_its_goal_stops():
    facing_north = 10, 10, np.pi / 2
    goals = {(10, 10.9): True, (11.5, 10.5): False, (11.5, 9.5): True, (10, 5): False}
    assert {goal: is_there(facing_north, goal) for goal in goals} == goals


def test_a_jump_in_odometry_stops_the_robot_before_it_raises():
    camera = [(np.zeros((9, 16, 3), np.uint8), t, (t + 10 * (t == 5), 0, 0)) for t in range(6)]
    sent = []
    with pytest.raises(ValueError, match="odometry"):
        for command in commands(Policy.load("straight-to-goal"), camera, (100, 0)):
            sent.append(command)
    assert sent[-2][0] > 0 and sent[-1] == (0, 0)
