"""Two runs on one dataset, interleaved at the moments that matter, in a local folder and on S3."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.builder.support import FIRST_CLIP, run_with, whole_plan
from tests.dataset.made import ID, OTHER_ID, SETTINGS, new_dataset, walk
from tests.s3_server import s3, s3_server  # noqa: F401
from wildnav_data.builder.removal import remove
from wildnav_data.builder.verification import verify
from wildnav_data.dataset.card import refresh_card
from wildnav_data.dataset.commit import recover_writes, staged_ids, staged_write, write_description
from wildnav_data.io import leases
from wildnav_data.pipeline.cache import Cache
from wildnav_data.stages.anonymize import Anonymize
from wildnav_data.stages.publish import publish, relabel
from wildnav_data.video.sources import Source
from wildnav_format.errors import SourceError, StoreError, UsageError

PAPER = {"episodes": {"goal": "paper"}}


class Runs:
    def __init__(self, folder, location):
        self.folder, self.dataset, self.cache = folder, new_dataset(location), Cache.at(str(folder / "cache"))

    def plan(self, name, *layers, reprocess=False, **values):
        (self.folder / name).write_text(name)
        source = Source(self.folder / name, name, **values)
        return whole_plan([source], self.dataset, self.cache, [SETTINGS, *layers], reprocess)

    def begin(self, plan):
        write_description(plan.dataset, plan.description)
        return plan

    def finish(self, plan):
        for job in plan.jobs:
            made = walk()
            made.video, made.seconds = job.video, 35
            if job.footage:
                publish(job, made.measured(job.settings), made.frames(), made.spans())
            else:
                relabel(job)
        refresh_card(plan.dataset)

    def sound_sources(self):
        findings = verify(self.dataset)
        assert findings.faults + findings.notices == []
        return sorted(record.source for record in self.dataset.records().values())


@pytest.fixture(params=["local", "s3"])
def two(request, tmp_path):
    return Runs(tmp_path, request.getfixturevalue("s3") if request.param == "s3" else tmp_path / "data")


@pytest.mark.slow
def test_the_same_and_other_videos_at_once(two):
    plans = [two.plan(name) for name in ("a", "a", "b")]
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda plan: two.finish(two.begin(plan)), plans))
    assert two.sound_sources() == ["a", "b"]


def test_other_settings_at_the_same_time_never_mix(two):
    first, rival = two.plan("a"), two.plan("b", PAPER)
    two.begin(first)
    with pytest.raises(UsageError, match="other settings"):
        two.begin(rival)

    late = two.plan("b", PAPER)  # allowed, since the dataset has no video yet
    two.finish(first)
    with pytest.raises(UsageError, match="Another run is publishing"):
        two.begin(late)

    overtaken, not_begun = two.begin(two.plan("c")), two.plan("d")
    two.finish(two.begin(two.plan("b", PAPER, reprocess=True)))
    with pytest.raises(SourceError, match="changed the dataset's settings"):
        two.finish(overtaken)
    with pytest.raises(UsageError, match="other settings"):
        two.begin(not_begun)
    assert two.sound_sources() == ["a", "b"]


def test_a_plan_that_was_overtaken_cannot_move_a_video_to_another_split(two):
    first, second = two.plan("a", split="train"), two.plan("a", split="test")
    two.finish(two.begin(first))
    with pytest.raises(SourceError, match="another run has just published it"):
        two.finish(two.begin(second))
    assert [record.given_split for record in two.dataset.records().values()] == ["train"]


def test_a_remove_beside_a_build_leaves_nothing(two):
    two.finish(two.begin(two.plan("a")))
    (job,) = (rebuild := two.begin(two.plan("a", fov_deg=90.0))).jobs
    remove(two.dataset, two.cache, "a")
    job.footage.entry(Anonymize, FIRST_CLIP).save(b"scanned after the removal")
    with pytest.raises(SourceError, match="removed"):
        two.finish(rebuild)
    assert "removed" in run_with(rebuild, lambda job, _: two.finish(rebuild)).failures[0].text
    assert not job.footage.entry(Anonymize, FIRST_CLIP).is_whole()
    assert two.sound_sources() == []


def test_recovery_leaves_a_living_run_its_staged_write(two, monkeypatch):
    monkeypatch.setattr(leases, "EXPIRY_S", 6)
    with staged_write(two.dataset, OTHER_ID) as staged:
        staged.write("spans", walk(OTHER_ID).spans())
        recover_writes(two.dataset)
        assert len(list(staged.read("spans"))) == 3
    assert staged_ids(two.dataset) == []


def test_a_run_that_lost_its_lease_cannot_publish(s3, monkeypatch):  # noqa: F811
    dataset, silent = new_dataset(s3), []
    record = walk(city="First").publish(dataset)
    monkeypatch.setattr(leases, "EXPIRY_S", 3)
    renew = leases.RemoteLease._renew
    monkeypatch.setattr(leases.RemoteLease, "_renew", lambda lease: lease in silent or renew(lease))
    with pytest.raises(StoreError, match="another took over"), staged_write(dataset, ID) as staged:
        silent.append(staged._lease)
        staged.write("spans", walk(city="Stalled").spans())
        walk(city="Second").publish(dataset)
        silent.clear()
        staged.publish(record)
    assert dataset.record(ID).city == "Second"
    assert verify(dataset).faults == []


def test_a_late_row_whose_files_are_gone_is_not_published(tmp_path):
    dataset = new_dataset(tmp_path)
    walk(city="Stalled").publish(dataset)
    row = dataset.store.read(f"videos/{ID}.parquet")
    walk(city="Second").publish(dataset)
    dataset.store.put(f".staging/{ID}/late-videos", row, via="part")
    recover_writes(dataset)
    assert (dataset.record(ID).city, staged_ids(dataset)) == ("Second", [])
