import math
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from wildnav_data.episodes.meta_actions import meta_action
from wildnav_format.errors import UsageError
from wildnav_sim.agent import clearance_m
from wildnav_sim.spec import LookAside, TurnOnSpot, Wait, WalkBackwards, WalkSpec
from wildnav_sim.town import indices_around
from wildnav_sim.walk import Walk

PLAIN = WalkSpec(duration_s=20, turns=False, stops=False, people_per_100m=0, obstacles_per_100m=0, shake_deg=0)
generate = cache(Walk.generate)


def places(walk, times):
    truth = walk.truth(times)
    return truth.x + 1j * truth.y


def peak_hz(values, rate_hz):
    spectrum = np.abs(np.fft.rfft((values - values.mean()) * np.hanning(len(values)), 2**15))
    return np.fft.rfftfreq(2**15, 1 / rate_hz)[spectrum.argmax()]


@pytest.mark.parametrize("seed", range(3))
def test_five_minutes_hold_most_meta_actions(seed):
    walk = generate(WalkSpec(seed, 300))
    points, yaws = places(walk, np.arange(300)), walk.truth(np.arange(300)).yaw
    actions = set()
    for t in range(4, 294):
        window = ((points[t - 4 : t + 6] - points[t]) * np.exp(-1j * yaws[t])).view(float).reshape(-1, 2)
        actions.add(meta_action(window[:5], window[5:], "walk"))
    assert len(actions) >= 14


@pytest.mark.parametrize(
    "spec",
    [
        WalkSpec(0, 300),
        WalkSpec(3, 120, people_per_100m=60, obstacles_per_100m=12),
        WalkSpec(4, 120, "robot"),
        WalkSpec(5, 120, "drive"),
        WalkSpec(6, 60, people_per_100m=40, script=(Wait(10, 20), WalkBackwards(40, 10))),
        WalkSpec(2, 120, script=(WalkBackwards(0, 5), TurnOnSpot(20, 5, 180), WalkBackwards(60, 30))),
    ],
)
def test_the_agent_touches_nothing(spec):
    walk = generate(spec)
    times = np.arange(0.1, spec.duration_s, 0.3)
    for t, point in zip(times, places(walk, times), strict=True):
        scenery = walk.town.around(point.real, point.imag, t)
        assert clearance_m(np.array(point), scenery.props).min() > (0.6 if spec.platform == "drive" else -0.05)
        start, run = scenery.walls["start"], scenery.walls["end"] - scenery.walls["start"]
        assert np.abs(start + run * np.clip(((point - start) / run).real, 0, 1) - point).min() > 0.3


def test_the_walker_steps_around_people_rather_than_relying_on_their_absence():
    spec = WalkSpec(1, 120, turns=False, stops=False, people_per_100m=50, obstacles_per_100m=0)
    busy, empty = generate(spec), generate(replace(spec, people_per_100m=0))
    times = np.arange(0, 120, 0.2)
    bumping = [
        clearance_m(np.array(point), busy.town.crowd.people(indices_around(point, 1), t)).min() < 0
        for t, point in zip(times, places(empty, times), strict=True)
    ]
    bumps_without_looking = np.count_nonzero(np.diff(bumping)) / 2
    assert len(busy.town.crowd.absent) < bumps_without_looking / 5


def test_drives_and_robots_have_their_own_speed_and_no_gait():
    drive, robot = generate(WalkSpec(5, 120, "drive", stops=False)), generate(WalkSpec(4, 120, "robot"))
    assert 4.9 < drive.path.speed_mps.min() < drive.path.speed_mps.max() <= 14
    assert 0.7 < np.median(robot.path.speed_mps) < 1.2
    assert robot.mount.height_m < 0.8
    assert all(walk.camera(t).height_m == walk.mount.height_m for walk in (drive, robot) for t in (0.1, 0.3))


def test_gait_has_a_human_walk_ratio_bob_and_sway():
    ratios, statures, camera_heights = [], [], []
    times = np.arange(0, 8, 0.05)
    for seed in range(40):
        walk = Walk.generate(replace(PLAIN, seed=seed, duration_s=8))
        heights = walk.gait.offsets(times)[0]
        steps_hz = peak_hz(heights, 20)
        assert 0.017 < np.ptp(heights) < 0.055
        assert peak_hz(walk.truth(times).y, 20) == pytest.approx(steps_hz / 2, rel=0.02)
        ratios.append(walk.cruise_mps / steps_hz / (60 * steps_hz))
        statures.append(walk.stature_m)
        camera_heights.append(walk.mount.height_m)
    normalised = np.array(ratios) * (1.7 / np.array(statures)) ** 1.5
    assert normalised.mean() == pytest.approx(0.0063, rel=0.04)
    assert 0.05 < normalised.std() / normalised.mean() < 0.11
    assert abs(np.corrcoef(statures, camera_heights)[0, 1]) < 0.4


