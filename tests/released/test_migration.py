"""The first write to release 0.3.0's dataset brings it to format 2, in a local folder and on S3."""

import itertools
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import datasets
import duckdb
import polars
import pyarrow.parquet as pq
import pytest

from tests.builder.support import run_with
from tests.cli.command import snapshot, table
from tests.dataset.made import all_rows, new_dataset, walk
from tests.dataset.test_publishing import moments_of_death
from tests.released.support import RELEASED, RENDERED_ID, VIDEO_ID, old_rows
from tests.s3_server import s3, s3_server  # noqa: F401
from wildnav_data.builder.build import make_plan
from wildnav_data.builder.options import BuildOptions
from wildnav_data.builder.removal import remove
from wildnav_data.builder.verification import verify
from wildnav_data.dataset.card import refresh_card
from wildnav_data.dataset.migration import migrate
from wildnav_data.io import leases
from wildnav_data.io.store import Store
from wildnav_data.pipeline.cache import Cache
from wildnav_data.stages.publish import publish, relabel
from wildnav_format import format_1
from wildnav_format.errors import SourceError, UsageError
from wildnav_format.folder import Folder
from wildnav_format.schema import EPISODES, TABLES, table_of
from wildnav_format.snapshot import Snapshot
from wildnav_format.urls import is_url

NEW_COLUMNS = ["expected_error_m", "time_of_day", "weather", "place", "surface", "object_tracks"]
TEST_EPISODES = f"episodes/test/{VIDEO_ID}.parquet"

KILLED_BUILD = """
import itertools, os, signal, sys
from wildnav_data.cli.main import main
from wildnav_data.io.store import RemoteStore, Store

last, writes = int(sys.argv.pop(1)), itertools.count(1)

def dying(write):
    return lambda *a, **k: os.kill(os.getpid(), signal.SIGKILL) if next(writes) >= last else write(*a, **k)

Store.move, RemoteStore.put = dying(Store.move), dying(RemoteStore.put)
main()
"""


@pytest.fixture(params=["local", pytest.param("s3", marks=pytest.mark.slow)])
def new_copy(request, tmp_path):
    """Makes a copy of the released dataset, and returns its location."""
    root, numbers = request.getfixturevalue("s3") if request.param == "s3" else tmp_path, itertools.count()

    def make():
        released, store = Store.at(str(RELEASED / "dataset")), Store.at(f"{root}/data{next(numbers)}")
        store.map(lambda name: store.put(name, released.read(name), via=f"{name}.part"), released.files())
        return store.root

    return make


def plan(location, *sources, **options):
    return make_plan(BuildOptions(tuple(map(str, sources)), str(location), **options))


def build(planned):
    """A made-up walk stands in for the footage of each new video."""

    def attempt(job, _):
        if not job.footage:
            return relabel(job)
        made = walk()
        made.video, made.seconds = job.video, 35
        made.embedded = list(made.embeddings())
        return publish(job, made.measured(job.settings), made.frames(), made.spans(), embeddings=made.embedded)

    outcome = run_with(planned, attempt)
    assert outcome.failures == []
    return [record.source for record in outcome.built]


def as_read(location):
    """What our readers get of the released videos, and what runs know it by."""
    found = Snapshot.open(str(location))
    shards = [shard for shard in found.shards() if shard.video_id in (VIDEO_ID, RENDERED_ID)]
    return [(shard.identity, found.videos[shard.video_id].build_id, shard.episodes.read()) for shard in shards]


def assert_migrated(location):
    dataset = new_dataset(location)
    findings = verify(dataset)
    assert findings.faults == [] and not [notice for notice in findings.notices if "format 1" in notice]
    assert dataset.description().format_version == 2
    for path in dataset.files():
        with dataset.store.open(path) as file:
            assert pq.read_schema(file).equals(TABLES[table_of(path)]), path
    assert as_read(location) == as_read(RELEASED / "dataset")


def test_the_schemas_of_format_1_are_those_that_were_released():
    for path in new_dataset(RELEASED / "dataset").files():
        assert pq.read_schema(RELEASED / "dataset" / path).equals(format_1.SCHEMAS[table_of(path)])


def test_reading_and_planning_write_nothing_and_give_the_new_columns_as_null(copy):
    before = snapshot(copy)
    (shard,) = Snapshot.open(str(copy / "dataset")).shards(["test"])
    assert shard.episodes.read().schema.equals(EPISODES)
    assert shard.episodes.take([1], ["weather", "t"]).to_pylist() == [{"weather": None, "t": 5}]
    assert shard.episodes.read(["expected_error_m"])[0].to_pylist() == [None] * 5
    assert verify(new_dataset(copy / "dataset")).faults == []
    plan(copy / "dataset", copy / "walk.mp4", dry_run=True)
    with pytest.raises(UsageError, match="--reprocess"):
        plan(copy / "dataset", goal="paper")
    assert snapshot(copy) == before


def test_it_keeps_every_value_and_touches_no_file_with_images(copy):
    data, before = copy / "dataset", snapshot(copy / "dataset")
    assert build(plan(data)) == []
    assert_migrated(data)
    changed = {path.relative_to(data).parts[0] for path, time in before.items() if snapshot(data)[path] != time}
    assert changed == {"dataset.json", "README.md", "episodes", "videos"}
    assert old_rows(data) == old_rows(RELEASED / "dataset")
    assert {row[name] for row in table(all_rows(data), "episodes") for name in NEW_COLUMNS} == {None}
    row = all_rows(data)[f"videos/{VIDEO_ID}.parquet"][0]
    assert (row["stage_versions"], row["backends"]["scene"], row["blurring_version"]) == (None, None, 1)
    assert row["backends"]["detect"] == "facebook/detr-resnet-50"
    migrated = snapshot(data)
    build(plan(data))
    assert snapshot(data) == migrated


