"""Death at every file operation. What a kill leaves is the folder as it stands then, so each moment is copied."""

import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from tests.dataset.made import ID, OTHER_ID, SETTINGS, all_rows, new_dataset, walk
from wildnav_data.builder.removal import recover, remove
from wildnav_data.builder.verification import verify
from wildnav_data.dataset import card
from wildnav_data.dataset.card import refresh_card
from wildnav_data.dataset.commit import withdraw
from wildnav_data.dedup.store import drop_signature
from wildnav_data.pipeline.cache import Cache
from wildnav_data.pipeline.job import Job
from wildnav_data.settings import resolve_settings
from wildnav_data.stages.publish import relabel
from wildnav_data.teacher import rules
from wildnav_format.errors import SourceError
from wildnav_format.schema import Video
from wildnav_format.snapshot import Snapshot

TIMEOUT_S = 120

_watchers = []
sys.addaudithook(lambda event, arguments: _watchers and _watchers[0](event, arguments))


def moments_of_death(folder, action):
    """Copies of the folder from just before each operation that changes a file."""
    copies = []

    def copy(event, arguments):
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if writes or event in ("os.rename", "os.remove", "os.rmdir"):
            _watchers.clear()
            copies.append(shutil.copytree(folder, folder.with_name(f"death{len(copies)}")))
            _watchers.append(copy)

    _watchers.append(copy)
    try:
        action()
    finally:
        _watchers.clear()
    return copies


@pytest.fixture
def root(tmp_path):
    """Holds a dataset with one video, and a cache that knows the video."""
    root = tmp_path / "root"
    walk().publish(new_dataset(root / "data"))
    Cache.at(str(root / "cache")).entry(ID, "anonymize").save(b"jpeg")
    return root


def recovered(root):
    dataset = new_dataset(root / "data")
    assert verify(dataset).faults == []
    recover(dataset, Cache.at(str(root / "cache")))
    refresh_card(dataset)
    findings = verify(dataset)
    assert findings.faults == []
    assert not [notice for notice in findings.notices if "old values" not in notice]
    return all_rows(root / "data")


def add(dataset):
    walk(OTHER_ID).publish(dataset)


def rebuild(dataset):
    faster = walk()
    faster.speed_mps, faster.seconds = 1.6, 45
    faster.publish(dataset)


def rebuild_to_nothing(dataset):
    nothing = walk()
    nothing.frames = list
    nothing.publish(dataset)


def new_goals(dataset, **values):
    settings = resolve_settings(SETTINGS, {"episodes": {"goal": "paper"}})
    relabel(Job(Video(video_id=ID, source="walk.mp4", **values), settings, dataset, Cache.at(None), None, ""))


def relabel_city_and_split(dataset):
    new_goals(dataset, city="Oslo", given_split="val")


@pytest.mark.parametrize("change", [add, rebuild, rebuild_to_nothing, new_goals, relabel_city_and_split])
def test_death_leaves_the_old_rows_or_the_new_without_needing_the_video(root, change):
    before = all_rows(root / "data")
    deaths = moments_of_death(root, lambda: change(new_dataset(root / "data")))
    after = all_rows(root / "data")
    outcomes = [[before, after].index(recovered(death)) for death in deaths]
    assert outcomes == sorted(outcomes)
    assert set(outcomes) == {0, 1}


def test_death_while_recovering_loses_nothing_either(root):
    deaths = moments_of_death(root, lambda: rebuild(new_dataset(root / "data")))
    after = all_rows(root / "data")
    first = next(death for death in deaths if not (death / f"data/videos/{ID}.parquet").exists())
    again = shutil.copytree(first, root.parent / "again/root")
    second_deaths = moments_of_death(again, lambda: recovered(again))
    assert len(second_deaths) > 5
    assert all(recovered(death) == after for death in second_deaths)


def test_death_while_removing_is_finished_by_the_next_run(root):
    before = all_rows(root / "data")
    deaths = moments_of_death(root, lambda: remove(new_dataset(root / "data"), Cache.at(str(root / "cache")), ID))
    removed = [(death / f"data/removed/{ID}.txt").exists() for death in deaths]
    assert set(removed) == {False, True}
    for death, is_removed in zip(deaths, removed, strict=True):
        assert recovered(death) == ({} if is_removed else before)
        assert (death / f"cache/stages/{ID}").exists() != is_removed


