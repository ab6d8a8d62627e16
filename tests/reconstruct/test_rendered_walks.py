"""The odometry against exact truth."""

import numpy as np
import pytest

from benchmarks.harness.scoring import score
from benchmarks.harness.stages import noisy_boxes, solve
from tests.reconstruct.walks import make_walk, solve_frames, solve_walk
from tests.video.traits import write_with_trait
from wildnav_data.settings import Settings
from wildnav_format.errors import SourceError
from wildnav_format.objects import Detection
from wildnav_sim.degrade import degrade
from wildnav_sim.encode import write_video
from wildnav_sim.spec import TurnOnSpot, Wait

HARD = {
    "narrow lens in sharp turns": {"seed": 0, "duration_s": 32, "fov_deg": 55, "camera_height_m": 1.9},
    "starting in a turn by a wall": {"seed": 2, "duration_s": 12, "fov_deg": 70, "camera_height_m": 1.5},
    "crowd going the same way": {"seed": 14, "duration_s": 12, "people_per_100m": 70, "along_share": 0.9},
    "pitched down": {"seed": 15, "duration_s": 12, "pitch_deg": 45},
    "shaking fisheye": {"seed": 16, "duration_s": 12, "shake_deg": 2, "fov_deg": 110, "distortion": -0.3},
    "turning on the spot": {"seed": 12, "duration_s": 20, "script": (TurnOnSpot(10, 4, 100),), "stops": False},
    "waiting 20 s": {"seed": 11, "duration_s": 32, "script": (Wait(6, 20),), "people_per_100m": 30},
    "robot": {"seed": 18, "duration_s": 12, "platform": "robot"},
    "drive": {"seed": 19, "duration_s": 12, "platform": "drive"},
}


@pytest.mark.parametrize("name", HARD)
@pytest.mark.slow
def test_given_only_the_height_a_hard_walk_is_kept_whole_and_right(tmp_path, name):
    walk = make_walk(**HARD[name])
    truth, solved = solve_walk(tmp_path, walk)
    segments, spans = solved.screened(None, walk.mount.height_m, walk.spec.platform)
    assert [span.verdict for span in spans] == ["kept"]
    assert score(truth, segments).metric < 0.04
    assert segments[0].lens.fov_deg == pytest.approx(walk.mount.lens.fov_deg, rel=0.04)
    for t in (3, 9):
        found, true = segments[0].pose_at(t).camera, walk.camera(t)
        assert (found.pitch_rad, found.roll_rad) == pytest.approx((true.pitch_rad, true.roll_rad), abs=0.025)


@pytest.fixture(scope="module")
def low(tmp_path_factory):
    """A camera far below the usual height, among people."""
    folder, walk = tmp_path_factory.mktemp("low"), make_walk(1, 25, fov_deg=100, camera_height_m=1.0, stops=False)
    return folder / "walk.mp4", *solve_walk(folder, walk)


def test_people_give_the_scale(low):
    _, truth, solved = low
    segments, _ = solved.screened()
    assert segments[0].scale_source == "pedestrians"
    assert score(truth, segments).metric < 0.1
    assert solved.screened(100, 1.0)[0][0].confidence.mean() > segments[0].confidence.mean()


def test_given_values_that_the_video_contradicts_stop_it_with_both_figures(low):
    with pytest.raises(SourceError, match=r"given as 1\.8 m.*about (1\.0|0\.9)\d m"):
        low[2].screened(None, 1.8)
    with pytest.raises(SourceError, match=r"given as 60°.*about (99|100|101)°"):
        low[2].screened(60)


def test_without_people_gait_gives_the_scale_a_robot_needs_telling_and_seams_leave_no_trace(low):
    video, truth, _ = low
    solved = solve(video, settings=Settings(video={"clip_s": 10}))
    segments, spans = solved.screened()
    assert len(solved.clips) == 3
    assert [span.verdict for span in spans] == ["kept"]
    assert np.diff(segments[0].t) == pytest.approx(0.1)
    assert segments[0].scale_source == "gait"
    assert score(truth, segments).metric < 0.2
    assert score(truth, segments).shape < 0.01
    with pytest.raises(SourceError, match="--camera-height"):
        solved.screened(platform="robot")


@pytest.mark.parametrize("kind", ["night", "rain", "watermark"])
@pytest.mark.slow
def test_degraded_images_still_give_the_path(tmp_path, kind):
    walk = make_walk(21, 12, stops=False)
    solved = solve_frames(tmp_path, degrade(walk.frames(), kind, 0.6))
    segments, _ = solved.screened(walk.mount.lens.fov_deg, walk.mount.height_m)
    assert score(walk.truth(walk.frame_times), segments).metric < 0.04


@pytest.mark.parametrize("trait", ["rotate_90", "mirror", "variable_rate", "non_square", "letterbox"])
@pytest.mark.slow
def test_how_a_file_is_stored_does_not_change_the_path(tmp_path, trait):
    walk = make_walk(2, 11, fov_deg=70, camera_height_m=1.5)
    video = write_with_trait(tmp_path / "walk.mp4", walk.render, 11, trait, fps=10)
    segments, _ = solve(video).screened(70, 1.5)
    assert score(walk.truth(walk.frame_times), segments).metric < 0.03


@pytest.mark.slow
def test_shots_at_different_heights_each_get_their_own_and_someone_far_below_is_no_reference(tmp_path):
    walks = [
        make_walk(seed, 14, fov_deg=80, camera_height_m=height, people_per_100m=30, stops=False)
        for seed, height in ((5, 1.7), (6, 1.3))
    ]
    detections = {14 * index + s: seen for index, walk in enumerate(walks) for s, seen in noisy_boxes(walk).items()}
    detections[5].append(Detection("person", 0.95, (0.8, 0.88, 0.805, 0.905)))
    segments, _ = solve_frames(tmp_path, (frame for walk in walks for frame in walk.frames()), detections).screened()
    assert [segment.camera_height_m for segment in segments] == pytest.approx([1.7, 1.3], rel=0.1)


@pytest.mark.slow
def test_a_wait_that_fills_a_clip_keeps_the_cameras_pitch(tmp_path):
    walk = make_walk(11, 30, pitch_deg=12, script=(Wait(12, 18),), stops=False, people_per_100m=5)
    write_video(tmp_path / "walk.mp4", walk.frames(), 10)
    (segment,), _ = solve(tmp_path / "walk.mp4", settings=Settings(video={"clip_s": 20})).screened()
    assert [segment.pose_at(t).camera.pitch_rad for t in (18, 27)] == pytest.approx([np.radians(12)] * 2, abs=0.015)
