import json
import re
import shutil

import numpy as np
import pytest

from tests.cli.command import QUICK, snapshot, table, wildnav
from tests.dataset.made import all_rows, new_dataset
from tests.dataset.test_readers import with_datasets, with_duckdb, with_polars
from wildnav_data.builder.verification import verify
from wildnav_data.screen.spans import REASONS
from wildnav_data.video.identity import content_id
from wildnav_sim.encode import write_video
from wildnav_sim.spec import WalkSpec
from wildnav_sim.walk import Walk


def test_episodes_are_what_the_walker_did(reference):
    assert "every invariant holds" in wildnav("verify", reference.data)
    truth = np.genfromtxt(reference.videos / "long.reference.csv", delimiter=",", names=True)
    episodes = [row for row in table(reference.rows(), "episodes") if row["source"] == "long.mp4"]
    assert len(episodes) >= 6
    for episode in episodes:
        times = episode["t"] + np.arange(6)
        path = np.interp(times, truth["t"], truth["x"] + 1j * truth["y"])
        future = (path[1:] - path[0]) * np.exp(-1j * np.interp(times[0], truth["t"], truth["yaw"]))
        assert np.abs(np.array(episode["future"]) @ [1, 1j] - future).sum() < 0.15 * np.abs(future).sum()
        assert (episode["city"], episode["rationale_source"]) == ("Zürich [red]", "rules")


def test_the_summary_accounts_for_the_footage(reference):
    episodes = table(reference.rows(), "episodes")
    assert re.search(r"long.mp4 +0:00:26 +\d+% +\d+ +75° +1.50 m +1\.\d\d m/s", reference.output)
    assert "[bold] 路/short 100%.mp4" in reference.output
    assert re.search(r"In +0.011 +0:00:38", reference.output)
    assert "scale given" in reference.output
    assert f"train {sum(row['split'] == 'train' for row in episodes)}," in reference.output
    assert "Heads are not blurred" in reference.output


def test_the_dataset_does_not_say_where_it_was_built(reference):
    texts = [
        repr(reference.rows()),
        *((reference.data / name).read_text("utf-8") for name in ("README.md", "dataset.json")),
    ]
    assert reference.root.name not in "".join(texts)


