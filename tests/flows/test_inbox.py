import os
import time

import av
import numpy as np
import pytest
from wildnav_flows.factory import inbox as module
from wildnav_flows.factory.inbox import plan_sweep, read_inbox

from tests.dataset.made import new_dataset, walk
from tests.s3_server import s3, s3_server  # noqa: F401
from wildnav_data.builder.intake import take_in_all
from wildnav_data.builder.options import BuildOptions
from wildnav_data.io.store import Store
from wildnav_data.pipeline.executor import SILENT
from wildnav_data.video.identity import content_id
from wildnav_format.errors import UsageError

VIDEO = b"an image" * 20_000


def put(root, files):
    for name, data in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data)


def ready(inbox):
    return {source.name: source.city or city for city, sources in inbox.cities.items() for source in sources}


def named(failures):
    return {failure.source for failure in failures}


def whole_plan(root):
    options = BuildOptions((), str(root / "data"), cache=str(root / "cache"))
    take_in_all(plan := plan_sweep(options, read_inbox(str(root / "inbox"), settle_s=0), SILENT))
    return plan


def test_folders_are_cities_and_one_bad_manifest_costs_only_its_own(tmp_path):
    put(
        tmp_path,
        {
            "Zu\u0308rich [a]*::/day 1/a.MP4": VIDEO,
            "nyc/a.mp4": VIDEO,
            "nyc/b.mp4": VIDEO,
            "nyc/manifest.csv": b"path,city\na.mp4,New York\n",
            "Rome/a.mp4": VIDEO,
            "Rome/manifest.csv": b"path,platform\na.mp4,boat\n",
            "Oslo/a.mp4.part": VIDEO,
            ".Trash/a.mp4": VIDEO,
            "loose.mp4": VIDEO,
            "notes.txt": b"notes",
        },
    )
    inbox = read_inbox(str(tmp_path), settle_s=0)
    assert ready(inbox) == {"Zürich [a]*::/day 1/a.MP4": "Zürich [a]*::", "nyc/a.mp4": "New York", "nyc/b.mp4": "nyc"}
    assert (named(inbox.failures), named(inbox.waiting)) == ({"Rome", "loose.mp4"}, set())


def test_a_manifest_under_another_name_is_used_or_named_and_never_passed_over(tmp_path):
    names = ["Manifest.CSV", "manifest.tsv", "manifest.xlsx", "manifest (1).csv", "manifest.csv.csv"]
    for city, name in zip("ABCDE", names, strict=True):
        put(tmp_path, {f"{city}/manifestation.mp4": VIDEO, f"{city}/{name}": b"path\tcity\nmanifestation.mp4\tParis\n"})
    put(tmp_path, {"A/manifest.xlsx": b"what it was saved from", "manifest.csv": b"path\nA\n"})
    inbox = read_inbox(str(tmp_path), settle_s=0)
    assert ready(inbox) == {"A/manifestation.mp4": "Paris", "B/manifestation.mp4": "Paris"}
    failures = {failure.source: failure.text for failure in inbox.failures}
    assert failures.keys() == {*"CDE", "manifest.csv"}
    assert all(name in failures[city] for city, name in zip("CDE", names[2:], strict=True))


def test_cities_that_would_have_the_plan_refused_fail_alone(tmp_path):
    cities, moved = "ABCDEFG", "CG"
    put(tmp_path / "inbox", {f"{city}/a.mp4": city.encode() + VIDEO for city in cities})
    for city in moved:
        walk(content_id(tmp_path / f"inbox/{city}/a.mp4"), f"{city}/a.mp4").publish(new_dataset(tmp_path / "data"))
        put(tmp_path / "inbox", {f"{city}/manifest.csv": b"path,split\na.mp4,val\n"})
    plan = whole_plan(tmp_path)
    assert named(plan.failures) == set(moved)
    assert {job.video.city for job in plan.jobs} == set(cities) - set(moved)


def test_a_fresh_copy_waits_although_its_modification_time_is_old(tmp_path, monkeypatch):
    put(tmp_path, {"Oslo/a.mp4": VIDEO, "Rome/a.mp4": VIDEO, "Rome/manifest.csv": b"path\na.mp4\n"})
    os.utime(tmp_path / "Oslo/a.mp4", (0, 0))
    inbox = read_inbox(str(tmp_path), settle_s=600)
    assert (ready(inbox), named(inbox.waiting)) == ({}, {"Oslo/a.mp4", "Rome/manifest.csv"})

    later = time.time() + 601
    monkeypatch.setattr(module.time, "time", lambda: later)
    assert ready(read_inbox(str(tmp_path), settle_s=600)).keys() == {"Oslo/a.mp4", "Rome/a.mp4"}


