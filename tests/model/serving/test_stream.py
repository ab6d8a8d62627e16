import tracemalloc

import numpy as np
import pytest

from benchmarks.harness.deployed import by_stream
from tests.model.serving.runs import assert_as_evaluated, random_image
from wildnav_model import InputError

START_S, START, YAW = 1.8e9, 448_251 + 5_411_932j, 2.5
"""Unix time and UTM coordinates, which float32 would ruin."""
STEADY = [[ago, 0] for ago in range(-4, 1)]


def frame(t_s):
    return np.array(random_image(round(1000 * t_s)))


def point(metres_on):
    place = START + metres_on * np.exp(1j * YAW)
    return place.real, place.imag


def walk(stream, times_s):
    """Straight on at 1 m/s, from a camera that reuses its buffer."""
    buffer = frame(0)
    for t_s in times_s:
        buffer[:] = frame(t_s)
        stream.add(buffer, START_S + t_s, (*point(t_s), YAW))


def assert_plans_from(stream, policy, times_s, history=STEADY):
    expected = policy.plan([frame(t_s) for t_s in times_s], history, (20 - times_s[-1], 0))
    assert stream.plan(goal_odom=point(20)).waypoints == pytest.approx(expected.waypoints, abs=1e-4)


def test_it_plans_as_eval_does_and_encodes_each_frame_once(policy, episodes, encodings):
    plans = list(by_stream(policy, episodes))
    assert_as_evaluated(plans, episodes)
    assert max(episode.miss_m(plan.waypoints) for episode, plan in zip(episodes, plans, strict=True)) < 5e-4
    assert len(encodings) == len(episodes) + 4


@pytest.mark.parametrize("rate_hz", [1, 10, 30])
def test_at_any_rate_it_takes_the_frames_a_second_apart_and_encodes_no_others(policy, encodings, rate_hz):
    stream = policy.stream()
    walk(stream, np.arange(7 * rate_hz + 1) / rate_hz)
    stream.plan(goal_odom=point(20))
    assert (len(encodings), stream.is_warm) == (5, True)
    assert_plans_from(stream, policy, [3, 4, 5, 6, 7])


def test_a_camera_with_jitter_that_is_faster_than_the_plans_costs_one_frame_a_plan(policy, encodings):
    stream = policy.stream()
    batches = (np.arange(186) / 31 + np.random.default_rng(0).uniform(0, 0.005, 186)).reshape(-1, 3)
    for times_s in batches:
        walk(stream, times_s)
        stream.plan(goal_odom=point(20))
    assert len(encodings) <= len(batches) + 2


def test_the_first_seconds_repeat_the_first_frame_and_assume_its_pace(policy):
    stream = policy.stream()
    walk(stream, [0])
    assert_plans_from(stream, policy, [0] * 5, np.zeros((5, 2)))
    walk(stream, [0.5, 1, 1.5])
    assert_plans_from(stream, policy, [0, 0, 0, 0.5, 1.5])
    assert not stream.is_warm


def test_a_short_gap_is_bridged_and_a_long_one_starts_afresh(policy):
    stream = policy.stream()
    walk(stream, [0, 1, 2, 3, 4, 7])
    assert_plans_from(stream, policy, [3, 4, 4, 7, 7])
    assert not stream.is_warm
    walk(stream, [13])
    assert_plans_from(stream, policy, [13] * 5, np.zeros((5, 2)))
    walk(stream, [14, 15, 16, 17])
    assert stream.is_warm


def test_its_memory_grows_with_neither_time_nor_rate(policy):
    stream, still = policy.stream(), frame(0)
    tracemalloc.start()
    for t_s in [*np.arange(0, 100, 0.1), *np.arange(100, 101, 0.001)]:
        stream.add(still, t_s, (0, 0, 0))
    held_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held_bytes < 400 * policy.preprocess(still).nbytes


def test_a_wrong_call_leaves_it_as_it_was(policy):
    stream = policy.stream()
    with pytest.raises(InputError, match="no frame yet"):
        stream.plan(goal_odom=(1, 0))
    walk(stream, range(5))
    for t_s, pose, complaint in (
        (START_S, (0, 0, 0), "in order"),
        (START_S * 1e9, (0, 0, 0), "Give seconds"),
        (START_S + 5, (0, 0), "yaw"),
        (START_S + 5, (0, 0, np.nan), "NaN"),
    ):
        with pytest.raises(InputError, match=complaint):
            stream.add(frame(5), t_s, pose)
    assert_plans_from(stream, policy, range(5))
    stream.add(frame(5), START_S + 5, (*point(500), YAW))
    with pytest.raises(InputError, match="odometry did not jump"):
        stream.plan(goal_odom=point(510))


def test_a_jump_in_odometry_is_refused_until_it_has_left_the_history(policy):
    stream, refused_s = policy.stream(), []
    for t_s in np.arange(0, 12, 0.25):
        stream.add(frame(t_s), START_S + t_s, (*point(t_s + 10 * (t_s >= 6)), YAW))
        try:
            stream.plan(goal_odom=point(40))
        except InputError as error:
            assert "odometry did not jump" in str(error)
            refused_s.append(t_s)
    assert refused_s == np.arange(6, 10, 0.25).tolist()
