from dataclasses import replace

import numpy as np
import pytest

from tests.reconstruct.gps_walks import odometry, received, route
from wildnav_data.reconstruct.gps import gps_evidence, height_from_gps
from wildnav_data.reconstruct.motion import Break
from wildnav_data.reconstruct.trajectory import Height
from wildnav_data.telemetry.fixes import Gps, relative_fixes

HEIGHT_M = 1.3
SEEN = Height(1.4, 0.11, "gait")
SEEDS = range(100, 130)


def walk(seed, duration_s, margin_s=0, turns=True, rate=1, **receiver):
    """The video's motion, and fixes that start `margin_s` before it."""
    rng, video_s = np.random.default_rng(seed), np.arange(0, duration_s, 0.1)
    t, path_m = route(rng, duration_s * rate + 2 * margin_s, turns)
    motion = odometry(video_s, np.interp(margin_s + rate * video_s, t, path_m), HEIGHT_M, rng)
    return motion, relative_fixes(received(t[::10], path_m[::10], rng, **receiver))


def evidence(motion, gps, seen=SEEN):
    return gps_evidence(motion, np.ones(len(motion.t), bool), gps, seen)


def misses(cases):
    """The errors of the heights that GPS gives, and those that it states."""
    heights = [height_from_gps(evidence(motion, gps).references) for motion, gps in cases]
    return np.reshape([(np.log(height.metres / HEIGHT_M), height.error) for height in heights if height], (-1, 2)).T


def in_camera(seed, *args, **kwargs):
    motion, fixes = walk(seed, *args, **kwargs)
    return motion, Gps(fixes)


def logged(seed, *args, created_s=None, **kwargs):
    motion, fixes = walk(seed, *args, **kwargs)
    return motion, Gps(None, fixes, created_s)


@pytest.mark.parametrize(
    ("make", "values", "largest"),
    [
        (in_camera, {"duration_s": 15, "speed_noise_mps": 0.08}, 0.03),
        (in_camera, {"duration_s": 120}, 0.05),
        (logged, {"duration_s": 420, "margin_s": 400}, 0.03),
        (logged, {"duration_s": 240, "jitter_m": 3}, 0.03),
        (logged, {"duration_s": 60, "margin_s": 500, "turns": False, "created_s": 500 - 7 * 3600 - 99}, 0.07),
    ],
    ids=["speeds", "positions", "a long log without dates", "jitter that triples the length", "another time zone"],
)
def test_good_gps_gives_the_height_within_the_error_that_it_states(make, values, largest):
    actual, stated = misses(make(seed, **values) for seed in SEEDS)
    assert len(actual) >= 0.8 * len(SEEDS)
    assert np.sqrt(np.mean(actual**2)) < largest
    assert np.mean(np.abs(actual) < 2 * stated) >= 0.9


@pytest.mark.parametrize("receiver", [{"drift_m": 15}, {"drift_m": 15, "speed_noise_mps": 1}])
def test_multipath_is_ignored_or_outweighed(receiver):
    _, stated = misses(in_camera(seed, 60, **receiver) for seed in SEEDS)
    assert not (stated < SEEN.error).any()


def test_a_receiver_that_wanders_or_freezes_gives_no_height():
    (motion, fixes), rng = walk(0, 60), np.random.default_rng(0)
    wandering = relative_fixes(received(fixes.t, np.zeros(len(fixes.t)), rng, 5, speed_noise_mps=0.3))
    frozen = replace(fixes, position_m=0 * fixes.position_m, speed_mps=0 * fixes.t)
    standing = odometry(motion.t, rng.normal(0, 0.01, len(motion.t)) + 0j, HEIGHT_M, rng)
    for own, bad in (standing, wandering), (standing, fixes), (motion, frozen):
        assert not evidence(own, Gps(bad, bad), None).references


def test_speeds_that_the_positions_contradict_are_not_believed():
    motion, fixes = walk(0, 60, speed_noise_mps=0.05)
    assert not evidence(motion, Gps(replace(fixes, speed_mps=fixes.speed_mps * 3.6)), None).references


@pytest.mark.parametrize(
    "values",
    [{"duration_s": 240}, {"duration_s": 60, "margin_s": 900}, {"duration_s": 60, "margin_s": 30, "turns": False}],
)
def test_the_log_of_another_walk_is_ignored(values):
    for seed in SEEDS[:8]:
        found = evidence(walk(seed, **values)[0], logged(seed + 1000, **values)[1])
        assert not found.references
        assert not found.wrong_clock.any()


def test_a_straight_log_that_only_its_length_ties_to_the_video_counts_less_the_more_it_disagrees():
    motion, fixes = walk(0, 60, turns=False, drift_m=0)
    same, faster, cycled = (
        height_from_gps(evidence(motion, Gps(None, replace(fixes, position_m=fixes.position_m * factor))).references)
        for factor in (1, 1.35, 3)
    )
    assert same.error < SEEN.error < faster.error
    assert cycled is None


def test_each_take_of_an_edited_video_finds_its_own_place_in_the_log():
    motion, fixes = walk(3, 600)
    edited = replace(motion[(motion.t < 200) | (motion.t >= 400)], t=motion.t[:4000])
    edited.breaks[2000] = Break.CUT
    references = evidence(edited, Gps(None, fixes)).references
    for take in [each for each in references if each.t < 200], [each for each in references if each.t > 200]:
        assert height_from_gps(take).metres == pytest.approx(HEIGHT_M, rel=0.06)


@pytest.mark.parametrize("rate", [0.5, 1.2, 5])
def test_the_cameras_own_gps_shows_a_change_of_speed(rate):
    motion, fixes = walk(0, 30, rate=rate, speed_noise_mps=0.1)
    found = evidence(motion, Gps(replace(fixes, t=fixes.t / rate)))
    assert found.wrong_clock.all()
    assert not found.references


def test_only_the_sped_up_part_is_dropped_and_leap_seconds_drop_nothing():
    motion, fixes = walk(0, 90, speed_noise_mps=0.1)
    clock_s = fixes.clock_s - 3 * (fixes.t > 20) + 4 * np.maximum(fixes.t - 60, 0)
    clock_s += np.random.default_rng(0).uniform(-0.06, 0.06, len(clock_s))
    wrong = evidence(motion, Gps(replace(fixes, clock_s=clock_s))).wrong_clock
    assert not wrong[motion.t < 55].any()
    assert wrong[motion.t > 60].all()


def test_a_log_shows_most_time_lapses_by_their_turns_and_lends_none_its_scale():
    found = [evidence(*logged(seed, 50, rate=3), Height(1.5, 0.18, "assumed")) for seed in SEEDS[:10]]
    assert sum(each.wrong_clock.all() for each in found) >= 6
    assert not any(each.references for each in found)