def test_a_stalled_copy_fails_once_it_has_settled(tmp_path):
    put(tmp_path, {"Oslo/empty.mp4": b"", "Oslo/preallocated.mp4": VIDEO + bytes(100_000), "Oslo/whole.mp4": VIDEO})
    with (tmp_path / "Oslo/in pieces.mp4").open("wb") as file:
        file.write(VIDEO)
        file.seek(20_000_000)
        file.write(VIDEO)
    assert not read_inbox(str(tmp_path), settle_s=600).failures
    inbox = read_inbox(str(tmp_path), settle_s=0)
    assert ready(inbox).keys() == {"Oslo/whole.mp4"}
    assert named(inbox.failures) == {"Oslo/empty.mp4", "Oslo/preallocated.mp4", "Oslo/in pieces.mp4"}


def put_sparse(path, data):
    """As `cp --sparse=always` does."""
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        for start in range(0, len(data), 4096):
            block = data[start : start + 4096]
            file.write(block) if any(block) else file.seek(len(block), os.SEEK_CUR)
        file.truncate()


def test_a_whole_video_is_ready_although_its_own_zeros_are_stored_as_holes(tmp_path):
    with av.open(tmp_path / "noise", "w", "mp4") as container:
        stream = container.add_stream("mpeg4", 10, width=320, height=240, bit_rate=10**7)
        for image in np.random.default_rng(0).integers(0, 256, (20, 240, 320, 3), np.uint8):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image)))
        container.mux(stream.encode())
    video = (tmp_path / "noise").read_bytes()

    def padding(size):
        return size.to_bytes(4) + b"free" + bytes(size - 8)

    copies = {
        "like a GoPro.mp4": video + padding(25_000) + padding(8),
        "padded.mp4": video + padding(1_000_000) + padding(8),
        "padded last.mp4": video + padding(1_000_000),
        "stalled.mp4": video[:10_000] + bytes(len(video) - 20_000) + video[-10_000:],
    }
    for name, data in copies.items():
        put_sparse(tmp_path / "Bergen" / name, data)
    inbox = read_inbox(str(tmp_path), settle_s=0)
    assert ready(inbox).keys() == {f"Bergen/{name}" for name in copies} - {"Bergen/stalled.mp4"}


def test_a_folder_names_only_the_videos_that_have_no_city_yet(tmp_path):
    cities = {"named": "New York", "nameless": "unknown", "corrected": "Newark"}
    put(tmp_path / "inbox", {f"nyc/{name}.mp4": name.encode() + VIDEO for name in [*cities, "new"]})
    web = "http://127.0.0.1:1/walk.mp4"
    put(tmp_path / "inbox", {"nyc/manifest.csv": f"path,city\ncorrected.mp4,Hoboken\n{web},\n".encode()})
    for name, city in cities.items():
        made = walk(content_id(tmp_path / f"inbox/nyc/{name}.mp4"), f"{name}.mp4", city=city)
        made.publish(new_dataset(tmp_path / "data"))
    walk(source=web, city="New York").publish(new_dataset(tmp_path / "data"))
    plan = whole_plan(tmp_path)
    assert {record.source: record.city for record in plan.unchanged} == {"named.mp4": "New York", web: "New York"}
    assert {job.video.source: job.video.city for job in plan.jobs} == {
        "nameless.mp4": "nyc",
        "corrected.mp4": "Hoboken",
        "nyc/new.mp4": "nyc",
    }


def test_a_missing_inbox_is_not_taken_for_an_empty_one(tmp_path):
    assert read_inbox(str(tmp_path), settle_s=0).cities == {}
    with pytest.raises(UsageError, match="does not exist"):
        read_inbox(str(tmp_path / "unmounted"), settle_s=0)


@pytest.mark.slow
def test_an_inbox_on_s3_needs_no_waiting(s3):  # noqa: F811
    store = Store.at(s3)
    files = {"São Paulo/a #1.mp4": VIDEO, "nyc/a.mp4": VIDEO, "nyc/manifest.csv": b"path,city\na.mp4,New York\n"}
    for name, data in files.items():
        store.put(name, data, via="part")
    assert ready(read_inbox(s3, settle_s=600)) == {"São Paulo/a #1.mp4": "São Paulo", "nyc/a.mp4": "New York"}
