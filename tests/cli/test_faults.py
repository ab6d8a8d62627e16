"""The real command, killed, interrupted and starved at chosen moments by faults/sitecustomize.py."""

import os
import shutil
import subprocess

import pytest

from benchmarks.harness.command import command
from tests.cli.command import table, wildnav
from tests.dataset.made import new_dataset
from wildnav_data.builder.verification import verify
from wildnav_data.pipeline.cache import Cache
from wildnav_data.video.identity import content_id

pytestmark = pytest.mark.skipif(os.name == "nt", reason="uses signals and process groups")
KILLED = -9


def notices(built):
    findings = verify(new_dataset(built.data))
    assert findings.faults == []
    return "\n".join(findings.notices)


def sources(built):
    return {row["source"] for row in table(built.rows(), "videos")}


@pytest.mark.slow
def test_a_build_killed_twice_on_one_worker_ends_as_an_undisturbed_one_on_two(unbuilt, reference):
    shutil.rmtree(unbuilt.cache)
    unbuilt.first_build("--workers", 1, fault=["os.rename", "/odometry-", "kill"], status=KILLED)
    assert sources(unbuilt) == set(), notices(unbuilt)
    unbuilt.first_build("--workers", 1, fault=["os.rename", "/data/episodes/", "kill"], status=KILLED)
    assert "is unfinished" in notices(unbuilt)
    unbuilt.first_build("--workers", 1)
    assert unbuilt.rows() == reference.rows()
    assert notices(unbuilt) == ""


def test_a_killed_rebuild_is_completed_even_when_the_video_is_gone(built):
    video = built.videos / "long.mp4"
    built.build(video, "--camera-height", 1.6, fault=["os.rename", "/data/spans/", "kill"], status=KILLED)
    assert f"{content_id(video)} is unfinished" in wildnav("verify", built.data)
    shutil.rmtree(built.videos)
    shutil.rmtree(built.cache)
    built.build()
    assert notices(built) == ""
    assert sorted(row["camera_height_m"] for row in table(built.rows(), "videos")) == [1.5, 1.6]


def test_a_killed_relabelling_goes_on_without_its_options(built, reference):
    shutil.rmtree(built.videos)
    fault = ["os.rename", "/data/episodes/", "kill"]
    built.build("--goal", "paper", "--reprocess", "--workers", 1, fault=fault, status=KILLED)
    assert "still on old values (episodes.goal=far)" in notices(built)
    built.build("--workers", 1)
    assert notices(built) == ""
    assert {row["goal_horizon_s"] for row in table(built.rows(), "episodes")} == {5}
    built.build("--goal", "far", "--reprocess", "--workers", 1)
    assert built.rows() == reference.rows()


def test_a_killed_removal_is_finished_and_honoured(built, reference):
    video_id = content_id(built.videos / "long.mp4")
    remove = ("remove", built.data, "long.mp4", "--cache", built.cache)
    wildnav(*remove, fault=["os.remove", "/data/frames/", "kill"], status=KILLED)
    assert "partly removed" in notices(built)
    assert f"delete removed/{video_id}.txt" in wildnav(*remove)
    assert "Skipped long.mp4: it was removed" in built.build(built.videos)
    assert built.rows() == {path: rows for path, rows in reference.rows().items() if video_id not in path}
    assert not list(built.cache.rglob(f"*{video_id}*"))
    assert "long.mp4" not in (built.data / "README.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("action", "is_hashed", "words"),
    [("crash", True, "a worker died twice"), ("hang", True, "a step gave no result"), ("hang", False, "a step gave")],
)
@pytest.mark.slow
def test_reading_that_crashes_or_hangs_costs_only_its_video(unbuilt, action, is_hashed, words):
    if is_hashed:
        Cache.at(str(unbuilt.cache)).identify(unbuilt.videos / "long.mp4")
    shutil.rmtree(unbuilt.cache / "stages" / content_id(unbuilt.videos / "long.mp4"))
    output = unbuilt.first_build("--workers", 2, "--timeout", 20, fault=["open", "long.mp4", action], status=1)
    assert f"Failed long.mp4: {words}" in output
    assert sources(unbuilt) == {"[bold] 路/short 100%.mp4"}
    assert notices(unbuilt) == ""


def test_ctrl_c_ends_the_workers_and_leaves_the_dataset_as_it_was(built, reference):
    output = built.build(built.videos, "--city", "Oslo", fault=["open", "-spans", "interrupt"], status=130)
    assert "Interrupted" in output
    assert built.rows() == reference.rows()
    assert notices(built) == ""


def test_a_full_disk_fails_a_rebuild_and_leaves_the_published_video(built, reference):
    fault = ["open", "-videos.part", "full"]
    output = built.build(built.videos / "long.mp4", "--city", "Oslo", fault=fault, status=1)
    assert "Failed long.mp4: [Errno 28] No space left" in output
    assert built.rows() == reference.rows()


FILL_AND_REMOVE = """
mount -t tmpfs -o size=20m tmpfs "$1" || exit
cp -r "$2" "$1/data" && cp -r "$3" "$1/cache" && rm -rf "$1/data/.staging"
cat /dev/zero > "$1/filler"
"$4" remove "$1/data" long.mp4 --cache "$5" && rm -r "$2" && cp -r "$1/data" "$2"
"""


@pytest.mark.skipif(not shutil.which("unshare"), reason="mounts a small disk in a namespace of its own")
@pytest.mark.parametrize("cache_is_on_it", [False, True])
def test_remove_works_on_a_full_disk(built, tmp_path, cache_is_on_it):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["unshare", "-rm", "mount", "-t", "tmpfs", "tmpfs", disk]).returncode:
        pytest.skip("this user may not mount")
    places = disk, built.data, built.cache, *command(), disk / "cache" if cache_is_on_it else built.cache
    result = subprocess.run(["unshare", "-rm", "sh", "-c", FILL_AND_REMOVE, "sh", *places], capture_output=True)
    assert result.returncode == 0 and b"No space left" in result.stderr, result.stderr
    assert sources(built) == {"[bold] 路/short 100%.mp4"} and notices(built) == ""
    assert sorted(path.suffix for path in (built.data / "removed").iterdir()) == [".npz", ".txt"]
