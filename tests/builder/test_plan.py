"""What a build decides to do. Planning never decodes, so any bytes serve as a video."""

import json
from pathlib import Path

import pytest

from tests.builder.support import run_with, whole_plan
from tests.dataset.made import new_dataset, walk
from wildnav_data.builder.plan import Plan
from wildnav_data.builder.removal import remove
from wildnav_data.dataset.commit import write_description
from wildnav_data.pipeline.cache import Cache
from wildnav_data.settings import resolve_settings
from wildnav_data.stages.ingest import Item, identify
from wildnav_data.video.identity import content_id
from wildnav_data.video.sources import Source
from wildnav_format.errors import UsageError


class Project:
    """A dataset that holds paris/walk.mp4."""

    def __init__(self, folder):
        self.folder, self.dataset, self.cache = folder, new_dataset(folder / "data"), Cache.at(str(folder / "cache"))
        self.id = content_id(self.source("paris/walk.mp4").path)
        walk(self.id, "paris/walk.mp4", city="Paris", given_fov_deg=70.0, platform="robot").publish(self.dataset)

    def source(self, name, content=b"published", **values):
        path = self.folder / "videos" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return Source(path, name, **values)

    def plan(self, *sources, layer=None, reprocess=False):
        return whole_plan(list(sources), self.dataset, self.cache, [layer or {}], reprocess)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def work(plan):
    return [(job.video.source, "build" if job.footage else "relabel") for job in plan.jobs]


@pytest.mark.parametrize("name", ["paris/walk.mp4", "walk.mp4", "europe/paris/walk.mp4"])
def test_what_is_not_given_comes_from_the_dataset(project, name):
    plan = project.plan(project.source(name))
    assert (plan.jobs, plan.skipped, len(plan.unchanged)) == ([], [], 1)
    assert plan.settings.episodes.block_s == 15


def test_a_given_value_redoes_only_what_it_changes(project):
    assert work(project.plan(project.source("walk.mp4", city="Lyon"))) == [("paris/walk.mp4", "relabel")]
    (job,) = project.plan(project.source("walk.mp4", camera_height_m=0.5)).jobs
    assert job.footage
    assert (job.video.city, job.video.given_fov_deg, job.video.platform) == ("Paris", 70, "robot")


def test_with_published_only_new_and_bad_files_are_passed_over(project):
    sources = [
        project.source("new.mp4", b"new"),
        project.source("empty.mp4", b""),
        project.source("walk.mp4", city="Lyon"),
    ]
    plan = whole_plan(sources, project.dataset, project.cache, [], reprocess=True, published_only=True)
    assert (work(plan), plan.failures) == ([("paris/walk.mp4", "relabel")], [])


def test_a_first_build_that_published_nothing_does_not_pass_on_keeping_faces(project):
    project.dataset = new_dataset(project.folder / "new")
    first = project.plan(project.source("bad.mp4"), layer={"perceive": {"keep_faces": True, "detect": False}})
    write_description(first.dataset, first.description)
    assert not project.plan(project.source("good.mp4")).settings.perceive.keep_faces


def test_among_duplicates_the_published_wins_and_then_the_first(project):
    plan = project.plan(
        project.source("a.mp4", b"new", city="A"),
        project.source("b.mp4", b"new", city="B"),
        project.source("copy.mp4", city="Rome"),
        project.source("rome/walk.mp4", city="Rome"),
    )
    assert [(job.video.source, job.video.city) for job in plan.jobs] == [("a.mp4", "A")]
    assert [(skip.source, skip.text.split()[5]) for skip in plan.skipped] == [
        ("b.mp4", "a.mp4"),
        ("copy.mp4", "paris/walk.mp4"),
        ("rome/walk.mp4", "paris/walk.mp4"),
    ]


def test_a_file_replaced_at_the_same_path_is_a_second_video(project):
    project.plan(project.source("paris/walk.mp4"))
    (job,) = project.plan(project.source("paris/walk.mp4", b"different")).jobs
    assert job.video.video_id != project.id
    assert (job.video.city, job.video.given_fov_deg) == ("unknown", None)


@pytest.mark.parametrize(
    ("layer", "done"),
    [
        ({"episodes": {"goal": "paper"}}, "relabel"),
        ({"episodes": {"split_by": "video"}}, "relabel"),
        ({"perceive": {"keep_faces": True}}, "build"),
        ({"perceive": {"blur_score": 0.9}}, "build"),
    ],
)
def test_goals_splits_and_blurring_change_only_with_reprocess(project, layer, done):
    with pytest.raises(UsageError, match="--reprocess"):
        project.plan(project.source("new.mp4", b"new"), layer=layer)
    assert work(project.plan(project.source("walk.mp4"), layer=layer, reprocess=True)) == [("paris/walk.mp4", done)]


