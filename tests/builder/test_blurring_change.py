"""A change of blurring, on made-up walks. tests/cli/test_blurring.py has the real detector."""

import json
from pathlib import Path
from unittest.mock import Mock

import pytest

from tests.builder.support import FIRST_CLIP, run_with
from tests.dataset.made import SETTINGS, all_rows, new_dataset, walk
from tests.dataset.test_publishing import moments_of_death, recovered
from tests.s3_server import s3, s3_server  # noqa: F401
from wildnav_data.builder.build import make_plan
from wildnav_data.builder.options import BuildOptions
from wildnav_data.dataset import commit as publishing
from wildnav_data.dataset.commit import recover_writes
from wildnav_data.stages.anonymize import Anonymize
from wildnav_data.stages.publish import publish
from wildnav_data.video.identity import content_id
from wildnav_format.errors import SourceError, UsageError


class Project:
    """Holds a.mp4 and b.mp4. c.mp4 is new."""

    def __init__(self, root, keep_faces, location=None):
        self.root, self.keep_faces, self.location = root, keep_faces, str(location or root / "data")
        root.mkdir()
        self.dataset = new_dataset(self.location)
        for name in "abc":
            (video := root / f"{name}.mp4").write_text(name)
            made = walk(content_id(video), video.name)
            made.seconds = 25
            if name != "c":
                made.publish(self.dataset, SETTINGS, {"perceive": {"keep_faces": keep_faces}})

    def plan(self, names, **options):
        sources = tuple(str(self.root / f"{name}.mp4") for name in names)
        values = {"keep_faces": not self.keep_faces, "reprocess": True} | options
        return make_plan(BuildOptions(sources, self.location, cache=str(self.root / "cache"), **values))

    def change(self, names, failing=None):
        def build(job, _attempt):
            job.footage.entry(Anonymize, FIRST_CLIP).save(b"new images")
            recover_writes(self.dataset)  # as another command that starts meanwhile does
            if job.video.source == failing:
                raise SourceError("it cannot be read")
            made = walk()
            made.video, made.seconds = job.video, 25
            return publish(job, made.measured(job.settings), made.frames(), made.spans())

        return run_with(self.plan(names), build)

    def cached(self):
        return len(list(self.root.glob("cache/stages/*/anonymize-*")))


def keeps_faces(dataset):
    """By the dataset's settings, and then by each video's."""
    recorded = (json.loads(record.settings) for record in dataset.records().values())
    return [settings["perceive"]["keep_faces"] for settings in (dataset.description().settings, *recorded)]


@pytest.fixture(params=[False, True], ids=["to kept", "to blurred"])
def project(request, tmp_path):
    return Project(tmp_path / "root", request.param)


@pytest.mark.parametrize("dry_run", [False, True])
@pytest.mark.parametrize("names", ["", "a", "ac"])
def test_it_is_refused_without_every_source(project, names, dry_run):
    with pytest.raises(UsageError, match=r"lacks the source of .*b\.mp4"):
        project.plan(names, dry_run=dry_run)
    assert keeps_faces(project.dataset) == [project.keep_faces] * 3


def test_one_failure_changes_nothing_and_leaves_no_image(project):
    before = all_rows(project.location)
    outcome = project.change("abc", failing="b.mp4")
    assert (outcome.built, len(outcome.failures)) == ([], 3)
    assert all_rows(project.location) == before and keeps_faces(project.dataset) == [project.keep_faces] * 3
    assert project.cached() == 0 and not any(path.is_dir() for path in Path(project.location, ".staging").iterdir())


@pytest.mark.parametrize("where", ["local", pytest.param("s3", marks=pytest.mark.slow)])
def test_a_new_video_that_fails_does_not_undo_it(request, tmp_path, where):
    project = Project(tmp_path / "root", True, request.getfixturevalue("s3") if where == "s3" else None)
    outcome = project.change("abc", failing="c.mp4")
    assert (len(outcome.built), len(outcome.failures)) == (2, 1)
    assert keeps_faces(project.dataset) == [False] * 3


def test_ctrl_c_while_the_staged_writes_are_published_does_not_leave_it_half_done(tmp_path, monkeypatch):
    project = Project(tmp_path / "root", keep_faces=True)
    monkeypatch.setattr(publishing, "_move_into_place", Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        project.change("ab")
    assert keeps_faces(project.dataset) == [False] * 3


def test_it_takes_the_images_of_a_video_that_a_killed_run_never_published(tmp_path):
    project = Project(tmp_path / "root", keep_faces=True)

    def die(job, _attempt):
        job.footage.entry(Anonymize, FIRST_CLIP).save(b"faces")
        raise SystemExit

    with pytest.raises(SystemExit):
        run_with(project.plan("c", keep_faces=True), die)
    assert project.cached() == 1
    project.change("ab")
    assert not any(path.read_bytes().endswith(b"faces") for path in project.root.glob("cache/stages/*/*/0"))


@pytest.mark.slow
def test_death_at_any_moment_leaves_all_videos_on_one_setting(tmp_path):
    project = Project(tmp_path / "root", keep_faces=False)
    outcomes = []
    for death in moments_of_death(project.root, lambda: project.change("ab")):
        recovered(death)
        (is_kept,) = set(settings := keeps_faces(new_dataset(death / "data")))
        assert len(settings) == 3 and (is_kept or not list(death.glob("cache/stages/*/anonymize-*")))
        outcomes.append(is_kept)
    assert outcomes == sorted(outcomes) and set(outcomes) == {False, True}