def test_death_while_withdrawing_leaves_the_video_whole_or_gone(root):
    before = all_rows(root / "data")
    deaths = moments_of_death(root, lambda: withdraw(new_dataset(root / "data"), ID, drop_signature))
    outcomes = []
    for death in *deaths, root:
        Snapshot.open(str(death / "data"))  # no reader takes it for damage, though the card lists it
        outcomes.append([before, {}].index(recovered(death)))
        assert not list(death.glob("data/.staging/*.withdrawn"))
    assert outcomes == sorted(outcomes) and set(outcomes) == {0, 1}


def test_a_rebuild_that_fails_leaves_the_published_video(root):
    def spans():
        raise OSError("No space left on device")
        yield

    before, failing = all_rows(root / "data"), walk(city="Oslo")
    failing.spans = spans
    with pytest.raises(OSError, match="No space"):
        failing.publish(new_dataset(root / "data"))
    assert all_rows(root / "data") == before
    assert not (root / "data/.staging" / ID).exists()


def test_two_publishers_of_one_video_never_mix_their_files(root):
    dataset = new_dataset(root / "data")
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda city: walk(city=city).publish(dataset), "ABCD"))
    assert verify(dataset).faults == []
    assert len({row["city"] for rows in all_rows(root / "data").values() for row in rows}) == 1


def test_a_video_removed_during_its_build_stays_out(root):
    dataset = new_dataset(root / "data")
    remove(dataset, Cache.at(str(root / "cache")), "walk.mp4")
    with pytest.raises(SourceError, match="removed"):
        walk().publish(dataset)
    assert all_rows(root / "data") == {}


def test_relabelling_gives_the_rows_of_a_fresh_build(root, tmp_path):
    relabel_city_and_split(new_dataset(root / "data"))
    walk(city="Oslo", given_split="val").publish(new_dataset(tmp_path / "fresh"), {"episodes": {"goal": "paper"}})
    assert all_rows(root / "data") == all_rows(tmp_path / "fresh")


def test_a_rationale_that_fails_a_check_is_left_out_with_its_cause(tmp_path, monkeypatch):
    def sometimes_wrong(episode, write=rules.write_rationale):
        rationale = write(episode)
        planning = rationale.planning.model_copy(update={"meta_action": "turn_back"})
        return rationale.model_copy(update={"planning": planning}) if episode.t == 5 else rationale

    monkeypatch.setattr(rules, "write_rationale", sometimes_wrong)
    record = walk().publish(new_dataset(tmp_path))
    episodes = [row for name, rows in all_rows(tmp_path).items() if name.startswith("episodes") for row in rows]
    (rejected,) = [row for row in episodes if row["rationale"] is None]
    assert (rejected["t"], rejected["rationale_text"], rejected["rationale_source"]) == (5, None, None)
    assert "turn_back" in rejected["rationale_failure"]
    assert record.rejected_rationales == 1
    assert verify(new_dataset(tmp_path)).faults == []


def test_a_slow_card_holds_up_no_publish_and_is_not_left_stale(root, monkeypatch):
    dataset, made, may_write, make = new_dataset(root / "data"), Event(), Event(), card._card

    def slowly(*arguments, **options):
        text = make(*arguments, **options)
        made.set()
        assert may_write.wait(TIMEOUT_S)
        return text

    relabel_city_and_split(dataset)
    monkeypatch.setattr(card, "_card", slowly)
    with ThreadPoolExecutor(2) as threads:
        first = threads.submit(refresh_card, dataset)
        try:
            assert made.wait(TIMEOUT_S)
            threads.submit(new_goals, dataset, city="Lima").result(TIMEOUT_S)
            second = threads.submit(refresh_card, dataset)
        finally:
            may_write.set()
    first.result(), second.result()
    assert "| Lima |" in (root / "data/README.md").read_text("utf-8")
    assert card.card_is_current(dataset)
