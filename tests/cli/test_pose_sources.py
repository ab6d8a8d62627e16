"""A model's poses and the user's own, through the real command."""

import json

import numpy as np
import pytest

from benchmarks.harness.scoring import Path, read_paths
from tests.cli.command import QUICK, snapshot, table, wildnav
from tests.dataset.made import all_rows
from tests.reconstruct.learned.stand_in import numbered, true_geometry, write_stand_in
from tests.reconstruct.truth import label_errors, tum_rows
from wildnav_sim.export import write_walk
from wildnav_sim.spec import WalkSpec
from wildnav_sim.walk import Walk

SMALL = {"video": {"clip_s": 10, "overlap_s": 2}, "reconstruct": {"pixels": 82944, "points": 300}}


@pytest.fixture(scope="module")
def walk():
    return Walk.generate(WalkSpec(1, 20, width=384, height=216, fps=10, stops=False))


@pytest.fixture(scope="module")
def video(walk, tmp_path_factory):
    write_walk(walk, path := tmp_path_factory.mktemp("walk") / "walk.mp4", numbered(walk))
    return path


@pytest.mark.slow
def test_the_paper_profile_stitches_a_model_that_runs_out_of_memory(walk, video, tmp_path):
    options, env = write_stand_in(tmp_path, true_geometry(walk), np.tile([0.1, -0.1], 20), most_frames=20, **SMALL)
    build = "build", video, "--out", tmp_path / "data", *QUICK
    assert "non-commercial" in wildnav(*build, *options, "--workers", 2, env=env)
    rows = all_rows(tmp_path / "data")
    frames, [record] = table(rows, "frames"), table(rows, "videos")
    path = Path(*(np.array([frame[name] for frame in frames]) for name in ("t", "x", "y", "yaw")))
    coverage, metric = label_errors(walk, [path])
    assert coverage > 0.9 and metric < 0.02
    assert {frame["scale_source"] for frame in frames} == {"model"}
    assert record["backends"]["reconstruct"] == "pi3x"
    loaded, *windows = (tmp_path / "log").read_text().splitlines()
    assert loaded == "loaded" and "loaded" not in windows
    assert max(len(window.split()) for window in windows) == 16
    # The dataset remembers its backend, and not the device.
    before = snapshot(tmp_path)
    wildnav(*build)
    assert snapshot(tmp_path) == before


@pytest.mark.slow
def test_a_gpu_that_is_not_there_stops_the_build_before_it_starts(video, tmp_path):
    build = "build", video, "--out", tmp_path / "data", "--profile", "paper", *QUICK
    assert "--teacher" in wildnav(*build, status=2)
    (tmp_path / "config.yaml").write_text("vlm_screen: {enabled: false}")
    build += "--config", tmp_path / "config.yaml"
    assert "needs an NVIDIA GPU" in wildnav(*build, status=2, env={"CUDA_VISIBLE_DEVICES": ""})
    assert "device" in wildnav(*build, "--device", "gpu", status=2)
    assert not (tmp_path / "data").exists()


@pytest.mark.slow
def test_a_pose_file_is_used_and_a_changed_one_reruns_only_what_it_changes(walk, video, tmp_path, private_cache):
    rows, poses, manifest = tum_rows(walk, np.arange(100) / 5), tmp_path / "my poses.txt", tmp_path / "videos.csv"
    rows[:, 0] = np.arange(100)
    manifest.write_text(f"path,poses,poses_rate_hz,poses_metric\n{video},{poses.name},5,yes\n")
    (tmp_path / "small.yaml").write_text(json.dumps(SMALL))
    options = "--config", tmp_path / "small.yaml", "--workers", 1
    build = "build", manifest, "--out", tmp_path / "data", *QUICK, *options
    assert "my poses.txt: the file does not exist" in wildnav(*build, status=1)

    np.savetxt(poses, rows)
    wildnav("track", manifest, "--out", tmp_path / "track.csv", "--no-detect", *options)
    coverage, metric = label_errors(walk, read_paths(tmp_path / "track.csv"))
    assert coverage == 1 and metric < 0.005

    wildnav(*build)
    before, first = snapshot(private_cache / "stages"), all_rows(tmp_path / "data")
    assert {frame["scale_source"] for frame in table(first, "frames")} == {"given"}
    assert table(first, "videos")[0]["backends"]["reconstruct"] == "pose_file"
    np.savetxt(poses, rows * [1, 1.1, 1.1, 1.1, 1, 1, 1, 1])
    wildnav(*build)
    changed = [path for path, time in snapshot(private_cache / "stages").items() if before.get(path) != time]
    stages = {path.relative_to(private_cache / "stages").parts[1].partition("-")[0] for path in changed}
    assert stages == {"read_poses", "motion", "screen"}
    last = table(all_rows(tmp_path / "data"), "frames")[-1]
    assert last["x"] == pytest.approx(1.1 * table(first, "frames")[-1]["x"], rel=1e-3)