def test_a_gimbal_on_a_plain_walk_glides_as_asked():
    walk = generate(
        replace(PLAIN, gait=0, speed_mps=1.25, fov_deg=77, camera_height_m=1.1, pitch_deg=9, distortion=-0.2)
    )
    assert np.diff(places(walk, np.arange(0, 20, 0.4))) == pytest.approx(0.5)
    camera = walk.camera(3.3)
    assert (camera.lens.fov_deg, camera.height_m, math.degrees(camera.pitch_rad)) == pytest.approx((77, 1.1, 9))


@pytest.mark.parametrize("platform", ["walk", "drive"])
def test_a_wait_is_perfectly_still(platform):
    walk = generate(replace(PLAIN, platform=platform, script=(Wait(8, 5),)))
    assert np.ptp(walk.truth(np.arange(8, 13, 0.1))[1:], axis=1).max() == 0
    assert walk.camera(8.2) == walk.camera(12.9) == walk.mount
    assert abs(np.diff(places(walk, [13, 19]))) > 4


def test_scripted_turns_glances_and_backward_steps():
    script = TurnOnSpot(5, 4, 120), LookAside(16, 5, -50), WalkBackwards(27, 6)
    walk = generate(replace(PLAIN, duration_s=40, gait=0, script=script))
    assert abs(np.diff(places(walk, [5, 9]))) == 0
    assert np.degrees(np.diff(walk.truth([5, 9]).yaw)) == pytest.approx(120)
    assert np.degrees(walk.truth([15.9, 18, 21.1, 30]).yaw) == pytest.approx([0, -50, 0, 0], abs=3)
    assert np.diff(walk.truth([17, 20]).x) == pytest.approx(3 * walk.cruise_mps, rel=0.02)
    assert np.diff(walk.truth([27, 33]).x) < -3


@pytest.mark.parametrize("share", [0, 1])
def test_the_share_of_people_who_walk_along(share):
    walk = generate(replace(PLAIN, people_per_100m=100, along_share=share))
    point = complex(places(walk, 5))
    people = walk.town.crowd.people(indices_around(point, 2), 5)
    beside = people[(np.abs(people["y"] - point.imag) < 3) & (np.abs(people["x"] - 26) < 14)]
    assert len(beside) == pytest.approx(28, abs=14)
    assert np.cos(beside["yaw"]) == pytest.approx(2 * share - 1)
    assert (np.mean(1.7 * people["scale"]), np.std(1.7 * people["scale"])) == pytest.approx((1.70, 0.09), abs=0.01)


def test_a_seed_decides_everything_and_each_value_is_drawn_apart():
    spec = WalkSpec(7, 5, width=160, height=90)
    first, again, other = Walk.generate(spec), Walk.generate(spec), Walk.generate(replace(spec, seed=8))
    again.render(1)
    assert np.array_equal(first.render(4), again.render(4))
    assert not np.array_equal(first.render(4), other.render(4))
    wider = Walk.generate(replace(spec, fov_deg=100, duration_s=9))
    assert wider.mount.height_m == first.mount.height_m
    assert places(wider, 4.0) == places(first, 4.0)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"fov_deg": 180}, "fov_deg"),
        ({"duration_s": math.nan}, "duration_s"),
        ({"seed": -1}, "seed"),
        ({"platform": "boat"}, "platform"),
        ({"script": (Wait(40, 1),)}, "within"),
        ({"script": (Wait(1, 5), WalkBackwards(4, 2))}, "overlap"),
    ],
)
def test_impossible_walks_are_refused(values, message):
    with pytest.raises(UsageError, match=message):
        WalkSpec(**values)


def test_true_objects_move_as_their_velocities_say():
    walk = generate(replace(PLAIN, people_per_100m=30))
    moves = []
    for t in range(2, 18, 3):
        assert [true.detection for true in walk.objects(t)] == walk.boxes(t)
        (here, there), turn = places(walk, [t, t + 0.1]), np.exp(1j * walk.truth([t, t + 0.1]).yaw)
        later = {true.identity: there + true.position_m * turn[1] for true in walk.objects(t + 0.1)}
        moves += [
            (true.velocity_mps, ((later[true.identity] - here) / turn[0] - true.position_m) / 0.1)
            for true in walk.objects(t)
            if true.identity in later and true.detection.category == "person"
        ]
    said, found = np.array(moves).T
    assert np.median(np.abs(said)) > 0.8 and np.median(np.abs(said - found)) < 0.1