def test_other_readers_take_old_and_new_videos_as_one_table(copy, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    data = copy / "dataset"
    (copy / "new.mp4").write_text("new")
    build(plan(data, copy / "new.mp4", city="Oslo", split="test"))
    for folder, config, split, rows in [
        ("episodes/test", "episodes", "test", 5 + 15),
        ("videos", "videos", "train", 3),
        ("scene_embeddings", "scene_embeddings", "train", 17),
    ]:
        loaded = datasets.load_dataset(str(data), config, split=split, cache_dir=str(copy / "hf"))
        queried = duckdb.execute("FROM read_parquet(?)", [f"{data}/{folder}/*.parquet"]).fetchall()
        assert (len(loaded), len(polars.read_parquet(data / folder)), len(queried)) == (rows,) * 3
    assert set(datasets.get_dataset_config_names(str(data))) == TABLES.keys() - {"object_tracks", "exclusions"}
    errors = polars.read_parquet(data / "episodes/test").group_by("city").agg(polars.count("expected_error_m"))
    assert dict(errors.rows()) == {"Lisbon": 0, "Oslo": 15}


def test_old_footage_gets_no_expected_error_from_relabelling(copy):
    assert len(build(plan(copy / "dataset", goal="paper", reprocess=True))) == 2
    episodes = table(all_rows(copy / "dataset"), "episodes")
    assert {(row["goal_horizon_s"], row["expected_error_m"]) for row in episodes} == {(5, None)}
    assert verify(new_dataset(copy / "dataset")).faults == []


def test_a_removal_migrates_the_rest(copy):
    remove(dataset := new_dataset(copy / "dataset"), Cache.at(str(copy / "cache")), RENDERED_ID)
    assert (dataset.description().format_version, dataset.record(VIDEO_ID).format_version) == (2, 2)
    assert verify(dataset).faults == []


def test_a_damaged_file_gets_no_good_checksum_and_is_migrated_once_it_is_restored(copy):
    data = copy / "dataset"
    damaged = bytearray((data / TEST_EPISODES).read_bytes())
    damaged[200] ^= 1
    (data / TEST_EPISODES).write_bytes(damaged)
    build(plan(data))
    assert (data / TEST_EPISODES).read_bytes() == damaged
    assert TEST_EPISODES in verify(new_dataset(data)).faults[0]
    shutil.copy(RELEASED / "dataset" / TEST_EPISODES, data / TEST_EPISODES)
    build(plan(data))
    assert_migrated(data)


def test_death_before_any_file_operation_loses_no_video_for_a_moment(copy, monkeypatch):
    monkeypatch.setattr(Store, "map", lambda _, work, items: list(map(work, items)))  # each copy is of one moment
    deaths = moments_of_death(copy / "dataset", lambda: migrate(new_dataset(copy / "dataset")))
    assert len(deaths) > 10
    for death in deaths:
        assert as_read(death) == as_read(RELEASED / "dataset")
        assert verify(new_dataset(death)).faults == []
        assert build(plan(death)) == []
        assert_migrated(death)


@pytest.mark.slow
def test_a_build_that_is_killed_between_two_writes_is_finished_by_the_next(new_copy, monkeypatch):
    monkeypatch.setattr(leases, "EXPIRY_S", 1)
    states = set()
    # The writes are dataset.json, two files of episodes, two records, and the card's index. S3 is slow to test.
    for last in (2, 4, 6) if is_url(new_copy()) else range(1, 7):
        location = new_copy()
        killed = subprocess.run([sys.executable, "-c", KILLED_BUILD, str(last), "build", "--out", location])
        assert killed.returncode == -signal.SIGKILL
        assert as_read(location) == as_read(RELEASED / "dataset")
        findings = verify(new_dataset(location))
        assert findings.faults == []
        states.add(any("still in format 1" in notice for notice in findings.notices))
        assert build(plan(location)) == []
        assert_migrated(location)
    assert states == {False, True}


def test_a_reader_that_began_before_it_goes_on(new_copy, monkeypatch):
    location, open_file = new_copy(), Folder.open
    (shard,) = Snapshot.open(location).shards(["test"])
    before = shard.episodes.read()

    def open_and_be_overtaken(*arguments, **options):
        file = open_file(*arguments, **options)
        migrate(new_dataset(location))
        return file

    with monkeypatch.context() as patch:
        patch.setattr(Folder, "open", open_and_be_overtaken)
        assert shard.episodes.read() == before
    assert shard.episodes.read() == before
    assert_migrated(location)
    build(plan(location, goal="paper", reprocess=True))
    with pytest.raises(SourceError, match="has changed since it was published"):
        shard.episodes.read()


def test_two_builders_and_a_reader_at_once(new_copy, tmp_path):
    location, expected = new_copy(), as_read(RELEASED / "dataset")
    for name in "ab":
        (tmp_path / f"{name}.mp4").write_text(name)
    plans = [plan(location, tmp_path / f"{name}.mp4") for name in "ab"]
    with ThreadPoolExecutor(2) as threads:
        builds = [threads.submit(build, each) for each in plans]
        while not all(each.done() for each in builds):
            assert as_read(location) == expected
    assert [each.result() for each in builds] == [["a.mp4"], ["b.mp4"]]
    assert_migrated(location)


def test_an_old_file_beside_new_ones_is_named(copy):
    migrate(dataset := new_dataset(copy / "dataset"))
    refresh_card(dataset)
    shutil.copy(RELEASED / "dataset" / TEST_EPISODES, copy / "dataset" / TEST_EPISODES)
    (fault,) = verify(dataset).faults
    assert TEST_EPISODES in fault
