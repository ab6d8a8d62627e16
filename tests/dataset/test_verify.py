"""Each invariant, broken in turn."""

import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.dataset.made import ID, OTHER_ID, SETTINGS, jpeg, new_dataset, walk
from wildnav_data.builder.verification import verify
from wildnav_data.dataset.commit import write_description
from wildnav_data.pipeline.cache import Cache
from wildnav_data.pipeline.job import Job
from wildnav_data.settings import resolve_settings
from wildnav_data.stages.publish import relabel
from wildnav_data.stages.rows import describe
from wildnav_format.errors import SourceError

FRAMES, SPANS, VIDEOS = (f"{table}/{ID}.parquet" for table in ("frames", "spans", "videos"))
TRAIN = f"episodes/train/{ID}.parquet"


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    assert len(walk().publish(new_dataset(folder)).episodes_by_split) > 1
    return folder


@pytest.fixture
def folder(sound, tmp_path):
    return shutil.copytree(sound, tmp_path / "data")


def edit(name, change, group=16):
    def apply(folder):
        table = pq.ParquetFile(folder / name).read()
        rows = table.to_pylist()
        change(rows)
        pq.write_table(pa.Table.from_pylist(rows, table.schema), folder / name, row_group_size=group)

    return apply


def set_first(name, **values):
    return edit(name, lambda rows: rows[0].update(values))


def rewrite(name, change):
    return lambda folder: pq.write_table(change(pq.ParquetFile(folder / name).read()), folder / name, row_group_size=16)


def copy_to_another_split(folder):
    (folder / "episodes/val").mkdir(exist_ok=True)
    shutil.copy(folder / TRAIN, folder / f"episodes/val/{ID}.parquet")
    edit(f"episodes/val/{ID}.parquet", lambda rows: [row.update(split="val") for row in rows])(folder)


def move_to_another_split(folder):
    copy_to_another_split(folder)
    (folder / TRAIN).unlink()


def shorten_route(rows):
    row = rows[0]
    row.update(route=row["future"], goal=row["future"][-1], goal_horizon_s=5)


def nearer_goal(rows):
    rows[0].update(goal=rows[0]["future"][-1], goal_horizon_s=5)


def wrong_action(rows):
    rows[0]["meta_action"] = rows[0]["rationale"]["planning"]["meta_action"] = "turn_back"


def mirrored(rows):
    rows[0]["history"] = [[x, -y] for x, y in rows[0]["history"]]


