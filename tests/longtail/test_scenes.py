"""The scene rarity, clusters of conditions, and what the dataset lacks."""

import json
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy.stats import spearmanr

from benchmarks.harness.corpus import make_corpus
from tests.longtail.mined import Inputs, rewrite, rows, summary
from tests.report.reports import data_file, report
from wildnav_data.longtail import embedding
from wildnav_data.longtail.conditions import UNKNOWN
from wildnav_data.longtail.scene_rarity import _condition
from wildnav_format.scene_tags import TAGS

NO_TAGS = dict.fromkeys(TAGS)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Of 1,600 mined episodes, 48 are at night."""
    return Inputs(*make_corpus(tmp_path_factory.mktemp("scenes"), 2400, max_per_video=200, embedding_size=32))


@pytest.fixture
def scenes(original, tmp_path, monkeypatch):
    monkeypatch.setattr(embedding, "MIN_FOR_UMAP", 2400)  # which takes long to compile
    return Inputs(shutil.copytree(original.data, tmp_path / "data"), original.predictions)


def change(inputs, how, videos=None, table="episodes/*"):
    for path in inputs.data.glob(f"{table}/*.parquet"):
        if videos is None or path.stem in videos:
            rewrite(path, how)


def at_night(inputs):
    return {row["episode_id"] for row in inputs.labels(["time_of_day"]) if row["time_of_day"] == "night"}


def day_videos(inputs):
    videos = {row["episode_id"][:16] for row in inputs.mining_set()[0]}
    return sorted(videos - {key[:16] for key in at_night(inputs)})


def mined(inputs, tail, table="episodes"):
    inputs.mine(tail, "--no-clusters")
    return rows(tail, table)


def statuses(inputs, tail):
    return {row["condition"]: row["status"] for row in mined(inputs, tail, "coverage")}


@pytest.mark.parametrize("tagged", [True, False])
def test_night_is_rare_though_every_video_has_its_own_look(scenes, tmp_path, tagged):
    night = at_night(scenes)
    if not tagged:
        change(scenes, lambda row: row.update(NO_TAGS))
    found = [row for row in mined(scenes, tmp_path / "tail") if row["episode_id"] in night]
    assert len(found) == 48 and np.mean([row["is_scene_rare"] for row in found]) > (0.95 if tagged else 0.25)
    assert all(("night" if tagged else "unusual look") in row["rare_for"] for row in found if row["is_scene_rare"])


def test_a_tag_that_is_seldom_sure_is_not_rare_for_that(scenes, tmp_path):
    before = mined(scenes, tmp_path / "a")
    change(scenes, lambda row: row["t"] != 90 or row.update(weather="overcast", surface="paving"))
    assert [row["scene_rarity"] for row in mined(scenes, tmp_path / "b")] == [row["scene_rarity"] for row in before]


def test_boxes_predict_only_the_papers_rarity(scenes, tmp_path):
    boxes = {row["episode_id"]: len(row["objects"]) for row in scenes.labels()}
    found = mined(scenes, tmp_path / "tail")
    new, paper = (
        spearmanr([boxes[row["episode_id"]] for row in found], [row[name] for row in found]).statistic
        for name in ("scene_rarity", "rarity")
    )
    assert abs(new) < 0.15 and paper > 0.5


def test_neighbours_do_not_make_each_other_common_but_a_long_stretch_is_no_rarity():
    def excess(seconds):
        return _condition((np.arange(2000) < seconds).astype(int), np.arange(2000))[0]

    assert excess(10) == pytest.approx(excess(1), abs=0.02)
    assert excess(1) > 2 * excess(400)
    assert not _condition(np.full(50, UNKNOWN), np.arange(50)).any()


@pytest.mark.parametrize("lack", ["tags and tracks", "embeddings", "the same model"])
def test_a_video_is_not_rare_for_what_it_lacks(scenes, tmp_path, lack):
    video = day_videos(scenes)[0]
    before = sum(row["is_scene_rare"] for row in mined(scenes, tmp_path / "a") if row["video_id"] == video)
    if lack == "tags and tracks":
        change(scenes, lambda row: row.update(NO_TAGS, object_tracks=None), [video])
    elif lack == "embeddings":
        change(scenes, lambda row: row.update(t=row["t"] + 1000), [video], "scene_embeddings")
    else:
        change(
            scenes, lambda row: row.update(model="other", embedding=row["embedding"][:9]), [video], "scene_embeddings"
        )
    assert sum(row["is_scene_rare"] for row in mined(scenes, tmp_path / "b") if row["video_id"] == video) <= before + 3
    assert ("scenes" in summary(tmp_path / "b")["notes"]) == (lack == "embeddings")


def test_only_the_nearest_thing_that_surely_moves_counts(scenes, tmp_path):
    def move(row):
        if row["t"] in (50, 100, 150):
            seen = {"score": 1, "box": [0, 0, 1, 1], "x_m": 1, "y_m": 0, "position": "center", "depth": "near"}
            things = [("car", 3, 5.0), ("bicycle", 6 if row["t"] != 150 else 40, 0.5), ("dog", 8, 0.5)]
            row["objects"] = [seen | {"category": name, "distance_m": far} for name, far, _ in things]
            row["object_tracks"] = [
                {
                    "track_id": 0,
                    "velocity_x_mps": 3 * (row["t"] != 100),
                    "velocity_y_mps": 0,
                    "velocity_error_mps": error,
                }
                for *_, error in things
            ]

    change(scenes, move, day_videos(scenes)[:1])
    found = mined(scenes, tmp_path / "tail")
    moving = {(row["t"], name) for row in found for name in row["scene_features"] if name.startswith("moving:")}
    assert moving == {(50, "moving:bicycle"), (150, "moving:dog")}
    assert all(row["scene_rarity"] > 2 for row in found if "moving:dog" in row["scene_features"])


@pytest.mark.parametrize(
    ("values", "name"),
    [({"time_of_day": "night"}, "night"), ({"weather": "rain"}, "rain"), ({"scenarios": ["crossing"]}, "crossing")],
)
def test_a_condition_forms_a_cluster_under_its_plain_name(scenes, tmp_path, values, name):
    change(scenes, lambda row: row.update({"time_of_day": "day"} | (values if row["t"] % 100 in (60, 61) else {})))
    is_hard = [row["t"] % 100 in (60, 61) for row in scenes.labels(["t"])]
    scenes.hard_where(tmp_path / "p", is_hard).mine(tmp_path / "tail")
    (cluster,) = rows(tmp_path / "tail", "clusters")
    assert (cluster["name"].split(" + ")[0], cluster["episodes"]) == (name, 32)
    assert {row["condition"]: row["status"] for row in rows(tmp_path / "tail", "coverage")}[name] == "hard"


def test_daylight_is_not_blamed_because_the_tagged_videos_are_the_harder(scenes, tmp_path):
    tagged = day_videos(scenes)[:2]
    change(scenes, lambda row: row["video_id"] in tagged or row.update(NO_TAGS))
    is_hard = [row["episode_id"][:16] in tagged and row["t"] % 11 == 0 for row in scenes.labels(["t"])]
    scenes.hard_where(tmp_path / "p", is_hard).mine(tmp_path / "tail")
    assert summary(tmp_path / "tail")["events"] > 30 and not rows(tmp_path / "tail", "clusters")


def test_what_the_dataset_lacks_is_named(scenes, tmp_path):
    change(scenes, lambda row: row["meta_action"] != "stop" or row.update(meta_action="straight_slow_down"))
    change(scenes, lambda row: row["t"] != 9 or row.update(weather="snow"), day_videos(scenes)[:1])
    found = statuses(scenes, tmp_path / "tail")
    assert [found[name] for name in ("stop", "rain", "crossing")] == ["missing"] * 3
    assert [found[name] for name in ("snow", "night", "daylight")] == ["scarce", "covered", "covered"]
    said = " ".join(scenes.mine(tmp_path / "tail", "--no-clusters").split())
    assert "stop none at all" in said and "snow only 1 episode in 1 video" in said


def test_rain_is_asked_for_though_the_weather_is_mostly_null(scenes, tmp_path):
    change(scenes, lambda row: row["t"] % 4 == 0 or row.update(weather=None))
    assert statuses(scenes, tmp_path / "tail")["rain"] == "not_seen"


def test_more_is_not_asked_for_of_what_most_episodes_have(scenes, tmp_path):
    is_hard = [row["time_of_day"] == "day" and row["t"] % 40 == 0 for row in scenes.labels(["t", "time_of_day"])]
    errors = np.where(is_hard, 50 + np.arange(len(is_hard)) / 1000, 0.1)
    assert statuses(scenes.saved(tmp_path / "p", ade=errors, fde=errors), tmp_path / "tail")["daylight"] == "covered"


def test_what_was_not_predicted_is_not_lacking(scenes, tmp_path):
    night = at_night(scenes)
    by_day = [key not in night for key in scenes.table()["episode_id"].to_pylist()[:20]]
    few = scenes.saved(tmp_path / "p", scenes.table()[:20].filter(by_day))
    assert statuses(few, tmp_path / "tail")["night"] == "covered"


def test_no_lack_is_claimed_that_is_only_unknown(scenes, tmp_path):
    def as_released(row):
        row.update(NO_TAGS, object_tracks=None if row["objects"] else [])

    change(scenes, as_released, day_videos(scenes)[:1])
    found = statuses(scenes, tmp_path / "tail")
    assert [found[name] for name in ("rain", "yielding", "crowd")] == ["not_seen", "not_seen", "missing"]
    assert "none in 1,400 episodes; unknown in 200" in scenes.mine(tmp_path / "tail", "--no-clusters")
    change(scenes, lambda row: row.update(NO_TAGS, objects=None, object_tracks=None))
    found = statuses(scenes, tmp_path / "tail")
    assert {found[name] for name in ("night", "rain", "crossing", "yielding", "crowd")} == {"unknown"}
    assert found["turning back"] == "missing"


def test_the_report_goes_by_the_scene_rarity_but_still_opens_an_older_tail(scenes, tmp_path):
    tail = tmp_path / "tail"
    mined(scenes, tail)
    report(scenes.data, "--tail", tail, "--out", tmp_path / "new", "--sample", 10)
    shown = data_file(tmp_path / "new", "tail")
    assert shown["rarity"] == "scene_rarity" and shown["rarest"][0] in at_night(scenes)
    assert {"condition": "Rain", "evidence": "none at all", "ade": None} in shown["lacks"]

    (tail / "coverage.parquet").unlink()
    for path in tail.glob("*s.parquet"):
        table = pq.read_table(path)
        pq.write_table(table.select([n for n in table.column_names if "scene_" not in n and n != "rare_for"]), path)
    (tail / "tail.json").write_text(json.dumps({k: v for k, v in summary(tail).items() if "scene_" not in k}))
    report(scenes.data, "--tail", tail, "--out", tmp_path / "old", "--sample", 10)
    shown = data_file(tmp_path / "old", "tail")
    assert (shown["rarity"], shown["rare_from"], shown["lacks"]) == ("rarity", summary(tail)["rare_from"], [])
