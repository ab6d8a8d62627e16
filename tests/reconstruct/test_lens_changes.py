"""Edited walks, as real video files, get right labels or are dropped for their true cause."""

import functools
import math

import numpy as np
import pytest

from benchmarks.harness import edits
from benchmarks.harness.scoring import score
from benchmarks.harness.stages import solve
from tests.reconstruct.walks import make_walk, seconds_of, solve_frames, verdict_at
from wildnav_data.settings import resolve_settings
from wildnav_sim.spec import Wait

HEIGHT_M = 1.5


@functools.cache
def original(duration_s):
    walk = make_walk(2, duration_s, fov_deg=80, camera_height_m=HEIGHT_M, stops=False)
    return walk, functools.cache(walk.render)


def edited(folder, edit, duration_s=24, settings=None):
    """The true path, the segments and the spans. The height is given, so that every error is the lens's."""
    walk, render = original(max(duration_s, 24))
    video = edit.write(folder / "edited.mp4", render, duration_s)
    return walk.truth(walk.frame_times), *solve(video, settings=settings).screened(height_m=HEIGHT_M)


def assert_parts_have_their_lenses(truth, segments, factor):
    before, after = segments
    assert math.log(after.lens.focal / before.lens.focal) == pytest.approx(math.log(factor), abs=0.08)
    assert all(score(truth, [segment]).metric < 0.1 for segment in segments)


@pytest.mark.parametrize(
    ("factor", "over_s"),
    [(1.5, 0), (1.6, 2), *(pytest.param(*zoom, marks=pytest.mark.slow) for zoom in [(1.2, 0), (0.5, 0)])],
)
def test_each_side_of_a_switch_or_a_quick_zoom_gets_its_own_lens(tmp_path, factor, over_s):
    truth, segments, spans = edited(tmp_path, edits.zoom(factor, over_s, at_s=11))
    assert verdict_at(spans, 10.95 + over_s / 2) == "zoom"
    assert seconds_of(spans, "kept") > 24 - over_s - 1.5
    assert_parts_have_their_lenses(truth, segments, factor)


@pytest.mark.slow
@pytest.mark.parametrize("factor", [1.6, 0.6])
def test_a_slow_zoom_is_cut_out(tmp_path, factor):
    truth, segments, spans = edited(tmp_path, edits.zoom(factor, 20, at_s=14), 48)
    assert {verdict_at(spans, t) for t in range(16, 33)} == {"zoom"}
    # It may have begun earlier, or ended later, than it was seen to.
    before, after = (segment.confidence for segment in segments)
    assert max(before[-1], after[0]) < 0.4
    assert min(before[0] - before[-1], after[-1] - after[0]) > 0.1
    assert_parts_have_their_lenses(truth, segments, factor)


@pytest.mark.slow
def test_a_straight_glide_behind_a_walker_is_no_zoom(tmp_path):
    walk = make_walk(33, 24, stops=False, turns=False, gait=0, camera_height_m=1.4)
    segments, spans = solve_frames(tmp_path, walk.frames()).screened(height_m=1.4)
    assert seconds_of(spans, "kept") > 23
    assert np.median(segments[0].confidence) > 0.5


@pytest.mark.slow
@pytest.mark.parametrize("at_s", [10, 13])
def test_a_switch_that_two_clips_see_is_counted_once(tmp_path, at_s):
    settings = resolve_settings({"video": {"clip_s": 12}})
    truth, segments, _ = edited(tmp_path, edits.zoom(1.5, at_s=at_s + 0.5), settings=settings)
    assert_parts_have_their_lenses(truth, segments, 1.5)


@pytest.mark.slow
def test_a_small_switch_during_a_stop_is_found(tmp_path):
    walk = make_walk(2, 30, fov_deg=80, camera_height_m=HEIGHT_M, stops=False, script=(Wait(12, 5),))
    video = edits.zoom(1.2, at_s=14).write(tmp_path / "edited.mp4", walk.render, 30)
    segments, _ = solve(video).screened(height_m=HEIGHT_M)
    assert_parts_have_their_lenses(walk.truth(walk.frame_times), segments, 1.2)


def test_an_off_centre_crop_keeps_its_optical_axis(tmp_path):
    truth, [segment], _ = edited(tmp_path, edits.crop(0.34, 0.34, 0.66, 0.66), 16)
    assert segment.lens.project(np.array([0.0, 0, 1])) == pytest.approx([0.16 / 0.66] * 2, abs=0.04)
    assert score(truth, [segment]).metric < 0.1


@pytest.mark.parametrize(
    ("edit", "verdict"),
    [
        (edits.stretch(4 / 3), "stretched"),
        (edits.upside_down(), "not_upright"),
        pytest.param(edits.stretch(3 / 4), "stretched", marks=pytest.mark.slow),
        pytest.param(edits.roll(-90), "not_upright", marks=pytest.mark.slow),
    ],
)
def test_an_image_that_no_lens_describes_is_dropped_for_that(tmp_path, edit, verdict):
    _, _, spans = edited(tmp_path, edit, 16)
    assert {span.verdict for span in spans} == {verdict}


def test_a_walk_is_kept_until_the_camera_is_rolled(tmp_path):
    truth, segments, spans = edited(tmp_path, edits.roll(90, 1, at_s=14), 22)
    assert [verdict_at(spans, t) for t in (5, 16, 21)] == ["kept", "not_upright", "not_upright"]
    assert score(truth, segments).metric < 0.1


@pytest.mark.slow
def test_a_real_phone_that_is_rolled(footage):
    _, spans = solve(footage / "tours/portrait_then_rolled.mp4").screened()
    assert [verdict_at(spans, t) for t in (5, 17, 20, 24)] == ["kept", *["not_upright"] * 3]


@pytest.mark.slow
@pytest.mark.parametrize("clip", ["walks/dusk_garden_stabilised.mp4", "walks/snowy_campus_3fps.mp4"])
def test_a_stabiliser_or_a_skipped_frame_is_no_zoom(footage, clip):
    _, spans = solve(footage / clip).screened()
    assert not {span.verdict for span in spans} & {"zoom", "stretched", "not_upright"}
