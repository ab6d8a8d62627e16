from dataclasses import replace

import numpy as np
import pytest

from tests.episodes.walks import cut, path, posed_frames


def episode(speeds_mps, confidences):
    frames = posed_frames(path(np.broadcast_to(speeds_mps, 9)))
    pairs = zip(frames, np.broadcast_to(confidences, 10), strict=True)
    (only,) = cut([replace(frame, confidence=confidence) for frame, confidence in pairs])
    return only


def test_the_bar_holds_nine_times_in_ten_for_the_scale_errors_that_the_confidence_stands_for():
    walk = episode(1.3, 0.5)
    errors_m = np.abs(np.random.default_rng(0).normal(0, 0.15, 10_000)) * walk.future[:, 0].mean()
    assert np.mean(errors_m < walk.expected_error_m) == pytest.approx(0.9, abs=0.02)
    assert walk.pose_confidence == pytest.approx(0.5)


def test_a_standstill_has_a_small_bar_and_a_stop_a_larger_one():
    standing, stopping, walking = (episode(speeds, 0.7) for speeds in (0, [1.3] * 5 + [0] * 4, 1.3))
    assert 0 < standing.expected_error_m < 0.05 < stopping.expected_error_m < walking.expected_error_m / 2
    assert standing.pose_confidence == pytest.approx(0.7)


def test_a_doubtful_step_costs_more_the_more_waypoints_follow_it():
    first, last = (episode(1.3, np.where(np.arange(10) == frame, 0.1, 0.9)) for frame in (5, 9))
    assert first.expected_error_m > 2 * last.expected_error_m
    assert first.pose_confidence < 0.5 < last.pose_confidence


def test_a_doubtful_history_costs_confidence_but_leaves_the_futures_bar():
    doubtful = episode(1.3, [0.2] * 5 + [0.9] * 5)
    assert doubtful.expected_error_m == pytest.approx(episode(1.3, 0.9).expected_error_m)
    assert doubtful.pose_confidence == pytest.approx(0.2)


def test_no_confidence_at_all_still_gives_a_finite_bar():
    assert 10 < episode(1.3, 0).expected_error_m < np.inf
