import shutil

import numpy as np
import pytest

from tests.cli.command import table, wildnav


def test_track_gives_the_trajectory_of_build_and_makes_no_images(reference, tmp_path):
    out, cache = tmp_path / "new/poses.csv", tmp_path / "cache"
    out.parent.mkdir()
    out.write_bytes(b"t,x,y,yaw,segment\n0,9,9,9,0\n")  # an earlier run's
    wildnav("track", reference.videos / "long.mp4", "--out", out, "--no-detect", "--cache", cache, *reference.options)
    poses = np.genfromtxt(out, delimiter=",", names=True)
    frames = [row for row in table(reference.rows(), "frames") if row["video_id"] in str(list(cache.glob("stages/*")))]
    assert poses.dtype.names == ("t", "x", "y", "yaw", "segment")
    assert len(frames) > 20
    for column in "x", "y", "yaw", "segment":
        found = np.interp([frame["t"] for frame in frames], poses["t"], poses[column])
        assert found == pytest.approx([frame[column] for frame in frames], abs=1e-5)
    assert not [*cache.rglob("anonymize-*"), *cache.rglob("detect-*")]


def test_track_overwrites_no_video_and_names_a_bad_one(reference, tmp_path):
    video = shutil.copy(reference.videos / "long.mp4", tmp_path)
    for precious in video, shutil.copy(reference.videos / "long.reference.csv", tmp_path):
        assert "did not write it" in wildnav("track", video, "--out", precious, status=2)
    (tmp_path / "bad.mp4").write_text("words")
    assert "Error: bad.mp4: " in wildnav("track", "bad.mp4", "--out", "p.csv", "--no-detect", status=1, cwd=tmp_path)
    assert not (tmp_path / "p.csv").exists()
