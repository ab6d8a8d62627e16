"""The one reader: its filters, its identity, and the index of records."""

import shutil
import zlib

import msgspec
import pyarrow as pa
import pytest

from tests.dataset.made import ID, OTHER_ID, new_dataset, walk
from wildnav_format import dataset as reader
from wildnav_format.errors import UsageError
from wildnav_format.id_lists import find_episodes, select_episodes
from wildnav_format.snapshot import Snapshot


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    walk(given_split="train").publish(new_dataset(folder))
    walk(OTHER_ID, given_split="test").publish(new_dataset(folder))
    return folder


@pytest.fixture
def folder(built, tmp_path):
    return shutil.copytree(built, tmp_path / "data")


def test_episodes_are_chosen_by_split_and_by_id(built):
    snapshot = Snapshot.open(str(built))
    assert [(shard.video_id, shard.split) for shard in snapshot.shards()] == [(ID, "train"), (OTHER_ID, "test")]
    (tested,) = snapshot.shards(["test", "val"])
    ids = [f"{OTHER_ID}-000006", f"{OTHER_ID}-000004"]
    assert select_episodes(snapshot.shards(), ids, "a list") == [(tested, [0, 2])]
    with pytest.raises(UsageError, match=f"1 of the 3 episodes of a list .* '{ID}-000000'"):
        select_episodes(snapshot.shards(), [*ids, f"{ID}-000000"], "a list")
    table, rows = find_episodes(snapshot.shards(), pa.array([*ids, "another"]), ["t"])
    assert table["t"].take(rows).to_pylist() == [6, 4, None]


def test_a_copy_has_the_same_identity_until_it_is_changed(built, folder):
    assert Snapshot.open(str(folder)).identity == Snapshot.open(str(built)).identity
    walk(given_split="val").publish(new_dataset(folder))
    assert Snapshot.open(str(folder)).identity != Snapshot.open(str(built)).identity


def test_a_later_format_is_refused(folder):
    description = folder / "dataset.json"
    description.write_text(description.read_text().replace('"format_version": 2', '"format_version": 99'))
    with pytest.raises(UsageError, match=r"format version 99.*Upgrade"):
        Snapshot.open(str(folder))


def with_entries_of_another_shape(index):
    keys = msgspec.msgpack.decode(zlib.decompress(index.read_bytes()))
    index.write_bytes(zlib.compress(msgspec.msgpack.encode(dict.fromkeys(keys, 1))))


def made_stale(index):
    old = index.read_bytes()
    walk(city="Oslo").publish(new_dataset(index.parents[1]))
    index.write_bytes(old)


@pytest.mark.parametrize(
    ("change", "parsed"),
    [
        (lambda index: None, 0),
        (made_stale, 1),
        (lambda index: shutil.rmtree(index.parent), 2),
        (lambda index: index.write_bytes(index.read_bytes()[:-9]), 2),
        (lambda index: index.unlink() or index.mkdir(), 2),
        (with_entries_of_another_shape, 2),
    ],
)
def test_the_index_saves_work_but_never_changes_the_answer_and_no_reader_writes(folder, monkeypatch, change, parsed):
    change(*folder.glob(".staging/videos.*.index"))
    dataset = new_dataset(folder)
    records, files = {key: dataset.record(key) for key in (ID, OTHER_ID)}, dataset.store.files()
    calls, read_rows = [], reader.read_rows
    monkeypatch.setattr(reader, "read_rows", lambda file: calls.append(file) or read_rows(file))
    assert Snapshot.open(str(folder)).videos == records
    assert (len(calls), dataset.store.files()) == (parsed, files)
