"""The odometry on real video, without a detector."""

import numpy as np
import pytest

from benchmarks.harness.scoring import read_paths, score
from benchmarks.harness.stages import solve


def scored(footage, name, *given):
    segments, _ = solve(footage / f"posed/{name}.mp4").screened(*given)
    return score(read_paths(footage / f"posed/{name}.reference.csv")[0], segments)


@pytest.mark.parametrize("name", ["kitti_00", "kitti_raw_13"])
def test_kitti_is_metric(footage, name):
    result = scored(footage, name, 81.4, 1.65, "drive")
    assert result.coverage == 1
    assert result.metric < 0.03


@pytest.mark.slow
def test_tours_have_the_shape_of_their_references(footage):
    names = "city_sidewalk", "crowd_sidewalk", "night_rain_alley", "stone_alley"
    # Without a detector or a height, a walk as smooth as crowd_sidewalk would be taken for a ride.
    results = [scored(footage, name, None, 1.3) for name in names]
    assert min(result.coverage for result in results) == 1
    assert np.median([result.shape for result in results]) < 0.03
    assert max(result.shape for result in results) < 0.08
    assert np.mean([result.turn_deg for result in results]) < 1


@pytest.mark.slow
def test_a_headset_looking_around_an_office_is_accurate_or_dropped(footage):
    result = scored(footage, "hololens_office")
    assert result.coverage == 0 or result.shape < 0.1


def test_the_gopro_walk_has_the_speed_of_its_gps(footage):
    (segment,), _ = solve(footage / "walks/gopro_hero7_path.mp4").screened()
    assert np.hypot(segment.x[-1], segment.y[-1]) / np.ptp(segment.t) == pytest.approx(1.77, rel=0.1)


def test_a_distant_view_is_a_steady_walk_and_not_a_standstill(footage):
    (segment,), spans = solve(footage / "tours/open_bridge.mp4").screened()
    assert [span.verdict for span in spans] == ["kept"]
    speeds_mps = np.abs(np.diff(np.interp(np.arange(1, 29, 3), segment.t, segment.x + 1j * segment.y))) / 3
    assert speeds_mps == pytest.approx(1.35, rel=0.25)


@pytest.mark.slow
def test_a_shuffle_at_a_stop_is_not_looking_away(footage):
    _, spans = solve(footage / "tours/slows_to_a_stop.mp4").screened()
    assert "looking_away" not in [span.verdict for span in spans]
