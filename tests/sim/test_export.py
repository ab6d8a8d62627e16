import csv
import math

import av
import numpy as np
import pytest

from wildnav_data.exchange.importing.rendered import rendered_walks
from wildnav_format.errors import UsageError
from wildnav_sim import export
from wildnav_sim.export import write_walk, write_walks
from wildnav_sim.spec import WalkSpec, walk_series
from wildnav_sim.walk import Walk


def decoded(path):
    with av.open(path) as video:
        return [(frame.time, frame.to_ndarray(format="rgb24")) for frame in video.decode(video=0)]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != export.DIGESTS}


def test_the_video_and_its_poses_are_the_walks(tmp_path):
    walk = Walk.generate(WalkSpec(1, 1, width=320, height=180, fps=10))
    write_walk(walk, tmp_path / "a 100% [b].mp4")
    times, images = zip(*decoded(tmp_path / "a 100% [b].mp4"), strict=True)
    poses = np.genfromtxt(tmp_path / "a 100% [b].reference.csv", delimiter=",", names=True)
    assert np.array([poses[name] for name in ("t", "x", "y", "yaw")]) == pytest.approx(
        np.array(walk.truth(times)), abs=1e-6
    )
    assert np.argmin([np.abs(image.astype(int) - walk.render(0.5)).mean() for image in images]) == 5


def test_videos_total_the_minutes_and_depend_on_the_seed_alone(tmp_path, monkeypatch):
    monkeypatch.setattr("wildnav_sim.spec.MAX_WALK_S", 0.25)
    progress = []
    manifest = write_walks(tmp_path / "new" / "a", 0.01, 5, progress.append)
    rows = list(csv.DictReader(manifest.read_text().splitlines()))
    assert list(rows[0]) == ["path", "city", "platform", "fov_deg", "camera_height_m"]
    assert [len(decoded(manifest.parent / row["path"])) for row in rows] == [6, 6, 6]
    assert len({row["fov_deg"] for row in rows}) == 3
    assert sum(progress) == pytest.approx(0.6)
    first = contents(manifest.parent)
    monkeypatch.setattr(export, "cpu_count", lambda: 1)
    assert contents(write_walks(manifest.parent, 0.01, 5).parent) == first


@pytest.mark.parametrize("name", ["manifest.csv", "walk-0-000.mp4", "walk-0-000.reference.csv"])
def test_other_peoples_files_are_not_overwritten(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(UsageError, match=name):
        write_walks(tmp_path, 0.01)
    assert contents(tmp_path) == {name: b"mine"}


def test_a_platform_and_a_split_reach_the_manifest(tmp_path):
    manifest = write_walks(tmp_path, 0.01, platform="robot", split="test")
    (row,) = csv.DictReader(manifest.read_text().splitlines())
    assert (row["path"], row["platform"], row["split"]) == ("robot-0-000.mp4", "robot", "test")
    assert float(row["camera_height_m"]) <= 0.7
    towns = {spec.seed for platform in ("walk", "robot", "drive") for spec in walk_series(4, 0, platform).values()}
    assert len(towns) == 6


def test_walks_with_whims_are_other_videos_in_the_same_towns():
    (steady,), (with_stops,) = rendered_walks(1, 0, "walk"), rendered_walks(1, 0, "walk", style="whims")
    assert (steady.spec.stops, with_stops.spec.stops) == (False, True)
    assert steady.spec.seed == with_stops.spec.seed and steady.video_id != with_stops.video_id


def test_an_edited_manifest_is_not_overwritten(tmp_path):
    manifest = write_walks(tmp_path, 0.01)
    manifest.write_text(manifest.read_text().replace("simulated", "Atlantis"))
    with pytest.raises(UsageError, match="edited"):
        write_walks(tmp_path, 0.01, seed=1)


def test_an_interrupted_run_stops_and_leaves_nothing(tmp_path):
    def interrupt(seconds):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_walks(tmp_path, 60, on_progress=interrupt)
    assert contents(tmp_path) == {}


@pytest.mark.parametrize("minutes", [0, -1, math.nan, math.inf])
def test_impossible_lengths_are_refused(tmp_path, minutes):
    with pytest.raises(UsageError, match="minutes"):
        write_walks(tmp_path, minutes)


def test_a_file_is_no_folder(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UsageError, match="Cannot write"):
        write_walks(tmp_path / "file", 1)


def test_a_stored_walk_is_still_the_same_walk():
    identity = rendered_walks(1, 0, "walk")[0].identify(None)
    assert (identity.video_id, identity.images) == ("24a9cc6d192bbfa3", "a4a962d79fa36c3b")
