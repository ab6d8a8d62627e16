"""Error bars, physical sense, and videos that are played at another speed."""

from dataclasses import fields, replace

import numpy as np
import pytest

from benchmarks.harness.retiming import Playback
from benchmarks.harness.scoring import check, episodes_of
from tests.reconstruct.walks import make_walk, seconds_of, solve_frames, solve_walk
from wildnav_data.reconstruct.gait import STEP_M_PER_HZ
from wildnav_data.reconstruct.motion import Motion, ScaleReference
from wildnav_data.reconstruct.scale import estimate_height
from wildnav_data.reconstruct.trajectory import HALVING_ERROR
from wildnav_sim.degrade import degrade

SMALL = {"width": 384, "height": 216, "stops": False}


def ordinary(duration_s, **spec):
    return make_walk(1, duration_s, **SMALL | {"speed_mps": 1.3, "camera_height_m": 1.5, "people_per_100m": 25} | spec)


def played(folder, walk, playback, fov_deg=None):
    segments, spans = playback.solve(folder / "walk.mp4", walk).screened(fov_deg)
    return check(walk.truth(walk.frame_times), episodes_of(segments), playback.true_time), spans


def test_an_ordinary_walk_is_confident_and_its_bar_holds_and_narrows_with_what_is_given(tmp_path):
    truth, solved = solve_walk(tmp_path, walk := ordinary(16))
    camera = walk.mount.lens.fov_deg, walk.mount.height_m
    guessed, given = (check(truth, episodes_of(solved.screened(*values).segments)) for values in ((), camera))
    assert len(guessed.confidence) == 7
    assert guessed.confidence.min() > 0.6
    assert guessed.is_covered.all()
    assert (given.expected_error_m < guessed.expected_error_m / 2).all()
    assert given.error_m.mean() < given.expected_error_m.mean() < 0.1


def test_the_further_people_and_gait_disagree_the_wider_is_the_heights_error():
    frames = np.ones(200)
    nothing = Motion(*(0 * frames for _ in fields(Motion)))
    cadence_hz, step = 1.8 * frames, 0.1 * STEP_M_PER_HZ * 1.8**2 / 1.5 * frames
    walk = replace(nothing, still=frames < 0, step_s=0.1 * frames, cadence_hz=cadence_hz, step_forward=step)

    def error(people_say_m):
        people = [ScaleReference(t, "person", people_say_m, 0.1, 3 + t % 5) for t in range(20)]
        return estimate_height(walk, people, "walk").error

    assert error(1.5) < 0.05
    assert error(1.5) < error(1.2) < HALVING_ERROR < error(0.95)


def test_metres_from_nothing_but_the_usual_height_are_not_confident(tmp_path):
    _, solved = solve_walk(tmp_path, ordinary(11, gait=0, people_per_100m=0))
    (episode, *_) = episodes_of(solved.screened().segments)
    assert episode.scale_source == "assumed"
    assert 0.25 < episode.pose_confidence < 0.5


def test_a_camera_at_knee_height_is_no_walkers_unless_the_user_says_so(tmp_path):
    truth, solved = solve_walk(tmp_path, ordinary(11, camera_height_m=0.55, gait=0, people_per_100m=40))
    segments, spans = solved.screened()
    assert not segments
    assert seconds_of(spans, "wrong_height") > 9
    assert check(truth, episodes_of(solved.screened(None, 0.55).segments)).relative_error.max() < 0.1


def test_a_walk_slowed_by_half_is_dropped_for_its_clock(tmp_path):
    checked, spans = played(tmp_path, ordinary(14, fov_deg=75), Playback(0.5, source_fps=None), 75)
    assert not len(checked.confidence)
    assert seconds_of(spans, "wrong_clock") > 10


def test_skipped_frames_give_away_a_slight_change_of_speed(tmp_path):
    checked, _ = played(tmp_path, ordinary(15, speed_mps=1.1, people_per_100m=0), Playback(1.25))
    assert checked.relative_error.min() > 0.2
    assert checked.confidence.max() < 0.5


def test_a_change_of_frame_rate_is_no_change_of_speed(tmp_path):
    checked, _ = played(tmp_path, ordinary(11, people_per_100m=0), Playback(source_fps=24))
    assert checked.confidence.min() > 0.5


@pytest.mark.slow
@pytest.mark.parametrize("playback", [Playback(1.5, source_fps=None), Playback(0.75)], ids=str)
def test_no_episode_of_a_retimed_walk_is_confident(tmp_path, playback):
    checked, _ = played(tmp_path, ordinary(20), playback)
    assert not (checked.confidence >= 0.5).any()


@pytest.mark.slow
def test_a_change_of_speed_midway_costs_only_what_follows(tmp_path):
    checked, _ = played(tmp_path, ordinary(34), Playback(1.4, from_s=20))
    assert not checked.is_misleading.any()
    assert checked.confidence[:5].min() > 0.5


@pytest.mark.slow
@pytest.mark.parametrize("speed_mps", [0.7, 1.9])
def test_slow_and_brisk_walks_keep_their_episodes(tmp_path, speed_mps):
    checked, spans = played(tmp_path, ordinary(14, speed_mps=speed_mps), Playback())
    assert [span.verdict for span in spans] == ["kept"]
    assert checked.is_covered.all()


@pytest.mark.slow
def test_the_bar_is_wider_where_the_images_are_worse(tmp_path):
    walk = ordinary(26, turns=False)
    frames = list(walk.frames())
    solved = solve_frames(tmp_path, [*frames[:130], *degrade(frames[130:], "motion_blur", 0.7)])
    first, *_, last = episodes_of(solved.screened(walk.mount.lens.fov_deg, 1.5).segments)
    assert last.expected_error_m > 1.5 * first.expected_error_m
    assert last.pose_confidence < first.pose_confidence
