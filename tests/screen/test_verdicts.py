from itertools import pairwise

import numpy as np
import pytest

from benchmarks.harness.editing import player, spliced
from benchmarks.harness.stages import solve
from tests.reconstruct.walks import make_walk, seconds_of, solve_frames, solve_walk, verdict_at
from wildnav_data.screen.spans import KEPT, Span
from wildnav_data.screen.verdicts import steps_within, with_details
from wildnav_format.objects import Detection
from wildnav_sim.spec import LookAside, Wait, WalkBackwards

REJECTS = {
    "hard_cuts.mp4": "cut",
    "dissolve_boat_to_drone.mp4": "no_ground",
    "stairs_forest_up.mp4": "stairs",
    "elevator_inside.mp4": "static_camera",
    "tripod_pedestrians.mp4": "static_camera",
    "car_road.mp4": "wrong_motion",
    "bicycle_road.mp4": "wrong_motion",
    "backward_facing_hikers.m4v": "backward",
}


@pytest.fixture(scope="module")
def streets():
    """Two different walks, as lists of frames."""
    return [list(make_walk(seed, 26, stops=False).frames()) for seed in (31, 32)]


def spans_of(folder, frames, detections=None):
    solved = solve_frames(folder, frames, detections)
    segments, spans = solved.screened()
    assert (spans[0].start_s, spans[-1].end_s) == (0, solved.info.duration_s)
    assert all(one.start_s < one.end_s == other.start_s for one, other in pairwise(spans))
    assert len(segments) == sum(span.verdict == "kept" for span in spans)
    return spans


def only_dropped(spans):
    (span,) = (span for span in spans if span.verdict != "kept")
    return span


@pytest.mark.parametrize("name", REJECTS)
def test_footage_that_is_no_walk_is_dropped_for_what_it_is(footage, name):
    segments, spans = solve(footage / "reject" / name).screened()
    assert not segments
    assert seconds_of(spans, REJECTS[name]) > (0.3 if name.startswith("hard") else 7)


@pytest.mark.slow
def test_pieces_of_such_footage_cost_a_walk_only_themselves(footage, tmp_path):
    walk, _ = player(footage / "walks/dusk_garden_stabilised.mp4")
    car, stairs = (player(footage / f"reject/{name}.mp4")[0] for name in ("car_road", "stairs_forest_up"))
    spans = spans_of(tmp_path, spliced([(walk, 0, 12), (car, 0, 4), (walk, 7, 19), (stairs, 0, 12)]))
    kept = [(span.start_s, span.end_s) for span in spans if span.verdict == "kept"]
    assert np.array(kept) == pytest.approx(np.array([(0, 12), (16, 28)]), abs=0.3)


def test_a_cut_costs_one_frame(streets, tmp_path):
    span = only_dropped(spans_of(tmp_path, streets[0][:110] + streets[1][:110]))
    assert (span.verdict, span.start_s, span.end_s) == ("cut", pytest.approx(10.9), pytest.approx(11))


def test_a_jump_down_the_same_street_is_never_bridged(tmp_path):
    walk = make_walk(33, 24, stops=False, turns=False, gait=0, camera_height_m=1.4)
    solved = solve_frames(tmp_path, (walk.render(t) for t in walk.frame_times if not 11 <= t < 12.5))
    # With neither steps nor the scene model, only a given height tells a robot from a low drone.
    assert seconds_of(solved.screened().spans, "wrong_motion") > 20
    spans = solved.screened(height_m=walk.spec.camera_height_m).spans
    assert verdict_at(spans, 10.95) != "kept"
    assert seconds_of(spans, "kept") > 20


@pytest.mark.parametrize("frames", [5, 20])
@pytest.mark.slow
def test_a_dissolve_is_dropped(streets, tmp_path, frames):
    shares = np.linspace(0, 1, frames + 2)[1:-1]
    blend = [
        (streets[0][115 + i] * (1 - share) + streets[1][i] * share).astype(np.uint8) for i, share in enumerate(shares)
    ]
    spans = spans_of(tmp_path, streets[0][:115] + blend + streets[1][frames : frames + 115])
    assert verdict_at(spans, 11.45 + frames / 20) == "dissolve"
    assert seconds_of(spans, "kept") > 21


