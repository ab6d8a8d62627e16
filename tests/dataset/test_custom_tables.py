"""Tables that users' stages add, under tables/NAME/."""

import shutil

import datasets
import msgspec
import polars
import pyarrow as pa
import pytest

from tests.dataset.made import ID, OTHER_ID, all_rows, new_dataset, walk
from tests.dataset.test_publishing import moments_of_death, recovered, relabel_city_and_split
from tests.s3_server import s3, s3_server  # noqa: F401
from wildnav_data.builder.verification import verify
from wildnav_data.dataset.card import refresh_card
from wildnav_data.dataset.commit import staged_write, unpublish
from wildnav_data.dedup.store import drop_signature
from wildnav_format.errors import SourceError, UsageError
from wildnav_format.schema import TABLES
from wildnav_format.snapshot import Snapshot

WEATHER = pa.table({"t": [0, 1], "sky": ["clear", "rain"]})
PATH = f"tables/weather/{ID}.parquet"


def annotate(dataset, video_id=ID, **tables):
    """Publishes the video again, with these custom tables and no others."""
    record = dataset.record(video_id)
    with staged_write(dataset, video_id) as staged:
        for file in record.files:
            if file.table in TABLES:
                staged.keep(file)
        for name, table in tables.items():
            staged.write(f"tables/{name}", table)
        staged.publish(msgspec.structs.replace(record, files=staged.files))
    refresh_card(dataset)


def weather(location, video_id=ID):
    return [file.read().to_pydict() for file in Snapshot.open(location, ["weather"]).files(video_id, "tables/weather")]


def faults(folder):
    return " ".join(verify(new_dataset(folder)).faults)


@pytest.fixture(scope="module")
def annotated(tmp_path_factory):
    dataset = new_dataset(folder := tmp_path_factory.mktemp("annotated"))
    for video_id in ID, OTHER_ID:
        walk(video_id).publish(dataset)
        annotate(dataset, video_id, weather=WEATHER)
    return folder


@pytest.fixture
def folder(annotated, tmp_path):
    return shutil.copytree(annotated, tmp_path / "root/data")


@pytest.mark.parametrize("where", ["local", pytest.param("s3", marks=pytest.mark.slow)])
def test_a_table_is_published_replaced_dropped_and_removed(where, tmp_path, request):
    dataset = new_dataset(location := str(tmp_path) if where == "local" else request.getfixturevalue("s3"))
    walk().publish(dataset)
    annotate(dataset, weather=WEATHER, signs=WEATHER)
    assert weather(location) == [{"video_id": [ID, ID], "t": [0, 1], "sky": ["clear", "rain"]}]
    annotate(dataset, weather=WEATHER[1:])
    assert weather(location) == [{"video_id": [ID], "t": [1], "sky": ["rain"]}]
    assert list(dataset.store.files("tables")) == [f"weather/{ID}.parquet"]
    findings = verify(dataset)
    assert findings.faults + findings.notices == []
    annotate(dataset, weather=WEATHER[:0], signs=WEATHER)
    assert (weather(location), list(dataset.store.files("tables"))) == ([], [f"signs/{ID}.parquet"])
    unpublish(dataset, ID, drop_signature)
    assert dataset.files() == dataset.store.files("tables") == {}


def test_a_kill_at_any_moment_leaves_the_old_tables_or_the_new(folder):
    """These names end as those of staged records do."""
    before = all_rows(folder)
    deaths = moments_of_death(folder.parent, lambda: annotate(new_dataset(folder), my_videos=WEATHER, withheld=WEATHER))
    after = all_rows(folder)
    assert after.keys() - before.keys() == {f"tables/{name}/{ID}.parquet" for name in ("my_videos", "withheld")}
    outcomes = [[before, after].index(recovered(death)) for death in deaths]
    assert outcomes == sorted(outcomes) and set(outcomes) == {0, 1}


def test_relabelling_keeps_it(folder):
    before = weather(str(folder))
    relabel_city_and_split(new_dataset(folder))
    assert (weather(str(folder)), faults(folder)) == (before, "")


def test_other_readers_find_it_through_the_card(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    annotate(new_dataset(folder), weather=WEATHER, no=WEATHER)
    assert "| `weather` | added by a custom stage, in `tables/weather/` |" in (folder / "README.md").read_text("utf-8")
    for name, videos in ("weather", [ID, ID, OTHER_ID, OTHER_ID]), ("no", [ID, ID]):
        loaded = datasets.load_dataset(str(folder), name, split="train", cache_dir=str(tmp_path / "hf"))
        assert list(loaded["video_id"]) == polars.read_parquet(folder / "tables" / name)["video_id"].to_list() == videos


@pytest.mark.parametrize(
    ("left", "words"),
    [(None, "is missing"), (b"PAR1", "has 4 bytes"), (b"version https://git-lfs.github.com/spec/v1", "git lfs pull")],
)
def test_only_a_reader_that_asks_for_it_needs_it(folder, left, words):
    (folder / PATH).write_bytes(left) if left else (folder / PATH).unlink()
    assert list(Snapshot.open(str(folder)).videos) == [ID, OTHER_ID]
    with pytest.raises(UsageError, match=words):
        Snapshot.open(str(folder), ["weather"])


def test_verify_wants_one_schema_for_all_files_of_a_table(folder):
    annotate(new_dataset(folder), OTHER_ID, weather=WEATHER.set_column(0, "t", [[0.0, 1.0]]))
    assert f"{OTHER_ID}.parquet has the columns (video_id: string, t: double, sky: string), where" in faults(folder)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda path: path.unlink(), f"{PATH} is missing"),
        (lambda path: path.write_bytes(path.read_bytes().replace(b"cpp-arrow", b"cpp-arrov")), "has changed since"),
        (lambda path: path.write_bytes(b"PAR1"), f"{PATH} cannot be read"),
        (lambda path: shutil.copy(path.with_stem(OTHER_ID), path), "holds rows of another video"),
        (lambda path: shutil.copytree(path.parent, path.parent.with_name("copy")), "was not published with it"),
        (lambda path: path.with_name("notes.txt").touch(), "tables/weather/notes.txt does not belong"),
        (lambda path: path.parent.with_name("notes.txt").touch(), "tables/notes.txt does not belong"),
    ],
)
def test_verify_checks_its_files(folder, damage, words):
    damage(folder / PATH)
    assert words in faults(folder)


@pytest.mark.parametrize(
    ("name", "table", "words"),
    [
        *((name, WEATHER, "cannot name a table") for name in ("../up", "Weather", "frames", "a-b", "")),
        ("signs", WEATHER.to_pylist(), "must be given as a pyarrow Table"),
        ("signs", WEATHER.append_column("video_id", [[ID, OTHER_ID]]), "rows of another video"),
        ("signs", WEATHER.append_column("t", [[2, 3]]), "two columns of one name"),
        ("signs", pa.table({"empty": [{}]}), "Parquet cannot hold"),
    ],
)
def test_a_wrong_table_is_refused_and_changes_nothing(folder, name, table, words):
    before = all_rows(folder)
    with pytest.raises((SourceError, UsageError), match=words):
        annotate(new_dataset(folder), **{name: table})
    assert all_rows(folder) == before
