"""`wildnav build --teacher` on datasets whose videos are gone."""

import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
from click.testing import CliRunner

from tests.cli.command import snapshot, table
from tests.dataset.made import ID, OTHER_ID, PERSON, SETTINGS, MadeWalk, all_rows, jpeg, new_dataset, walk
from tests.teacher.server import HANG, MODEL, completion, error, rationale, sensible
from wildnav_data.builder import workers
from wildnav_data.builder.verification import verify
from wildnav_data.cli.main import commands
from wildnav_data.dataset.commit import write_description
from wildnav_data.pipeline.local import ThreadExecutor
from wildnav_data.settings import resolve_settings
from wildnav_data.stages.rows import describe
from wildnav_data.teacher.server import KEY_VARIABLE

KEY = "sk-0123456789secret"
ASKED = [6, 9, 36, 39]
"""The episodes of a 45 s made walk that lie on the stride."""


class WalkToADog(MadeWalk):
    def frames(self):
        for frame in super().frames():
            dogs = [{**frame["objects"][0], "category": "dog"}] * (frame["t"] >= 42)
            yield frame | {"objects": [*frame["objects"], *dogs]}


class Project:
    def __init__(self, folder):
        self.folder, self.data, self.cache = folder, folder / "data", folder / "cache"
        self.dataset = new_dataset(self.data)
        WalkToADog(walk().video, 45, objects=(PERSON,)).publish(self.dataset)

    def arguments(self, *more):
        return list(map(str, ["build", "--out", self.data, "--cache", self.cache, "--workers", 1, *more]))

    def build(self, *more, status=0, config=None):
        if config:
            (self.folder / "config.yaml").write_text(config)
            more = *more, "--config", self.folder / "config.yaml"
        result = CliRunner().invoke(commands, self.arguments(*more), catch_exceptions=False)
        assert result.exit_code == status, result.output
        assert not verify(self.dataset).faults
        return result.output

    def episodes(self):
        return {row["t"]: row for row in table(all_rows(self.data), "episodes") if row["video_id"] == ID}


@pytest.fixture
def project(tmp_path, monkeypatch):
    # Starting a process would be most of each test's cost. test_footage.py uses real ones.
    monkeypatch.setattr(workers, "LocalExecutor", lambda *_: ThreadExecutor(1))
    return Project(tmp_path)


def without_rationale(row):
    return {name: value for name, value in row.items() if not name.startswith("rationale")}


def test_adding_a_teacher_changes_only_the_rationales_on_the_stride(project, teacher):
    before, footage = project.episodes(), snapshot(project.data / "frames") | snapshot(project.data / "spans")
    output = project.build("--teacher", teacher.url)
    after = project.episodes()
    assert [t for t in sorted(after) if after[t] != before[t]] == ASKED
    assert list(map(without_rationale, after.values())) == list(map(without_rationale, before.values()))
    assert snapshot(project.data / "frames") | snapshot(project.data / "spans") == footage
    assert {after[t]["rationale_source"] for t in ASKED} == {"teacher"}
    assert after[6]["rationale"]["perception"] == before[6]["rationale"]["perception"]
    assert "The pavement is wide." in after[6]["rationale_text"]
    assert [jpeg(t) for t in range(2, 12)] in [request.images for request in teacher.requests]
    assert project.dataset.record(ID).backends["explain"] == MODEL
    assert "4 of 4 rationales accepted (100%)" in output
    assert "4 answers in" in output and "1,420 tokens in and 120 out" in output


def test_a_rejected_rationale_leaves_the_trajectory_and_the_cause(project, teacher):
    teacher.script = [completion("{", "length")]
    teacher.answer = lambda request: completion(rationale(request, risk="A dog may run out."))
    output = project.build("--teacher", teacher.url, "--teacher-requests", 1)
    episodes = project.episodes()
    assert [episodes[t]["rationale_attempts"] for t in ASKED] == [2, 1, 1, 3]
    assert (episodes[39]["rationale"], episodes[39]["rationale_text"], len(episodes[39]["future"])) == (None, None, 5)
    assert episodes[39]["rationale_failure"].startswith("hindsight: it mentions 'dog'")
    assert "3 of 4 rationales accepted (75%), 2 at the first attempt (50%); 1 rejected (hindsight 1)" in output

    teacher.answer, paid = sensible, len(teacher.requests)
    project.build("--teacher", teacher.url, config="teacher: {attempts: 4}")
    assert (project.episodes()[39]["rationale_attempts"], len(teacher.requests) - paid) == (4, 1)


def test_paid_work_outlives_the_server_and_the_cache(project, teacher):
    project.build("--teacher", teacher.url)
    taught, files, contacts = project.episodes(), snapshot(project.data), teacher.contacts
    for again in [], ["--teacher", teacher.url]:
        assert "0 built, 1 up to date" in project.build(*again)
    assert snapshot(project.data) == files

    next(project.data.glob("episodes/*/*")).unlink()
    assert "1 built" in project.build()
    assert project.episodes() == taught

    shutil.rmtree(project.cache)
    project.build("--reprocess", config="episodes: {shares: {train: 0, val: 1, test: 0, mine: 0, tail_test: 0}}")
    assert project.episodes() == {t: row | {"split": "val"} for t, row in taught.items()}
    assert (teacher.contacts, len(teacher.requests)) == (contacts, 4)