@pytest.mark.slow
def test_darkness_ends_a_segment(streets, tmp_path):
    frames = [frame * (not 110 <= i < 130) for i, frame in enumerate(streets[0][:240])]
    spans = spans_of(tmp_path, frames)
    assert verdict_at(spans, 12) == "tracking_lost"
    assert seconds_of(spans, "kept") == pytest.approx(22, abs=0.5)


def test_a_person_who_fills_the_image_is_a_close_up(streets, tmp_path):
    detections = {second: [Detection("person", 0.9, (0.2, 0, 0.8, 1))] for second in (12, 13, 14)}
    spans = spans_of(tmp_path, streets[0][:160], detections)
    assert [verdict_at(spans, t) for t in (11, 13)] == ["kept", "close_up"]


def test_a_time_lapse_is_no_walk(streets, tmp_path):
    assert seconds_of(spans_of(tmp_path, streets[0][::2]), "wrong_motion") > 10


@pytest.mark.parametrize(("count", "verdict"), [(2, "tracking_lost"), (60, "too_short")])
def test_a_moment_of_video_gives_spans_and_no_path(streets, tmp_path, count, verdict):
    assert [span.verdict for span in spans_of(tmp_path, streets[0][:count])] == [verdict]


def test_a_frozen_frame_is_not_a_wait(streets, tmp_path):
    assert [span.verdict for span in spans_of(tmp_path, streets[0][:1] * 120)] == ["static_camera"]


@pytest.mark.slow
def test_looking_aside_and_backing_up_cost_their_own_time(tmp_path):
    walk = make_walk(13, 32, script=(LookAside(10, 6, 70), WalkBackwards(26, 5)), stops=False)
    _, spans = solve_walk(tmp_path, walk)[1].screened()
    assert [verdict_at(spans, t) for t in (9.5, 13, 16.5, 29)] == ["kept", "looking_away", "kept", "backward"]


@pytest.mark.slow
def test_an_image_held_during_a_walk_is_not_a_stop(streets, tmp_path):
    span = only_dropped(spans_of(tmp_path, streets[0][:110] + streets[0][109:110] * 40 + streets[0][110:220]))
    assert (span.verdict, span.start_s, span.end_s) == ("missing_frames", pytest.approx(10.9), pytest.approx(15))


def test_a_video_padded_with_repeated_frames_is_still_a_walk(streets, tmp_path):
    assert seconds_of(spans_of(tmp_path, (streets[0][i // 2 * 2] for i in range(130))), "kept") > 12


@pytest.mark.slow
def test_a_car_that_waits_at_a_light_is_no_walk(tmp_path):
    walk = make_walk(19, 26, platform="drive", script=(Wait(8, 12),), stops=False)
    segments, spans = solve_walk(tmp_path, walk)[1].screened()
    assert not segments
    assert verdict_at(spans, 14) == "wrong_motion"


def test_an_interval_takes_exactly_the_steps_that_overlap_it():
    rng = np.random.default_rng(0)
    for _ in range(300):
        t = np.sort(rng.choice(40, 15, replace=False)) / 2
        start_s, end_s = np.sort(rng.choice(44, 2, replace=False)) / 2
        taken = np.zeros(len(t), bool)
        taken[steps_within(t, Span(start_s, end_s, "doorway"))] = True
        assert (taken[1:] == ((t[:-1] < end_s) & (t[1:] > start_s))).all()


def test_only_the_spans_that_an_interval_caused_name_it():
    spans = [Span(0, 2, "stairs", "steps"), Span(2, 20, KEPT), Span(20, 23, "stairs", "steps")]
    details = [span.detail for span in with_details(spans, [Span(20.5, 22.5, "stairs", "seen")])]
    assert details == ["steps", "", "steps (seen)"]
    twice = [Span(20, 21, "stairs", "seen"), Span(22, 23, "stairs", "seen")]
    assert with_details(spans, twice)[2].detail == "steps (seen)"
