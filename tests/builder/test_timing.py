"""A finished run's rows do not depend on timing, and no footage is ever in the dataset twice."""

import random
import shutil
import threading
import time
from collections import Counter
from contextlib import suppress

import pyarrow.parquet as pq
import pytest

from tests.builder.tour import COPY, MIXED, PATIENCE_S, TOUR, plainly
from tests.cli.command import table
from tests.video.site import serving
from wildnav_data.builder.verification import verify
from wildnav_data.dataset import commit
from wildnav_data.dedup.store import drop_signature
from wildnav_data.stages.ingest import DOWNLOAD, HASH
from wildnav_format.errors import SourceError

INTRO_S = 7
"""Each of the three videos shows the tour before this."""


def source_of(task):
    """Of a task that hashes or downloads."""
    return task.call.args[1].args[0].source.name if task.name in (HASH, DOWNLOAD) else None


class Script:
    """Holds back chosen tasks until another source is published."""

    def __init__(self, project, holds):
        """`holds` maps a task's name and the end of its source's name to the end of that other name."""
        self._project, self._holds, self._names = project, holds, {}
        self._changed, self.published = threading.Condition(), []

    def before(self, task):
        name = source_of(task) or self._names.get(task.owner)
        for (held_task, held), awaited in self._holds.items():
            if task.name == held_task and name and name.endswith(held):
                self.wait_for(awaited)

    def wait_for(self, awaited, times=1):
        with self._changed:
            assert self._changed.wait_for(
                lambda: sum(name.endswith(awaited) for name in self.published) >= times, PATIENCE_S
            )

    def around(self, job, attempt):
        self._names[job.video.video_id] = job.video.source
        record = plainly(job, attempt)
        with self._changed:
            self.published.append(record.source)
            self._changed.notify_all()
        return record

    def build(self, *names, **options):
        return self._project.build(*names, **{"workers": 4, "before": self.before, "around": self.around} | options)


@pytest.fixture
def project(empty, tmp_path, monkeypatch):
    """Its files are yet to be hashed. A video that is published beside another with the tour fails."""
    empty.videos = shutil.copytree(empty.videos, tmp_path / "videos")
    move = commit._move_into_place

    def showing_the_tour(folder):
        for path in folder.glob("frames/*.parquet"):
            with suppress(FileNotFoundError), path.open("rb") as file:
                if min(pq.read_table(file, columns=["t"])["t"].to_pylist()) < INTRO_S:
                    yield path.stem

    def move_and_check(dataset, record, *others):
        move(dataset, record, *others)
        ids = set(showing_the_tour(empty.data))
        assert record.video_id not in ids or len(ids) == 1

    monkeypatch.setattr(commit, "_move_into_place", move_and_check)
    return empty


@pytest.fixture
def site(project, tmp_path):
    """Serves the tour as a.mp4 and its copy as b.mp4. The test may harm the project's cache."""
    pytest.importorskip("yt_dlp")
    project.cache = shutil.copytree(project.cache, tmp_path / "cache")
    (folder := tmp_path / "site").mkdir()
    for name, video in ("a.mp4", TOUR), ("b.mp4", COPY):
        shutil.copy(project.videos / video, folder / name)
    with serving(folder) as server:
        server.folder = folder
        yield server
    assert not list(project.cache.glob("temporary/*"))


def without(rows, video_id):
    return {path: each for path, each in rows.items() if video_id not in path}


def is_sound(project):
    findings = verify(project.dataset)
    return findings.faults + findings.notices + list(project.data.glob(".staging/*.withdrawn")) == []


@pytest.mark.parametrize("late", [HASH, "probe", "hash_thumbnails"])
def test_a_copy_is_published_at_once_and_built_again_when_its_original_turns_up(project, reference, late):
    script = Script(project, {(late, TOUR): COPY})
    assert script.build(TOUR, COPY) == [TOUR, COPY]
    assert script.published == [COPY, TOUR, COPY]
    assert project.rows() == without(reference.rows(), project.id(MIXED)) and is_sound(project)


def test_a_chain_of_three_that_arrives_backwards(project, reference):
    script = Script(project, {(HASH, COPY): MIXED})

    def before(task):
        script.before(task)
        if (task.name, task.owner) == ("probe", project.id(TOUR)):
            script.wait_for(MIXED, times=2)
            assert COPY in project.duplicates(MIXED)[0]["detail"]

    script.build(TOUR, COPY, MIXED, before=before)
    assert script.published == [MIXED, COPY, MIXED, TOUR, COPY, MIXED]
    assert project.rows() == reference.rows() and is_sound(project)


def test_a_withdrawn_copy_comes_back_whole_when_the_original_then_fails(project):
    script = Script(project, {(HASH, TOUR): COPY})

    def before(task):
        script.before(task)
        if (task.name, task.owner) == ("publish", project.id(TOUR)):
            raise SourceError(f"it broke beside {len(project.dataset.published_ids())} videos")

    assert script.build(TOUR, COPY, before=before, failures=1) == [COPY]
    assert (project.failures[0].text, script.published) == ("it broke beside 0 videos", [COPY, COPY])
    assert project.with_episodes() == {COPY} and project.duplicates(COPY) == [] and is_sound(project)