def test_a_plain_rerun_writes_nothing_and_loads_nothing_heavy(built):
    built.build(built.videos)  # the copies are new files, so they are read once
    before = snapshot(built.root)
    output = built.build(built.videos, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "0 built, 2 up to date" in output
    assert snapshot(built.root) == before
    imported = set(re.findall(r"^import time:.*\| +(\w+)$", output, re.MULTILINE))
    assert "pyarrow" in imported
    assert not imported & {"pebble", "av", "cv2", "numba", "scipy", "torch", "onnxruntime", "pandas"}


def test_help_loads_no_library_but_click():
    output = wildnav("build", "--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "--reprocess" in output
    assert not re.search(r"\| +(numpy|pyarrow|pydantic|rich|fsspec)$", output, re.MULTILINE)


def test_bad_files_are_named_and_the_good_are_published(unbuilt, reference):
    whole = (unbuilt.videos / "long.mp4").read_bytes()
    bad = {"empty.mp4": b"", "empty too.mp4": b"", "cut off.mp4": whole[: len(whole) // 2], "notes.mp4": b"words" * 99}
    for name, content in bad.items():
        (unbuilt.videos / name).write_bytes(content)
    (unbuilt.videos / "same.mp4").write_bytes(whole)
    output = unbuilt.first_build("--workers", 1, status=1)
    assert sorted(re.findall(r"^Failed (.*?): \w", output, re.MULTILINE)) == sorted(bad)
    assert "Skipped same.mp4: it is a duplicate of long.mp4" in output
    assert unbuilt.rows() == reference.rows()


def test_damaged_cache_entries_are_made_again(unbuilt, reference):
    for entry in (unbuilt.cache / "stages").glob("*/*/0"):
        entry.write_bytes(entry.read_bytes()[:-1])
    unbuilt.first_build("--workers", 1)
    assert unbuilt.rows() == reference.rows()


def test_a_new_height_reruns_only_motion_and_screening_and_scales_the_path(built, reference):
    before = snapshot(built.cache / "stages")
    assert "Rebuilt long.mp4: changed given_camera_height_m" in built.build(
        built.videos / "long.mp4", "--camera-height", 1.65
    )
    after = snapshot(built.cache / "stages")
    assert before.items() < after.items()
    new = (path.relative_to(built.cache / "stages").parts[1] for path in after.keys() - before)
    assert {name.partition("-")[0] for name in new} == {"motion", "screen"}
    speeds = [
        {row["source"]: row["median_speed_mps"] for row in table(one.rows(), "videos")} for one in (built, reference)
    ]
    assert sorted(speeds[0][name] / speeds[1][name] for name in speeds[0]) == pytest.approx([1, 1.1], rel=0.005)


def test_goals_change_only_with_reprocess_and_need_no_video_or_cache(built, reference):
    shutil.rmtree(built.videos)
    shutil.rmtree(built.cache)
    before = snapshot(built.data)
    assert "episodes.goal from far to paper" in built.build("--goal", "paper", status=2)
    assert "Would relabel long.mp4" in built.build("--goal", "paper", "--reprocess", "--dry-run")
    assert snapshot(built.data) == before
    built.build("--goal", "paper", "--reprocess", "--workers", 1)
    assert {row["goal_horizon_s"] for row in table(built.rows(), "episodes")} == {5}
    assert all(snapshot(built.data)[path] == time for path, time in before.items() if path.parent.name == "frames")
    assert "0 built, 2 up to date" in built.build()


def test_other_readers_see_a_video_that_is_added_later(reference, tmp_path):
    data, seen = tmp_path / "first" / "data", set()
    for video in sorted(reference.videos.rglob("*.mp4")):
        options = (*QUICK, *reference.options, "--cache", reference.cache, "--split", "val", "--workers", 1)
        wildnav("build", video, "--out", data, *options)
        seen.add(content_id(video))
        for read in with_duckdb, with_polars, with_datasets:
            assert {video_id for video_id, _ in read(data, "val")} == seen


def test_a_video_without_episodes_gets_a_reason_advice_and_a_thumbnail(tmp_path):
    image = Walk.generate(WalkSpec(width=256, height=144)).render(0)
    write_video(tmp_path / "tripod.mp4", [image] * 60, 5)
    output = wildnav("build", tmp_path / "tripod.mp4", "--out", tmp_path / "data", *QUICK, "--workers", 1)
    rows = all_rows(tmp_path / "data")
    span = max(table(rows, "spans"), key=lambda span: span["end_s"] - span["start_s"])
    assert "No episodes" in output
    assert REASONS[span["verdict"]].advice in output
    assert span["thumbnail"]["bytes"].startswith(b"\xff\xd8")
    assert {path.partition("/")[0] for path in rows} == {"spans", "videos"}
    assert verify(new_dataset(tmp_path / "data")).faults == []


@pytest.mark.parametrize(
    ("files", "arguments", "words"),
    [
        ({}, ["walk.mp4", "--no-detect"], "--keep-faces"),
        ({}, ["walk.mp4", "--fov", "nan"], "not a number"),
        ({}, ["missing.mp4"], "does not exist"),
        ({}, [], "not a dataset"),
        ({}, ["--city", "Oslo"], "Name the videos"),
        ({}, ["walk.mp4", "--cache", "data/cache"], "inside the dataset"),
        ({"data": ""}, ["walk.mp4"], "is a file"),
        ({"data/README.md": "mine"}, ["walk.mp4"], "holds other files"),
        ({"data/dataset.json": "[1]"}, ["walk.mp4"], "another program"),
        ({"data/dataset.json": json.dumps({"format": "wildnav", "format_version": 3})}, ["walk.mp4"], "Upgrade"),
        ({"c.yaml": "episodes: {gaol: paper}"}, ["walk.mp4", "--config", "c.yaml"], "episodes.gaol"),
        ({"c.yaml": "episodes: ["}, ["walk.mp4", "--config", "c.yaml"], "is not YAML"),
    ],
)
def test_a_wrong_call_is_refused_and_changes_nothing(tmp_path, files, arguments, words):
    for name, text in (files | {"walk.mp4": "bytes"}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    before = snapshot(tmp_path)
    assert words in wildnav("build", "--out", "data", *arguments, status=2, cwd=tmp_path)
    assert snapshot(tmp_path) == before
