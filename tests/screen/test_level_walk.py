"""The rules that join the scene with the geometry: on made-up evidence, and on real footage with the real model."""

from dataclasses import fields, replace

import numpy as np
import pytest

from benchmarks.harness.editing import player
from benchmarks.harness.edits import upside_down
from benchmarks.harness.stages import Solved
from benchmarks.screening import slowed
from tests.reconstruct.walks import seconds_of, verdict_at
from wildnav_data.perceive.scene import GRID_CELLS, PLACE, SCENE_STRIDE_S, VIEWPOINT, Scene
from wildnav_data.reconstruct.motion import Motion
from wildnav_data.reconstruct.series import stretches
from wildnav_data.screen.level_walk import level_walk_masks
from wildnav_data.screen.seen import seen_in
from wildnav_data.screen.settings import ScreenSettings
from wildnav_data.settings import resolve_settings
from wildnav_format.camera import Lens

T = np.arange(400) / 10
NO_STAIRS = np.zeros((GRID_CELLS, GRID_CELLS))


def during(start_s, end_s):
    return (start_s <= T) & (end_s > T)


def shot(still=None, **values):
    """Straight on at 0.8 camera heights a second, with steps and without sway."""
    still = np.zeros(len(T), bool) if still is None else still
    usual = {"t": T, "step_s": 0.1, "step_forward": 0.08 * ~still, "flat_ahead": 1}
    usual |= {"cadence_hz": 1.8 * ~still, "bob": 0.008}
    columns = {field.name: np.zeros(len(T)) + (usual | values).get(field.name, 0) for field in fields(Motion)}
    return replace(Motion(**columns), still=still, lens=np.tile(Lens.from_fov(16 / 9, 70).parameters, (len(T), 1)))


def flagged(motion, stairs=lambda second: NO_STAIRS, has_scale=False, platform="walk", **shows):
    """Each verdict's intervals, in whole seconds. `shows` holds probabilities, for the shot or for each frame."""
    answers = {answer: np.zeros(len(T)) + shows.get(answer, 0) for answer in (*VIEWPOINT, *PLACE, "rotated")}
    scenes = {
        second: Scene(np.zeros(1), {answer: p[10 * second] for answer, p in answers.items()}, stairs(second))
        for second in range(0, 40, SCENE_STRIDE_S)
    }
    masks = level_walk_masks(motion, platform, ScreenSettings(), seen_in(motion, 16 / 9, scenes), has_scale)
    return {
        verdict: [(round(T[run.start]), round(T[run.stop - 1])) for run in stretches(mask)]
        for verdict, mask in masks.items()
        if mask.any()
    }


def stairs_in(rows, columns, probability=1.0):
    """In view from 10 to 16 s."""
    cells = NO_STAIRS.copy()
    cells[rows, columns] = probability
    return lambda second: cells * (10 <= second <= 16)


def test_stairs_count_only_where_the_path_goes_and_when_it_gets_there():
    assert not flagged(shot(), stairs_in(slice(None), slice(0, 2)))
    assert not flagged(shot(), stairs_in(slice(0, 4), slice(None)))
    ((start_s, end_s),) = flagged(shot(), stairs_in(slice(4, None), 3))["stairs"]
    assert 10 < start_s < 14 and 19 < end_s < 25


def test_a_slope_needs_the_sight_of_stairs_and_then_carries_them_over_a_landing():
    hill = shot(slope_rad=np.radians(11) * (during(14, 22) | during(25, 30)))
    doubtful = stairs_in(slice(4, None), 3, 0.55)
    assert not flagged(hill) and not flagged(shot(), doubtful)
    assert [end_s for _, end_s in flagged(hill, doubtful)["stairs"]] == [30]
    assert level_walk_masks(hill, "walk", ScreenSettings(), None, False)["stairs"][during(14, 22)].all()


def test_a_steep_path_is_dropped_whatever_the_model_sees():
    steep = shot(slope_rad=np.radians(30) * during(14, 22), cadence_hz=0, flat_ahead=0)
    assert flagged(steep)["stairs"] == [(14, 22)]
    assert flagged(shot(slope_rad=np.radians(30) * during(14, 16))) == {"unreliable": [(14, 16)]}