@pytest.mark.parametrize("is_original_published", [False, True])
def test_a_run_that_dies_between_withdrawing_and_rebuilding_is_completed(project, reference, is_original_published):
    script, death = Script(project, {(HASH, TOUR): COPY}), project.data.with_name("death")
    moment = "publish", project.id(COPY if is_original_published else TOUR)

    def before(task):
        script.before(task)
        if (task.name, task.owner) == moment and script.published:
            shutil.copytree(project.data, death)

    script.build(TOUR, COPY, before=before)
    shutil.rmtree(project.data)
    death.rename(project.data)
    assert project.with_episodes() == ({TOUR} if is_original_published else set())
    project.build(TOUR, COPY)
    assert project.rows() == without(reference.rows(), project.id(MIXED)) and is_sound(project)


@pytest.mark.parametrize("is_running", [False, True])
def test_of_identical_files_the_first_speaks_though_it_is_hashed_last(project, reference, is_running):
    shutil.copy(project.videos / TOUR, project.videos / "same.mp4")
    script, started = Script(project, {} if is_running else {(HASH, TOUR): COPY}), threading.Event()

    def before(task):
        script.before(task)
        if is_running and source_of(task) == TOUR:
            assert started.wait(PATIENCE_S)
        elif is_running and (task.name, task.owner) == ("publish", project.id(TOUR)):
            started.set()
            while len(project.plan.copies[task.owner]) < 2:
                time.sleep(0.01)

    assert script.build(TOUR, "same.mp4", COPY, before=before) == [TOUR, COPY]
    assert "same.mp4" in script.published and [skip.source for skip in project.plan.skipped] == ["same.mp4"]
    assert project.rows() == without(reference.rows(), project.id(MIXED)) and is_sound(project)


def test_of_published_copies_whose_original_is_gone_the_first_takes_its_place(project, reference):
    shutil.copytree(reference.data, project.data)
    commit.withdraw(project.dataset, project.id(TOUR), drop_signature)
    names = []
    project.build(COPY, MIXED, workers=4, before=lambda task: names.append(task.name))
    assert HASH not in names  # both were known before either began
    assert COPY in project.duplicates(MIXED)[0]["detail"] and is_sound(project)


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 12))])
def test_random_delays_and_numbers_of_workers_change_no_row(project, reference, seed):
    shutil.copy(project.videos / COPY, project.videos / "same.mp4")

    def before(task):
        chance = random.Random(f"{seed} {task.name} {source_of(task) or task.owner}").random()
        time.sleep(chance**3 * (1.5 if task.name in (HASH, "probe", "deduplicate", "publish") else 0.02))

    assert project.build(TOUR, COPY, "same.mp4", MIXED, workers=2 + seed % 4, before=before) == [TOUR, COPY, MIXED]
    assert project.rows() == reference.rows() and is_sound(project)


@pytest.mark.parametrize("lost", ["download", "images", "address"])
def test_a_withdrawn_web_video_is_downloaded_again_only_if_the_cache_lacks_something(project, site, lost):
    script, downloads = Script(project, {(DOWNLOAD, "a.mp4"): "b.mp4"}), Counter()
    original, copy = f"{site.url}/a.mp4", f"{site.url}/b.mp4"

    def before(task):
        script.before(task)
        if task.name == DOWNLOAD:
            downloads[source_of(task)] += 1
        if source_of(task) == original and lost != "download":
            for images in project.cache.glob(f"stages/{project.id(COPY)}/anonymize-*"):
                shutil.rmtree(images)
        if source_of(task) == original and lost == "address":
            (site.folder / "b.mp4").unlink()

    built = script.build(original, copy, before=before, failures=lost == "address")
    assert downloads == {original: 1, copy: 1 if lost == "download" else 2}
    assert sorted([*built, *(failure.source for failure in project.failures)]) == [original, copy]
    assert project.with_episodes() == {original} and is_sound(project)
    assert lost == "address" or original in project.duplicates(COPY)[0]["detail"]


def test_of_identical_addresses_the_first_speaks_though_it_is_downloaded_last(project, site):
    shutil.copy(site.folder / "a.mp4", site.folder / "b.mp4")
    script, names = Script(project, {(DOWNLOAD, "a.mp4"): "b.mp4"}), [f"{site.url}/a.mp4", f"{site.url}/b.mp4"]
    assert script.build(*names) == names[:1]
    assert [origin.url for origin in project.dataset.origins().values()] == names[:1]
    assert [skip.source for skip in project.plan.skipped] == names[1:]

    shutil.rmtree(project.data)
    for images in project.cache.glob(f"stages/{project.id(TOUR)}/anonymize-*"):
        shutil.rmtree(images)
    (site.folder / "a.mp4").unlink()
    assert project.build(*names, failures=1) == names[1:]  # the other serves when the first is gone


def test_the_first_playlist_describes_an_entry_of_two_though_it_is_read_last(project, site):
    item = f'<item><enclosure url="{site.url}/a.mp4"/></item>'
    for name in "first.xml", "second.xml":
        (site.folder / name).write_text(f'<?xml version="1.0"?><rss><channel><title>x</title>{item}</channel></rss>')
    (project.videos / "list.csv").write_text(f"path,city\n{site.url}/first.xml,Rome\n{site.url}/second.xml,Oslo\n")
    script = Script(project, {(DOWNLOAD, "first.xml"): "a.mp4"})
    assert script.build("list.csv") == [f"{site.url}/a.mp4"]
    assert {row["city"] for row in table(project.rows(), "episodes")} == {"Rome"}
    assert project.plan.skipped == [] and is_sound(project)
