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
    results = [scored(footage, name) for name in ("city_sidewalk", "crowd_sidewalk", "night_rain_alley", "stone_alley")]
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
