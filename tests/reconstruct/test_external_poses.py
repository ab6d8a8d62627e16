"""Pose files against one rendered walk, through the ground plane and screening."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from tests.reconstruct.truth import label_errors, tum_rows
from wildnav_data.reconstruct.calibration import calibrate
from wildnav_data.reconstruct.estimate import motion_from_runs
from wildnav_data.reconstruct.external_poses import explain_mismatch, external_runs, mostly_mismatched
from wildnav_data.reconstruct.refinement import odometry_runs
from wildnav_data.reconstruct.settings import ReconstructSettings
from wildnav_data.reconstruct.solve import solve_clip
from wildnav_data.reconstruct.tracker import Tracker
from wildnav_data.reconstruct.tum import read_tum
from wildnav_data.screen.settings import ScreenSettings
from wildnav_data.screen.verdicts import screen_video
from wildnav_data.video.clips import Clip
from wildnav_format.errors import SourceError
from wildnav_sim.spec import Wait, WalkSpec
from wildnav_sim.walk import Walk

SECONDS = 36
SPEC = WalkSpec(1, SECONDS, camera_height_m=1.5, width=384, height=216, fps=10, stops=False, script=(Wait(28, 3),))


@dataclass
class Result:
    segments: list
    spans: list
    coverage: float
    error: float

    def dropped(self):
        return [(span.verdict, span.start_s, span.end_s) for span in self.spans if span.verdict != "kept"]


@pytest.fixture(scope="module")
def walk():
    return Walk.generate(SPEC)


@pytest.fixture(scope="module")
def use(walk, tmp_path_factory):
    tracker = Tracker(SPEC.width, SPEC.height, ReconstructSettings(pixels=384 * 216, points=300))
    for t in walk.frame_times:
        tracker.add(t, walk.render(t)[..., 1].copy(), False)
    tracks, path = tracker.tracks(), tmp_path_factory.mktemp("poses") / "poses.txt"
    solution = solve_clip(tracks, {})
    own = list(odometry_runs(tracks, solution, calibrate(solution.lens_evidence, tracks.aspect, None)))

    def use(rows, metric=True, rate_hz=None, offset_s=0.0, height_m=None):
        np.savetxt(path, rows)
        poses = read_tum(path, rate_hz, offset_s, SECONDS)
        runs = external_runs(poses, metric, tracks.t, solution.breaks, own)
        clip = motion_from_runs(tracks, *runs, {}, Clip(0, 0, SECONDS, 0, SECONDS))
        if mostly_mismatched(clip.motion):
            raise SourceError(explain_mismatch(poses, offset_s, SECONDS, tracks.t, solution))
        segments, spans = screen_video([clip], SECONDS, "walk", height_m, ScreenSettings())
        return Result(segments, spans, *label_errors(walk, segments))

    return use


@pytest.fixture(scope="module")
def true_rows(walk):
    return tum_rows(walk, np.arange(SECONDS * 30) / 30)


@pytest.fixture
def rows(true_rows):
    return true_rows.copy()


def counted(rows, stride=6):
    """As DPVO writes them."""
    rows = rows[::stride].copy()
    rows[:, 0], rows[:, 1:4] = np.arange(len(rows)), rows[:, 1:4] * 0.037
    return rows


def test_metric_poses_keep_their_distances_even_where_the_video_would_measure_others(use, walk, rows):
    rows[:, 1:4] *= 1.1
    [segment] = use(rows, height_m=1.5).segments
    truth = walk.truth(segment.t)
    assert np.hypot(np.diff(segment.x), np.diff(segment.y)) == pytest.approx(
        1.1 * np.hypot(np.diff(truth.x), np.diff(truth.y)), abs=5e-4
    )
    assert (segment.scale_source, segment.camera_height_m) == ("given", pytest.approx(1.65, rel=0.04))


@pytest.mark.parametrize("rows_used", [slice(None), slice(1, None, 4), slice(None, None, 30)], ids=["30", "7.5", "1"])
def test_any_rate_and_clock_gives_the_true_labels(use, rows, rows_used):
    rows[:, 0] += 1305031102.17
    result = use(rows[rows_used], offset_s=-1305031102.17)
    assert result.coverage > 0.95 and result.error < 0.012


def test_dpvo_poses_get_metres_from_the_ground_although_their_scale_drifts(use, rows):
    rows = counted(rows)
    rows[1:, 1:4] = rows[0, 1:4] + np.cumsum(
        np.diff(rows[:, 1:4], axis=0) * np.geomspace(1, 1.5, len(rows) - 1)[:, None], 0
    )
    result = use(rows, metric=False, rate_hz=5, height_m=1.5)
    assert result.coverage > 0.95 and result.error < 0.04
    assert use(rows, metric=False, rate_hz=5).segments[0].scale_source == "gait"


def lost(rows):
    rows[420:480, 1:] = np.nan


def frozen(rows):
    rows[420:480, 1:] = rows[420, 1:]


def relocalised(rows):
    rows[450:, 1:4] += 0.6


def twisted(rows):
    turn = Rotation.from_quat(rows[450, 4:]) * Rotation.from_euler("y", 0.3) * Rotation.from_quat(rows[450, 4:]).inv()
    rows[450:, 1:4] = rows[450, 1:4] + turn.apply(rows[450:, 1:4] - rows[450, 1:4])
    rows[450:, 4:] = (turn * Rotation.from_quat(rows[450:, 4:])).as_quat()


@pytest.mark.parametrize("spoil", [lost, frozen, relocalised, twisted])
def test_a_bad_stretch_costs_only_itself(use, rows, spoil):
    spoil(rows)
    result = use(rows)
    assert len(result.segments) == 2 and result.error < 0.012
    assert "bad_poses" in [verdict for verdict, _, _ in result.dropped()]
    assert all(start_s > 12 and end_s < 18.5 for _, start_s, end_s in result.dropped())


def test_metres_that_change_their_length_are_dropped(use, rows):
    rows[:390, 1:4] = rows[390, 1:4] + 0.7 * (rows[:390, 1:4] - rows[390, 1:4])
    result = use(rows)
    assert result.coverage > 0.4 and result.error < 0.015


def test_a_file_that_ends_early_is_not_continued(use, rows):
    [(verdict, start_s, end_s)] = use(rows[:600]).dropped()
    assert (verdict, start_s, end_s) == ("bad_poses", pytest.approx(20, abs=0.15), SECONDS)


@pytest.mark.parametrize("late_s", [-2.35, 0.3, 1.4])
def test_a_wrong_offset_is_refused_with_the_right_one(use, rows, late_s):
    rows[:, 0] += late_s
    with pytest.raises(SourceError, match=f"set poses_offset_s to {-late_s:.2f}"):
        use(rows)


def inverted(rows):
    turned = Rotation.from_quat(rows[:, 4:]).inv()
    return np.column_stack([rows[:, 0], -turned.apply(rows[:, 1:4]), turned.as_quat()])


def opengl_axes(rows):
    return np.column_stack([rows[:, :4], (Rotation.from_quat(rows[:, 4:]) * Rotation.from_euler("x", np.pi)).as_quat()])


WRONG = {
    "world to camera": inverted,
    "OpenGL's axes": opengl_axes,
    "qw first": lambda rows: rows[:, [0, 1, 2, 3, 7, 4, 5, 6]],
    "mirrored": lambda rows: rows * [1, 1, -1, 1, 1, 1, 1, 1],
    "no travel": lambda rows: rows * [1, 0, 0, 0, 1, 1, 1, 1],
    "too slow a clock": lambda rows: rows * [1.2, 1, 1, 1, 1, 1, 1, 1],
    "too fast a clock": lambda rows: rows * [5 / 6, 1, 1, 1, 1, 1, 1, 1],
    "another walk": lambda rows: tum_rows(Walk.generate(WalkSpec(5, SECONDS, stops=False)), rows[::3, 0]),
}


@pytest.mark.parametrize("metric", [True, False])
@pytest.mark.parametrize("fault", WRONG)
def test_poses_that_are_not_the_videos_are_refused(use, rows, fault, metric):
    with pytest.raises(SourceError, match=r"do not match the video|do not travel with it"):
        use(WRONG[fault](rows), metric)


@pytest.mark.parametrize("units_per_m", [0.037, 3.28, 1000])
def test_other_units_are_not_taken_for_metres(use, rows, units_per_m):
    rows[:, 1:4] *= units_per_m
    with pytest.raises(SourceError, match="Set poses_metric to no"):
        use(rows)
