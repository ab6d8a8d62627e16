"""Error bars, physical sense, and videos that are played at another speed."""

from dataclasses import replace

import pytest

from benchmarks.harness.retiming import Playback
from benchmarks.harness.scoring import check, episodes_of
from benchmarks.harness.stages import noisy_boxes, solve
from tests.reconstruct.walks import make_walk, seconds_of, solve_frames, solve_walk
from wildnav_sim.degrade import degrade

SMALL = {"width": 384, "height": 216, "stops": False}


def ordinary(duration_s, **spec):
    return make_walk(1, duration_s, **SMALL | {"speed_mps": 1.3, "camera_height_m": 1.5, "people_per_100m": 25} | spec)


def played(folder, walk, playback):
    segments, spans = playback.solve(folder / "walk.mp4", walk).screened()
    return check(walk.truth(walk.frame_times), episodes_of(segments), playback.true_time), spans


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder, walk = tmp_path_factory.mktemp("clean"), ordinary(16)
    return walk, folder / "walk.mp4", *solve_walk(folder, walk)


def test_an_ordinary_walk_is_confident_and_its_bar_holds_and_narrows_with_what_is_given(clean):
    walk, _, truth, solved = clean
    camera = walk.mount.lens.fov_deg, walk.mount.height_m
    guessed, given = (check(truth, episodes_of(solved.screened(*values).segments)) for values in ((), camera))
    assert len(guessed.confidence) == 7
    assert guessed.confidence.min() > 0.6
    assert guessed.is_covered.all()
    assert (given.expected_error_m < guessed.expected_error_m / 2).all()
    assert given.error_m.mean() < given.expected_error_m.mean() < 0.1


def test_people_who_contradict_the_gait_cost_the_confidence(clean):
    """Boxes that are half as large again put the camera far too low."""
    walk, video, truth, _ = clean

    def enlarged(found):
        left, top, right, bottom = found.box
        return replace(found, box=(left, top - 0.5 * (bottom - top), left + 1.5 * (right - left), bottom))

    boxes = {second: list(map(enlarged, seen)) for second, seen in noisy_boxes(walk).items()}
    checked = check(truth, episodes_of(solve(video, boxes).screened().segments))
    assert checked.relative_error.min() > 0.2
    assert checked.confidence.max() < 0.5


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
    checked, spans = played(tmp_path, ordinary(14), Playback(0.5, source_fps=None))
    assert not len(checked.confidence)
    assert seconds_of(spans, "wrong_clock") > 10


def test_skipped_frames_give_away_a_slight_change_of_speed(tmp_path):
    checked, _ = played(tmp_path, ordinary(15, speed_mps=1.1, people_per_100m=0), Playback(1.25))
    assert checked.relative_error.min() > 0.2
    assert checked.confidence.max() < 0.5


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