def test_what_would_discard_paid_work_is_refused(project, teacher):
    project.build("--teacher", teacher.url)
    files = snapshot(project.data)
    for change in "explain: false", "stride_s: 6", "model: other":
        assert "--reprocess" in project.build(config=f"teacher: {{{change}}}", status=2)
    assert "--teacher URL" in project.build("--goal", "paper", "--reprocess", status=2)
    (project.folder / "new.mp4").write_bytes(b"not yet opened")
    assert "--teacher URL" in project.build(project.folder / "new.mp4", status=2)
    assert snapshot(project.data) == files
    project.build("--reprocess", config="teacher: {explain: false}")
    assert {row["rationale_source"] for row in project.episodes().values()} == {"rules"}


def test_frames_that_should_have_been_blurred_are_not_sent(project, teacher):
    walk().publish(project.dataset, {"perceive": {"keep_faces": True}})
    # As 0.3.0 left a change of blurring that failed.
    write_description(project.dataset, describe(resolve_settings(SETTINGS).model_dump(mode="json")))
    assert "unblurred" in project.build("--teacher", teacher.url, "--reprocess", status=1)
    assert teacher.requests == []


def test_a_dry_run_counts_what_is_left_to_ask(project, teacher):
    files = snapshot(project.folder)
    assert f"ask {MODEL} for 4 rationales" in project.build("--teacher", teacher.url, "--dry-run")
    assert (snapshot(project.folder), teacher.contacts) == (files, 0)
    project.build("--teacher", teacher.url)
    left = len(project.episodes()) - 4
    assert f"for {left} rationales" in project.build("--dry-run", "--reprocess", config="teacher: {stride_s: 1}")
    project.build("--teacher", teacher.url, "--reprocess", config="teacher: {stride_s: 1}")
    assert len(teacher.requests) == 4 + left


def test_the_wrong_model_is_reported_before_anything_is_written(project, teacher):
    teacher.models, files = (200, {"data": [{"id": "small"}]}), snapshot(project.folder)
    assert "--teacher-model" in project.build("--teacher", teacher.url, status=2)
    assert (snapshot(project.folder), teacher.requests) == (files, [])
    project.build("--teacher", teacher.url, "--teacher-model", "small")
    assert {request.body["model"] for request in teacher.requests} == {"small"}


def test_a_server_that_dies_leaves_the_published_video_as_it_was(project, teacher):
    before = all_rows(project.data)
    teacher.die_after(3)
    output = project.build("--teacher", teacher.url, "--teacher-retries", 0, status=1)
    assert "cannot be reached" in output and "still on old values of teacher.explain" in output
    assert all_rows(project.data) == before
    teacher.revive()
    assert "1 answer in" in project.build("--teacher", teacher.url)


def test_answers_survive_a_kill_and_go_with_their_video(project, teacher):
    left = iter(range(3))
    teacher.answer = lambda request: HANG if next(left, None) is None else sensible(request)
    command = [sys.executable, "-c", "from wildnav_data.cli.main import main; main()"]
    with subprocess.Popen([*command, *project.arguments("--teacher", teacher.url)]) as process:
        try:
            teacher.wait_for(lambda: len(list(project.cache.glob(f"stages/{ID}/replies/{'?' * 32}"))) == 3)
        finally:
            process.kill()
    teacher.answer = sensible
    assert "1 answer in" in project.build("--teacher", teacher.url)
    CliRunner().invoke(commands, ["remove", str(project.data), ID, "--cache", str(project.cache)])
    assert not [path for path in project.cache.rglob("*") if path.is_file()]


def test_short_videos_fill_the_server_together(project, teacher):
    for number in range(4):
        replace(walk(f"{OTHER_ID[:-1]}{number}"), seconds=45).publish(project.dataset)
    # More than the two videos that one worker would otherwise have under way.
    teacher.answer = lambda request: (teacher.wait_for(lambda: teacher.most_in_flight == 14), sensible(request))[1]
    assert "20 of 20" in project.build("--teacher", teacher.url, "--teacher-requests", 14)
    assert teacher.most_in_flight == 14


def test_neither_the_key_nor_the_address_is_printed_or_stored(project, teacher, monkeypatch, caplog):
    monkeypatch.setenv(KEY_VARIABLE, KEY)
    caplog.set_level("DEBUG")
    teacher.script = [completion(f"No credit on {KEY}"), error(401, f"Incorrect API key provided: {KEY}")]
    output = project.build("--teacher", teacher.url, status=1) + project.build("--teacher", teacher.url)
    assert "Incorrect API key provided: ***" in output
    files = [path.read_bytes() for path in project.folder.rglob("*") if path.is_file()]
    stored = repr([files, all_rows(project.data)])
    assert KEY not in output + stored + caplog.text
    assert "127.0.0.1" not in stored