def test_going_back_to_older_label_rules_needs_reprocess(project):
    path = project.folder / "data/dataset.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"label_rules_version": 99}))
    with pytest.raises(UsageError, match="A later version of wildnav"):
        project.plan()


def test_moving_a_video_to_another_split_needs_reprocess(project):
    with pytest.raises(UsageError, match="another split"):
        project.plan(project.source("walk.mp4", split="test"))
    assert work(project.plan(project.source("walk.mp4", split="test"), reprocess=True))[0][1] == "relabel"


def test_a_move_that_shows_only_during_the_run_fails_that_video_alone(project):
    sources = [project.source("copy.mp4"), project.source("walk.mp4", split="test"), project.source("new.mp4", b"new")]
    plan = Plan(project.dataset, project.cache, [])
    plan.take_up([Item(source, (index,)) for index, source in enumerate(sources)])
    outcome = run_with(plan, lambda job, _: job.video)
    ((source, text),) = [(failure.source, failure.text) for failure in outcome.failures]
    assert (source, "another split" in text, plan.unchanged) == ("paris/walk.mp4", True, [])
    assert [video.source for video in outcome.built] == ["new.mp4"]


def test_the_file_that_brings_the_poses_is_used_though_another_copy_was_hashed_first(project):
    poses = project.source("poses.txt", b"poses").path
    own, other = project.source("walk.mp4", poses=poses), project.source("copy.mp4")
    walk(project.id, "walk.mp4", given_poses=project.plan(own).jobs[0].video.given_poses).publish(project.dataset)
    plan, paths = Plan(project.dataset, project.cache, [{"video": {"jpeg_quality": 50}}]), []
    for index, source in enumerate([other, own]):
        plan.add(identify(Item(source, (index,)), project.cache))
        assert not plan.is_decided(project.id)
        paths.append(plan.decide(project.id).footage.file.poses_path)
    assert paths == [None, poses]


def test_reprocess_also_relabels_the_videos_that_were_not_named(project):
    plan = project.plan(project.source("new.mp4", b"new"), layer={"episodes": {"goal": "paper"}}, reprocess=True)
    assert work(plan) == [("new.mp4", "build"), ("paris/walk.mp4", "relabel")]


def test_a_lost_file_is_made_again(project):
    (project.folder / f"data/{project.dataset.episode_files(project.id)[0]}").unlink()
    assert work(project.plan()) == [("paris/walk.mp4", "relabel")]
    (project.folder / f"data/frames/{project.id}.parquet").unlink()
    assert "build it again from its file" in project.plan().failures[0].text
    assert work(project.plan(project.source("walk.mp4"))) == [("paris/walk.mp4", "build")]


def test_a_tombstone_holds_under_any_name_until_it_is_deleted(project):
    remove(project.dataset, project.cache, "paris/walk.mp4")
    plan = project.plan(project.source("renamed.mp4"))
    assert plan.jobs == []
    assert f"delete removed/{project.id}.txt" in plan.skipped[0].text
    (project.folder / f"data/removed/{project.id}.txt").unlink()
    assert work(project.plan(project.source("renamed.mp4"))) == [("renamed.mp4", "build")]


def test_remove_refuses_a_name_that_is_unknown_or_shared(project):
    walk(source="paris/walk.mp4").publish(project.dataset)
    for name, words in ("paris/walk.mp4", "stands for 2 videos"), ("*", "has no video"), ("../x", "has no video"):
        with pytest.raises(UsageError, match=words):
            remove(project.dataset, project.cache, name)
    assert remove(project.dataset, project.cache, str(project.source("copy.mp4").path))[0] == project.id
    assert len(project.dataset.records()) == 1


@pytest.mark.parametrize(
    ("url", "published"),
    [
        ("https://example.org/watch?v=abc&t=3", "https://example.org/watch?v=abc&t=3"),
        *((f"https://example.org/watch?v=abc&{name}=bob",) * 2 for name in ("author", "keywords", "design", "monkey")),
        *(
            (f"https://example.org/watch?v=abc&{name}=secret", "https://example.org/watch")
            for name in ("sig", "KEY", "apikey", "Key-Pair-Id", "authorToken", "Authorization", "tempauth", "vkey")
        ),
        ("https://me:secret@example.org/a@b.mp4", "https://example.org/a@b.mp4"),
        ("https://example.org/exp=1~hmac=secret/a.mp4#token=secret", "https://example.org/a.mp4"),
        ("https://example.org/a.mp4?X-Amz-Date=1&X-Amz-Signature=secret", "https://example.org/a.mp4"),
    ],
)
def test_urls_are_published_without_secrets(project, url, published):
    assert project.plan(project.source("new.mp4", b"new", url=url)).jobs[0].video.url == published


def test_a_model_in_the_home_folder_is_not_named_by_its_path():
    assert resolve_settings({"perceive": {"model": str(Path.home() / "my/model")}}).perceive.model == "~/my/model"