def test_rough_or_hidden_ground_is_dropped_only_without_the_model():
    for motion, verdict in (shot(rough_underfoot=0.5), "stairs"), (shot(flat_ahead=0, cadence_hz=0), "no_ground"):
        assert not flagged(motion)
        assert level_walk_masks(motion, "walk", ScreenSettings(), None, False)[verdict].all()


def test_a_road_is_walked_if_there_are_steps_even_through_a_long_wait():
    assert not flagged(shot(still=during(8, 32)), vehicle=0.95)
    assert flagged(shot(still=during(8, 32), cadence_hz=0), vehicle=0.95) == {"wrong_motion": [(0, 40)]}
    assert not flagged(shot(cadence_hz=0), platform="drive", vehicle=0.95)


def test_a_hint_of_a_ride_is_enough_for_a_camera_that_glides_with_no_known_scale():
    gliding = shot(cadence_hz=0)
    assert flagged(gliding, off_ground=0.2) == {"no_ground": [(0, 40)]}
    assert not flagged(gliding, off_ground=0.2, has_scale=True)
    assert not flagged(shot(cadence_hz=0, step_left=0.005 * np.sin(2 * np.pi * 0.9 * T)), off_ground=0.2)


def test_the_jitter_of_a_ride_that_creeps_is_neither_steps_nor_sway():
    jitter = np.random.default_rng(0).normal(0, 0.0004, len(T))
    assert flagged(shot(step_forward=0.007, step_left=jitter, bob=0.001), vehicle=0.3) == {"wrong_motion": [(0, 40)]}


def test_a_door_is_a_change_between_indoors_and_outdoors_that_lasts():
    assert flagged(shot(), indoors=during(9, 21)) == {"doorway": [(8, 10), (20, 22)]}
    assert not flagged(shot(), indoors=during(9, 11))


@pytest.mark.parametrize(("answer", "verdict"), [("elevator", "elevator"), ("escalator", "stairs")])
def test_standing_in_what_moves_is_no_wait(answer, verdict):
    ((start_s, end_s),) = flagged(shot(still=during(11, 29)), **{answer: during(11, 29)})[verdict]
    assert (start_s, end_s) == pytest.approx((11, 29), abs=1)


def test_a_passer_by_is_no_close_up_and_a_selfie_is():
    passed = shot(subject_share=0.6 * during(10, 13))
    assert not flagged(passed)
    assert flagged(passed, selfie=0.2) == {"close_up": [(10, 13)]}
    assert flagged(shot(), selfie=0.9) == {"close_up": [(0, 40)]}


def test_a_rotated_image_counts_when_it_lasts():
    assert flagged(shot(), rotated=during(21, 40)) == {"not_upright": [(21, 40)]}
    assert not flagged(shot(), rotated=during(9, 11))


def screened(video):
    return Solved(video, {}, resolve_settings()).screened().spans


@pytest.mark.slow
def test_city_stairs_are_dropped_and_the_alley_above_them_is_kept(footage):
    spans = screened(footage / "tours/stairs_then_alley.mp4")
    assert [t for t in (*range(3, 35), *range(74, 84)) if verdict_at(spans, t) == "kept"] == []
    assert {verdict_at(spans, t) for t in range(39, 68)} == {"kept"}


@pytest.mark.slow
def test_an_upside_down_walk_that_shows_no_ground_is_not_published_mirrored(footage, tmp_path):
    frame_at, _ = player(footage / "tours/dense_crowd.mp4", length_s=12)
    spans = screened(upside_down().write(tmp_path / "flipped.mp4", frame_at, 12))
    assert seconds_of(spans, "not_upright") > 11


@pytest.mark.slow
def test_shop_doors_cost_a_moment_each(footage):
    spans = screened(footage / "tours/through_shop_doors.mp4")
    assert [verdict_at(spans, t) for t in (7, 19)] == ["doorway"] * 2
    assert seconds_of(spans, "doorway") < 5 and not seconds_of(spans, "stairs")


@pytest.mark.slow
def test_rides_at_a_walkers_pace_are_dropped(footage, tmp_path):
    assert seconds_of(screened(footage / "rides/low_drone_river.mp4"), "no_ground") > 14
    bicycle = slowed(footage / "reject/bicycle_road.mp4", tmp_path / "slow.mp4", 4, 14)
    assert seconds_of(screened(bicycle), "wrong_motion") > 13
