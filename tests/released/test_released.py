"""What release 0.3.0 wrote must open whole, and plan the same. Never make these files again to pass a test.

0.3.0/dataset has walk.mp4 (rendered, built with the default detector), a walk of `simulate --dataset` and a tombstone.
0.3.0/run is `citywalker-small` on a tiny random DINOv2, trained on it, and predictions.parquet is that run's `eval`.
"""

import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from benchmarks.harness.deployed import by_api, read_episodes
from tests.cli.command import table, wildnav
from tests.dataset.made import all_rows
from tests.model.support import model
from wildnav_data.video.identity import content_id
from wildnav_model import Policy
from wildnav_sim.export import write_walk
from wildnav_sim.spec import WalkSpec
from wildnav_sim.walk import Walk

RELEASED = Path(__file__).with_name("0.3.0")


def old_rows(dataset):
    """Of the released files, the released columns. A record names its files' hashes, and more backends now."""
    rows = all_rows(dataset)
    return {
        path: [{name: row[name] for name in old[0] if name not in ("files", "backends")} for row in rows[path]]
        for path, old in all_rows(RELEASED / "dataset").items()
    }


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(RELEASED, tmp_path / "copy")


def test_the_dataset_verifies_and_is_up_to_date(copy):
    note, verdict = wildnav("verify", copy / "dataset").splitlines()
    assert verdict == "2 videos, 14 episodes: every invariant holds." and "copies can come back" in note
    assert "0 built, 2 up to date" in wildnav("build", "--out", copy / "dataset")
    assert old_rows(copy / "dataset") == old_rows(RELEASED / "dataset")


@pytest.mark.parametrize(
    ("options", "work"),
    [
        ((), None),
        (("--city", "Porto"), "relabel"),
        (("--fov", 61), "build"),
        (("--config", "config.yaml"), "build"),
    ],
)
def test_built_from_its_source_it_is_up_to_date_until_a_value_changes(copy, options, work):
    (copy / "config.yaml").write_text("screen: {max_slope_deg: 12}")
    output = wildnav("build", "walk.mp4", "--out", "dataset", "--dry-run", *options, cwd=copy)
    assert (f"Would {work} walk.mp4" if work else "0 videos to do, 1 up to date") in output


def test_relabelling_gives_a_damaged_image_no_good_checksum(copy):
    frames = copy / "dataset" / "frames" / f"{content_id(copy / 'walk.mp4')}.parquet"
    data = bytearray(frames.read_bytes())
    data[data.index(b"JFIF") + 2000] ^= 1
    frames.write_bytes(data)
    assert "damaged" in wildnav("build", copy / "walk.mp4", "--out", copy / "dataset", "--city", "Porto", status=1)
    assert frames.name in wildnav("verify", copy / "dataset", status=1)


def test_a_build_says_that_a_video_has_lost_all_its_files(copy):
    video_id = content_id(copy / "walk.mp4")
    for path in (copy / "dataset").rglob(f"{video_id}.parquet"):
        path.unlink()
    assert f"Skipped {video_id}: README.md listed it" in wildnav("build", "--out", copy / "dataset")


def test_the_run_plans_and_scores_the_same(copy):
    episodes = read_episodes(copy / "dataset", copy / "predictions.parquet")
    plans = by_api(Policy.load(copy / "run"), episodes)
    assert [episode.miss_m(plan.waypoints) < 2e-3 for plan, episode in zip(plans, episodes, strict=True)] == [True] * 5
    model("eval", copy / "run", copy / "dataset", "--out", copy / "now.parquet")
    then, now = (pq.read_table(copy / name).to_pydict() for name in ("predictions.parquet", "now.parquet"))
    assert (now["episode_id"], now["meta_action"]) == (then["episode_id"], then["meta_action"])
    assert np.array(now["waypoints"]) == pytest.approx(np.array(then["waypoints"]), abs=2e-3)


@pytest.mark.slow
def test_the_dataset_takes_a_new_city_and_every_command_reads_it(copy):
    data = copy / "dataset"
    write_walk(Walk.generate(WalkSpec(4, 14, width=320, height=180, fps=10, stops=False)), copy / "new.mp4")
    assert "0 built, 1 up to date" in wildnav("build", copy / "walk.mp4", "--out", data)
    wildnav("build", copy / "new.mp4", "--out", data, "--city", "Oslo", "--split", "val")
    rows = all_rows(data)
    assert "Oslo" in {row["city"] for row in table(rows, "episodes")}
    assert old_rows(data) == old_rows(RELEASED / "dataset")
    wildnav("verify", data)
    model("train", data, "--init", copy / "run", "--steps", 1, "--out", copy / "tuned")
    wildnav("mine", data, copy / "predictions.parquet", "--out", copy / "tail")
    wildnav("report", data, "--predictions", copy / "predictions.parquet", "--out", copy / "report")
    assert "test: 5 episodes" in wildnav("export", "vint", data, "--out", copy / "vint")
