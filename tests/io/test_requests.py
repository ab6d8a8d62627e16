"""How often a store is asked, and for how much."""

from collections import Counter

import numpy as np
import pytest

from tests.builder.support import whole_plan
from tests.dataset.made import ID, OTHER_ID, new_dataset, walk
from wildnav_data.dataset.card import refresh_card
from wildnav_data.dedup import store as signatures
from wildnav_data.dedup.duplicates import Signature
from wildnav_data.dedup.thumbnails import Thumbnails
from wildnav_data.io.paths import locate
from wildnav_data.io.store import Store
from wildnav_data.pipeline.cache import Cache
from wildnav_data.video.decode import decode
from wildnav_data.video.identity import content_id
from wildnav_data.video.probe import probe
from wildnav_data.video.sources import find_sources, list_videos
from wildnav_format import remote
from wildnav_format.errors import StoreError
from wildnav_format.folder import thread_map
from wildnav_format.remote import connect
from wildnav_format.snapshot import Snapshot
from wildnav_sim.encode import write_video


@pytest.fixture
def asked(s3, monkeypatch):
    system, counts = connect(s3).system, Counter()
    call, blocking = system._call_s3, system.call_s3
    monkeypatch.setattr(system, "_call_s3", lambda method, *a, **k: counts.update([method]) or call(method, *a, **k))
    monkeypatch.setattr(system, "call_s3", lambda method, *a, **k: counts.update([method]) or blocking(method, *a, **k))
    return counts


@pytest.mark.parametrize("source", ["in", "in/list.csv"])
@pytest.mark.slow
def test_known_files_cost_no_request_each(s3, asked, tmp_path, source):
    store, cache, names = Store.at(s3), Cache.at(f"{s3}/cache"), [f"{number:02}.mp4" for number in range(20)]
    thread_map(lambda name: store.put(f"in/{name}", name.encode(), via=""), [*names, ".hidden/a.mp4", "notes.txt"])
    store.put("in/list.csv", "\r\n".join(["\ufeffpath", *names]).encode(), via="")
    assert [(file.name, version.size) for file, version in list_videos(locate(f"{s3}/in")).items()] == [
        (name, 6) for name in names
    ]

    def ids():
        plan = whole_plan(find_sources([f"{s3}/{source}"]), new_dataset(tmp_path / "data"), cache)
        return [job.video.video_id for job in plan.jobs]

    first = ids()
    asked.clear()
    assert ids() == first
    assert 0 < asked.total() < 10
    store.put("in/00.mp4", b"edited", via="")
    (tmp_path / "same").write_bytes(b"edited")
    assert ids() == [content_id(tmp_path / "same"), *first[1:]]


def test_rows_are_read_again_only_when_they_change(s3, asked, tmp_path):
    dataset, local = new_dataset(s3), new_dataset(tmp_path)

    def publish(video_id, city):
        walk(video_id, city=city).publish(local)
        dataset.store.put(name := f"videos/{video_id}.parquet", local.store.read(name), via="")

    for digit in "123":
        publish(digit * 16, "Rome")
    refresh_card(dataset)
    asked.clear()
    assert dataset.records() == local.records()
    assert asked.total() == 2
    publish("2" * 16, "Oslo")
    assert dataset.records() == local.records()


def test_opening_a_dataset_costs_the_same_for_any_number_of_videos(s3, asked, tmp_path):
    dataset, local = new_dataset(s3), new_dataset(tmp_path)

    def requests_to_open(*added):
        for digit in added:
            walk(digit * 16, given_split="train").publish(local)
        thread_map(
            lambda name: dataset.store.put(name, local.store.read(name), via=""), [*local.files(), "dataset.json"]
        )
        refresh_card(dataset)
        asked.clear()
        assert len(Snapshot.open(s3).shards()) == len(local.records())
        return asked.copy()

    assert requests_to_open("1") == requests_to_open(*"2345")
    assert asked["get_object"] == 3  # dataset.json, the card and the index


def test_a_machine_fetches_each_large_index_file_once_and_keeps_none_that_is_gone(s3, asked, tmp_path, monkeypatch):
    monkeypatch.setattr(signatures, "COPIED_BYTES", 0)
    dataset, copies, random = new_dataset(s3), Store.at(str(tmp_path)), np.random.default_rng(0)

    def sign(video_id):
        seconds = Thumbnails.of(np.arange(20.0), random.uniform(0, 255, (20, 18, 32)))
        with signatures.signing(dataset) as lease:
            signatures.add_signature(dataset, Signature(video_id, "walk.mp4", 20, seconds, []), lease)

    def searched():
        return sorted(key for index in signatures.unread_indexes(dataset, set(), copies) for key in index.video_ids)

    sign(ID)
    assert searched() == [ID]
    asked.clear()
    assert (searched(), asked["get_object"]) == ([ID], 0)
    sign(OTHER_ID)
    assert searched() == [ID, OTHER_ID]
    assert {path.name for path in tmp_path.glob("*.keys")} == signatures.index_files(dataset).keys()


def test_an_empty_page_is_not_the_end_of_a_listing(s3, monkeypatch):
    store, files = Store.at(s3), connect(s3)
    store.put("in/a", b"a", via="")
    page = files._page

    def empty_at_first(url, ContinuationToken=None, **options):
        return page(url, **options) if ContinuationToken else {"IsTruncated": True, "NextContinuationToken": "on"}

    monkeypatch.setattr(files, "_page", empty_at_first)
    assert (store.is_folder("in"), store.sizes("in")) == (True, {"a": 1})


@pytest.mark.slow
def test_a_clip_reads_its_own_part_once_and_a_failed_read_is_not_the_end(s3, asked, tmp_path, monkeypatch):
    random, file = np.random.default_rng(0), tmp_path / "a.mp4"
    write_video(file, (random.integers(256, size=(64, 96, 3), dtype=np.uint8) for _ in range(1500)), 10)
    Store.at(s3).put("a.mp4", file.read_bytes(), via="")
    monkeypatch.setattr(remote, "BLOCK_BYTES", file.stat().st_size // 20)
    url, info = locate(f"{s3}/a.mp4"), probe(file)

    def frames(path, start_s):
        return [frame.grey(96, 64).tobytes() for frame in decode(path, info, start_s, start_s + 15, 1)]

    assert frames(url, 60) == frames(file, 60)
    assert 2 <= asked["get_object"] <= 9

    def read_only_what_was_read(*_):
        raise StoreError("the store is down")

    monkeypatch.setattr(connect(s3), "_read_range", read_only_what_was_read)
    with pytest.raises(StoreError, match="is down"):
        frames(url, 72)
