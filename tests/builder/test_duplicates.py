"""Duplicates in whole builds. The videos are scanned once, and workers are threads, which start at no cost."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import av
import pytest

from tests.builder.tour import CONFIG, COPY, MIXED, PATIENCE_S, TOUR, Project
from tests.cli.command import QUICK, snapshot, table, wildnav
from tests.teacher.server import Teacher
from wildnav_data.builder.removal import fingerprint_of, remove
from wildnav_data.builder.verification import verify
from wildnav_data.dataset.commit import write_description, write_tombstone
from wildnav_data.dedup import store as signatures
from wildnav_data.dedup.store import write_fingerprint
from wildnav_data.pipeline.cache import Cache
from wildnav_data.settings import resolve_settings
from wildnav_data.stages.rows import describe


def rewrapped(video, path):
    with av.open(str(video)) as source, av.open(str(path), "w") as copy:
        stream = copy.add_stream_from_template(source.streams.video[0])
        for packet in source.demux():
            if packet.dts is not None:
                packet.stream = stream
                copy.mux(packet)


def test_a_copy_adds_no_episode_and_a_replayed_intro_costs_only_itself(reference):
    assert reference.with_episodes() == {TOUR, MIXED}
    assert reference.duplicates(TOUR) == []
    (whole,) = table(reference.rows(), f"spans/{reference.id(COPY)}")
    assert whole["verdict"] == "duplicate" and whole["thumbnail"]
    assert whole["detail"].startswith(f"repeats {TOUR} ({reference.id(TOUR)}) from 1.")
    (intro,) = reference.duplicates(MIXED)
    assert (intro["start_s"], intro["end_s"]) == pytest.approx((0, 7.9))
    assert intro["detail"].endswith("from 5.3 to 13.2 s")
    assert verify(reference.dataset).notices == []


def test_the_command_finds_the_original_without_its_file_or_its_cache(reference, empty, tmp_path):
    empty.build(TOUR)
    shutil.copytree(empty.cache / "stages" / empty.id(COPY), tmp_path / "cache" / "stages" / empty.id(COPY))
    places = "--out", empty.data, "--cache", tmp_path / "cache", "--workers", 1
    output = wildnav("build", empty.videos / COPY, *places, *QUICK, "--fov", 75, "--camera-height", 1.5)
    assert "already in the dataset" in output
    assert empty.rows() == {path: rows for path, rows in reference.rows().items() if empty.id(MIXED) not in path}


def test_the_first_in_order_wins_even_when_it_is_the_slowest(reference, empty):
    ahead = threading.Semaphore(0)

    def before(task):
        if (task.name, task.owner) == ("probe", empty.id(TOUR)):
            assert ahead.acquire(timeout=PATIENCE_S) and ahead.acquire(timeout=PATIENCE_S)
            ahead.release(2)  # it starts again if a copy is published between its search and its own publishing
        elif task.name == "thumbnails":
            ahead.release()

    empty.build(TOUR, COPY, MIXED, workers=3, before=before)
    assert empty.rows() == reference.rows()


def test_a_stray_file_among_the_rows_stops_no_build(empty):
    empty.build(TOUR)
    (empty.data / "videos" / f"._{empty.id(TOUR)}.parquet").write_bytes(b"as macOS leaves on other disks")
    assert empty.build(COPY) == [COPY]


def test_the_published_one_wins(empty):
    empty.build(COPY)
    empty.build(TOUR, COPY)
    assert empty.with_episodes() == {COPY}
    assert COPY in empty.duplicates(TOUR)[0]["detail"]


def test_a_copy_takes_the_place_of_an_original_that_fails_at_the_last_moment(empty, monkeypatch):
    add = signatures.add_signature

    def add_and_fail(dataset, signature, lease):
        add(dataset, signature, lease)
        if signature.source == TOUR:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(signatures, "add_signature", add_and_fail)
    empty.build(TOUR, COPY, failures=1)
    assert empty.with_episodes() == {COPY}
    assert signatures.signed_ids(empty.dataset) == signatures.indexed_ids(empty.dataset) == {empty.id(COPY)}


def test_of_two_runs_that_have_both_searched_only_one_publishes_the_footage(empty):
    searched = threading.Barrier(2, timeout=PATIENCE_S)

    def before(task):
        if task.name == "publish":
            with suppress(threading.BrokenBarrierError):
                searched.wait()
            searched.abort()

    with ThreadPoolExecutor(2) as both:
        assert list(both.map(lambda name: empty.build(name, before=before), [TOUR, COPY])) == [[TOUR], [COPY]]
    assert len(empty.with_episodes()) == 1


def test_rebuilding_and_relabelling_change_no_verdict(built, reference):
    assert built.build(TOUR, camera_height_m=1.6) == [TOUR]
    assert built.build(COPY, MIXED, camera_height_m=1.6) == [COPY, MIXED]
    built.build(goal="paper", reprocess=True)
    assert built.with_episodes() == {TOUR, MIXED}
    assert all(built.duplicates(name) == reference.duplicates(name) for name in (TOUR, COPY, MIXED))


def test_a_removed_original_comes_back_through_its_copies_only_when_its_tombstone_goes(built, reference, tmp_path):
    tour_id = built.id(TOUR)
    remove(built.dataset, Cache.at(str(tmp_path / "other cache")), TOUR)
    assert tour_id not in signatures.signed_ids(built.dataset) | signatures.indexed_ids(built.dataset)
    (built.data / "spans" / f"{built.id(COPY)}.parquet").unlink()
    built.build(COPY, MIXED, camera_height_m=1.6)
    assert built.with_episodes() == {MIXED} and verify(built.dataset).notices == []
    assert built.duplicates(COPY) == reference.duplicates(COPY)

    (built.data / "removed" / f"{tour_id}.txt").unlink()
    assert "no longer in the dataset" in verify(built.dataset).notices[0]
    built.build(COPY, MIXED, camera_height_m=1.6)
    assert built.with_episodes() == {COPY, MIXED} and verify(built.dataset).notices == []
    assert COPY in built.duplicates(MIXED)[0]["detail"]


@pytest.mark.parametrize("has_signature", [True, False])
def test_copies_of_a_removed_video_stay_out_until_its_tombstone_goes(empty, tmp_path, has_signature):
    empty.build(TOUR)
    if not has_signature:
        shutil.rmtree(empty.data / "signatures")
    remove(empty.dataset, Cache.at(str(tmp_path / "other cache")), TOUR)
    assert sum(path.stat().st_size for path in (empty.data / "removed").iterdir()) < 2000  # no room for an image
    empty.cache = shutil.copytree(empty.cache, tmp_path / "cache")
    rewrapped(empty.videos / TOUR, again := tmp_path / "again.mkv")
    empty.build(again, COPY, MIXED)
    assert empty.with_episodes() == {MIXED}
    assert min(row["t"] for row in table(empty.rows(), "frames")) == 8
    assert not any(row["thumbnail"] or TOUR in (row["detail"] or "") for row in table(empty.rows(), "spans"))
    assert not list(empty.cache.glob(f"stages/{empty.id(again)}/anonymize-*"))

    (empty.data / "removed" / f"{empty.id(TOUR)}.txt").unlink()
    empty.build(again)
    assert empty.with_episodes() == {"again.mkv", MIXED}


def test_a_video_that_was_scanned_and_never_published_leaves_a_fingerprint_too(empty, tmp_path):
    cache = Cache.at(str(shutil.copytree(empty.cache, tmp_path / "cache")))
    fingerprint = fingerprint_of(empty.dataset, cache, empty.id(TOUR))
    assert fingerprint_of(empty.dataset, cache, "0" * 16) is None
    write_description(empty.dataset, describe(resolve_settings().model_dump(mode="json")))
    write_fingerprint(empty.dataset, empty.id(TOUR), fingerprint)
    write_tombstone(empty.dataset, empty.id(TOUR), TOUR)
    empty.cache = cache.store.root
    empty.build(COPY)
    assert empty.with_episodes() == set() and "a removed video" in empty.duplicates(COPY)[0]["detail"]


def test_remove_names_the_videos_that_share_its_footage_and_verify_checks_its_fingerprint(built, tmp_path):
    cache = shutil.copytree(built.cache, tmp_path / "cache")
    assert f"It repeated {TOUR}" in wildnav("remove", built.data, COPY, "--cache", cache)
    assert f"{MIXED} ({built.id(MIXED)}) repeats it" in wildnav("remove", built.data, TOUR, "--cache", cache)
    assert not list(cache.glob(f"stages/{built.id(MIXED)}/anonymize-*"))
    fingerprint = built.data / "removed" / f"{built.id(TOUR)}.npz"
    fingerprint.write_bytes(fingerprint.read_bytes()[:-30])
    assert fingerprint.name in verify(built.dataset).faults[0]
    fingerprint.unlink()
    assert fingerprint.name in verify(built.dataset).notices[0]


def test_an_older_dataset_keeps_all_that_it_has_and_its_frames_count_as_originals(empty, tmp_path):
    (tmp_path / "apart").mkdir()
    apart = Project(empty.videos.parent, tmp_path / "apart")
    empty.build(TOUR)
    apart.build(COPY)
    shutil.copytree(apart.data, empty.data, dirs_exist_ok=True)
    shutil.rmtree(empty.data / "signatures")
    empty.build()
    before = snapshot(empty.data)
    assert empty.build(TOUR, COPY) == [] and snapshot(empty.data) == before
    empty.build(MIXED)
    (intro,) = empty.duplicates(MIXED)
    assert (intro["start_s"], intro["end_s"]) == pytest.approx((0, 7.9))
    empty.build(TOUR, COPY, camera_height_m=1.6)
    assert empty.with_episodes() == {TOUR, COPY, MIXED}


def test_the_teacher_is_asked_nothing_about_duplicates(empty):
    empty.build(TOUR)
    empty.config.write_text(CONFIG + "vlm_screen: {enabled: true}\nteacher: {explain: false}")
    with Teacher() as teacher:
        empty.build(COPY, teacher=teacher.url, reprocess=True)
        assert teacher.requests == []
        empty.build(MIXED, teacher=teacher.url)
        assert sorted(len(request.images) for request in teacher.requests) == [3, 10]  # seconds 8 to 19
    assert empty.build(MIXED, camera_height_m=1.6) == [MIXED]  # with no server, as nothing is left to ask


def test_verify_names_a_damaged_signature_or_index_and_a_build_replaces_them(built, reference):
    signature = built.data / signatures.signature_path(built.id(TOUR))
    index = max((built.data / signatures.INDEX).iterdir(), key=lambda path: path.stat().st_size)
    for path in signature, index:
        data = bytearray(path.read_bytes())
        data[len(data) // 2] ^= 1
        path.write_bytes(data)
    faults = "\n".join(verify(built.dataset).faults)
    assert signature.name in faults and index.name in faults
    signature.unlink()
    for name in "videos", "spans":
        (built.data / name / f"{built.id(COPY)}.parquet").unlink()
    built.build(COPY, failures=1)
    assert index.name in "\n".join(verify(built.dataset).faults)  # and not merged into a file that looks sound
    index.unlink()
    built.build(COPY)
    assert built.with_episodes() == {TOUR, MIXED}
    assert signatures.indexed_ids(built.dataset) == {built.id(name) for name in (TOUR, COPY, MIXED)}