BREAKAGES = {
    "a gap in the spans": (edit(SPANS, lambda rows: rows.pop(1)), "do not tile"),
    "spans that overlap": (set_first(SPANS, end_s=21.0), "do not tile"),
    "spans that stop early": (edit(SPANS, lambda rows: rows[-1].update(end_s=74.5)), "do not tile"),
    "no spans": (lambda folder: (folder / SPANS).unlink(), "do not tile"),
    "a frame in a dropped span": (set_first(SPANS, verdict="stairs"), "not in a kept span"),
    "a frame in two splits": (copy_to_another_split, "shares a frame with another split"),
    "a split against the hash": (move_to_another_split, "not in the split that its hash"),
    "a split against the user's": (set_first(VIDEOS, given_split="val"), "not in the split that its hash"),
    "a split against the folder": (set_first(TRAIN, split="val"), "folder of another split"),
    "a missing episode": (edit(TRAIN, lambda rows: rows.pop(1)), "there is no episode at"),
    "a doubled episode": (edit(TRAIN, lambda rows: rows.append(rows[0])), "two episodes at one t"),
    "an episode across segments": (edit(FRAMES, lambda rows: rows[3].update(segment=7)), "not lie in one stretch"),
    "a route that ends early": (edit(TRAIN, shorten_route), "does not end with its stretch"),
    "a goal off the route": (set_first(TRAIN, goal=[9.0, 9.0]), "goal that is not on its route"),
    "a goal of another rule": (edit(TRAIN, nearer_goal), "has goal_horizon_s 5"),
    "a future off the route": (set_first(TRAIN, future=[[1.0, 0.0]] * 5), "not the start of its route"),
    "a short history": (set_first(TRAIN, history=[[0.0, 0.0]]), "wrong shape"),
    "a mirrored history": (edit(TRAIN, mirrored), "not that of its frames"),
    "a pose that is not a number": (edit(FRAMES, lambda rows: rows[3].update(x=float("nan"))), "not that of its"),
    "a wrong meta-action": (edit(TRAIN, wrong_action), "where the rules give"),
    "a wrong arrival": (set_first(TRAIN, arrived=True), "has arrived True"),
    "a wrong id": (set_first(TRAIN, episode_id="x"), "has episode_id x"),
    "an unknown label": (set_first(TRAIN, scenarios=["parade"]), "outside the vocabularies"),
    "a rationale against the label": (set_first(TRAIN, meta_action="wait"), "plans another meta-action"),
    "no rationale and no cause": (set_first(TRAIN, rationale=None), "either a rationale or the cause"),
    "a null label": (set_first(TRAIN, goal=None), "without goal"),
    "a missing frame": (edit(FRAMES, lambda rows: rows.pop(3)), "lacks some of its frames"),
    "no frames": (lambda folder: (folder / FRAMES).unlink(), "lacks some of its frames"),
    "frames out of order": (edit(FRAMES, list.reverse), "not in order of t"),
    "large row groups": (edit(FRAMES, len, group=1000), "more than 16 rows in a group"),
    "a broken image": (set_first(FRAMES, image={"bytes": b"\xff\xd8", "path": ""}), "no whole JPEG"),
    "another city": (set_first(FRAMES, city="Oslo"), "do not all have its city"),
    "another video's rows": (set_first(FRAMES, video_id=OTHER_ID), "rows of another video"),
    "an extra column": (rewrite(SPANS, lambda t: t.append_column("note", t["verdict"])), "not have the schema"),
    "no image metadata": (rewrite(FRAMES, lambda t: t.replace_schema_metadata(None)), "not have the schema"),
    "a file without rows": (rewrite(TRAIN, lambda t: t[:0]), "has no rows"),
    "two videos rows": (edit(VIDEOS, lambda rows: rows.append(rows[0])), "not one video's row"),
    "a partial file": (lambda f: (f / FRAMES).write_bytes((f / FRAMES).read_bytes()[:900]), "cannot be read"),
    "a temporary file": (lambda folder: (folder / "frames/x.tmp").touch(), "does not belong"),
    "a file among the splits": (lambda folder: (folder / "episodes/x.parquet").touch(), "does not belong"),
    "any other change": (set_first(SPANS, detail="edited"), "changed since it was published"),
    "a lost file": (lambda folder: (folder / TRAIN).unlink(), "is missing"),
    "a lost row": (lambda folder: (folder / VIDEOS).unlink(), f"{VIDEOS} is missing"),
}


def unfinish(folder, video_id):
    """As a kill leaves it just before the last step of publishing."""
    (folder / ".staging" / video_id).mkdir()
    (folder / f"videos/{video_id}.parquet").rename(folder / f".staging/{video_id}/0a1b2c3d-videos")


def test_a_sound_dataset_has_no_findings(folder):
    (folder / "episodes/.DS_Store").touch()
    findings = verify(new_dataset(folder))
    assert (findings.faults, findings.notices, findings.videos) == ([], [], 1)
    assert findings.episodes == 6 + 6 + 6 + 6  # blocks of 15 s; the cut leaves no ten frames in the second


@pytest.mark.parametrize("name", BREAKAGES)
def test_a_broken_invariant_is_named(folder, name):
    damage, words = BREAKAGES[name]
    damage(folder)
    assert words in "\n".join(verify(new_dataset(folder)).faults)


def test_a_damaged_image_is_not_copied_into_a_new_file_that_passes(folder):
    data = bytearray((folder / FRAMES).read_bytes())
    data[data.index(jpeg(7)) + len(jpeg(7)) - 4] ^= 1
    (folder / FRAMES).write_bytes(data)
    job = Job(walk(city="Oslo").video, resolve_settings(SETTINGS), new_dataset(folder), None, "", Cache.at(None))
    with pytest.raises(SourceError, match="damaged"):
        relabel(job)
    assert FRAMES in verify(new_dataset(folder)).faults[0]


def test_an_unfinished_video_is_listed_and_passes(folder):
    unfinish(folder, ID)
    findings = verify(new_dataset(folder))
    assert findings.faults == []
    assert f"{ID} is unfinished" in findings.notices[0]


def test_an_unfinished_video_may_not_have_episodes_without_frames(folder):
    unfinish(folder, ID)
    (folder / FRAMES).unlink()
    assert "lacks some of its frames" in verify(new_dataset(folder)).faults[0]


def test_a_video_on_old_values_is_named(folder):
    dataset = new_dataset(folder)
    settings = resolve_settings(dataset.description().settings, {"episodes": {"goal": "paper"}})
    write_description(dataset, describe(settings.model_dump(mode="json")))
    findings = verify(dataset)
    assert findings.faults == []
    assert findings.notices == [f"walk.mp4 ({ID}) is still on old values (episodes.goal=far); build it again"]
