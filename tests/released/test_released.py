"""What release 0.3.0 wrote must open whole, and plan the same. Never make these files again to pass a test.

0.3.0/dataset has walk.mp4 (rendered, built with the default detector), a walk of `simulate --dataset` and a tombstone.
0.3.0/run is `citywalker-small` on a tiny random DINOv2, trained on it, and predictions.parquet is that run's `eval`.
"""

import numpy as np
import pyarrow.parquet as pq
import pytest

from benchmarks.harness.deployed import by_api, read_episodes
from tests.cli.command import table, wildnav
from tests.dataset.made import all_rows
from tests.model.support import config, model
from tests.model.training.test_resume import interrupted
from tests.released.support import RELEASED, old_rows
from wildnav_data.dataset.dataset import Dataset
from wildnav_data.dataset.migration import migrate
from wildnav_data.video.identity import content_id
from wildnav_model import Policy
from wildnav_model.run import Run
from wildnav_model.training.mixture import Mixture
from wildnav_sim.export import write_walk
from wildnav_sim.spec import WalkSpec
from wildnav_sim.walk import Walk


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


def test_a_run_that_began_before_a_migration_resumes_to_the_same_weights(copy):
    settings = config(copy, batch_size=2, validations=0, checkpoint_minutes=0)
    command = "train", copy / "dataset", "--init", copy / "run", "--config", settings, "--steps", 3, "--resume", "--out"
    model(*command, copy / "whole")
    interrupted(*command, copy / "resumed")
    migrate(Dataset.open(str(copy / "dataset")))
    assert "Resuming after step 1" in model(*command, copy / "resumed")
    assert len({(copy / run / "weights.safetensors").read_bytes() for run in ("whole", "resumed")}) == 1
    assert (
        Mixture.choose([(str(copy / "dataset"), None)], [], None).digest() == Run(copy / "run").info().episodes_digest
    )


@pytest.mark.slow
def test_the_dataset_takes_a_new_city_every_command_reads_it_and_reprocess_renews_it(copy):
    data = copy / "dataset"
    write_walk(Walk.generate(WalkSpec(4, 14, width=320, height=180, fps=10, stops=False)), copy / "new.mp4")
    (copy / "list.csv").write_text("path,city,split\nwalk.mp4,,\nnew.mp4,Oslo,val")
    output = wildnav("build", copy / "list.csv", "--out", data)
    assert "1 built, 1 up to date" in output and "renews them: walk-3-000, walk.mp4" in output
    rows = all_rows(data)
    assert {row["city"] for row in table(rows, "episodes") if row["expected_error_m"]} == {"Oslo"}
    (new,) = (row for row in table(rows, "videos") if row["city"] == "Oslo")
    assert {row["model"] for row in table(rows, "scene_embeddings")} == {new["backends"]["scene"]}
    assert old_rows(data) == old_rows(RELEASED / "dataset")
    wildnav("verify", data)
    model("train", data, "--init", copy / "run", "--steps", 1, "--out", copy / "tuned")
    wildnav("mine", data, copy / "predictions.parquet", "--out", copy / "tail")
    wildnav("report", data, "--predictions", copy / "predictions.parquet", "--out", copy / "report")
    assert "test: 5 episodes" in wildnav("export", "vint", data, "--out", copy / "vint")

    wildnav("build", copy / "list.csv", "--out", data, "--reprocess")
    renewed = all_rows(data)
    old, now = (next(row for row in table(each, "videos") if row["source"] == "walk.mp4") for each in (rows, renewed))
    assert old["blurring_version"] < now["blurring_version"] == new["blurring_version"]
    episodes = [row for row in table(renewed, "episodes") if row["source"] == "walk.mp4"]
    assert episodes and all(len(row["object_tracks"]) == len(row["objects"]) for row in episodes)
    assert {row["label_rules_version"] for row in table(renewed, "videos")} == {new["label_rules_version"]}
    wildnav("verify", data)
