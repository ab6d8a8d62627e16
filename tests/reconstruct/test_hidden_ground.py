"""Walks in which the ground, or the whole view, is hidden for a while."""

import numpy as np
import pytest

from benchmarks.harness.obstructions import HiddenGround, PassingBus
from benchmarks.harness.scoring import score
from benchmarks.hidden_ground import solve_obstructed
from tests.reconstruct.walks import make_walk, seconds_of
from wildnav_data.perceive.vocabulary import URBAN
from wildnav_data.reconstruct.points import PERSON_WEIGHT, track_weights
from wildnav_data.reconstruct.tracks import Tracks
from wildnav_format.camera import Lens
from wildnav_format.objects import Detection
from wildnav_sim.spec import Wait


def obstructed(folder, obstruction, seed, duration_s, **spec):
    walk = make_walk(seed, duration_s, **{"width": 384, "height": 216, "stops": False, "pitch_deg": 0} | spec)
    return walk, walk.truth(walk.frame_times), solve_obstructed(folder / "walk.mp4", walk, obstruction)


def test_steps_give_a_walker_the_scale_where_the_ground_never_shows_and_give_a_robot_none(tmp_path):
    _, truth, solved = obstructed(tmp_path, HiddenGround(), 33, 14, camera_height_m=1.1, people_per_100m=0)
    for height_m in (None, 1.1):
        (segment,), _ = solved.screened(None, height_m)
        assert score(truth, [segment]).metric < 0.2
        assert score(truth, [segment]).shape < 0.05
        assert segment.confidence.max() < 0.7
    segments, spans = solved.screened(None, 1.1, "robot")
    assert not segments
    assert seconds_of(spans, "no_ground") > 10


@pytest.mark.parametrize("obstruction", [HiddenGround(3, 13), PassingBus(6, 0.3, 0.95)], ids=["no ground", "bus"])
@pytest.mark.slow
def test_a_wait_is_kept_with_its_braking(tmp_path, obstruction):
    walk, truth, solved = obstructed(tmp_path, obstruction, 701, 17, script=(Wait(6, 5),))
    segments, spans = solved.screened(walk.mount.lens.fov_deg, walk.mount.height_m)
    assert [span.verdict for span in spans] == ["kept"]
    assert score(truth, segments).metric < 0.05


@pytest.mark.slow
def test_a_bus_that_fills_the_view_is_not_our_own_motion(tmp_path):
    walk, truth, solved = obstructed(tmp_path, PassingBus(4, 0, 1), 33, 20)
    segments, _ = solved.screened(walk.mount.lens.fov_deg, walk.mount.height_m)
    assert segments[-1].t[-1] > 19
    assert score(truth, segments).metric < 0.05


@pytest.mark.slow
def test_a_narrow_lens_on_a_straight_walk_is_told_by_steps_that_are_too_short(tmp_path):
    spec = {"fov_deg": 30, "pitch_deg": 5, "turns": False, "shake_deg": 0, "obstacles_per_100m": 0}
    _, truth, solved = obstructed(tmp_path, None, 41, 14, people_per_100m=40, **spec)
    segments, _ = solved.screened()
    assert segments[0].lens.fov_deg < 40
    assert score(truth, segments).metric < 0.25


def test_a_persons_box_spares_what_is_beside_the_head_and_covers_tracks_between_detections():
    on_person = [(0.5 + 0.01 * i, 0.6) for i in range(5)]
    beside_head, limb, ground = (0.41, 0.22), (0.5, 0.7), (0.65, 0.7)
    lengths, first = np.array([11] * 6 + [3, 3]), np.array([0] * 6 + [4, 4])
    xy = np.repeat((np.array([*on_person, beside_head, limb, ground]) - 0.5) * Lens(1, 1).extent, lengths, axis=0)
    t, unused = np.arange(11) / 10, np.zeros(11)
    tracks = Tracks(1, t, unused, unused, unused, first, np.append(0, np.cumsum(lengths)), xy.astype("f"), unused)
    weights = track_weights(tracks, {0: [Detection("person", 0.9, (0.4, 0.2, 0.6, 0.9))], 1: []}, URBAN)
    assert weights == pytest.approx([PERSON_WEIGHT] * 5 + [1, PERSON_WEIGHT, 1])
