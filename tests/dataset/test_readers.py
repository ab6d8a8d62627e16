"""Other people's readers, with none of our code between them and the files."""

import datasets
import duckdb
import numpy as np
import polars
import pyarrow.parquet as pq
import pytest
import yaml

from tests.dataset.made import CAMERA, ID, OTHER_ID, new_dataset, walk
from wildnav_format.camera import camera_of


def with_duckdb(folder, split):
    return duckdb.execute("SELECT video_id, city FROM read_parquet(?)", [f"{folder}/episodes/{split}/*"]).fetchall()


def with_polars(folder, split):
    return polars.read_parquet(folder / "episodes" / split).select("video_id", "city").rows()


def with_pyarrow(folder, split):
    return [(row["video_id"], row["city"]) for row in pq.read_table(folder / "episodes" / split).to_pylist()]


def load(folder, *config, split):
    return datasets.load_dataset(str(folder), *config, split=split, cache_dir=str(folder.parents[1] / "hf"))


def with_datasets(folder, split):
    return [(row["video_id"], row["city"]) for row in load(folder, split=split)]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    return tmp_path / "first" / "data"


@pytest.mark.parametrize("read", [with_duckdb, with_polars, with_pyarrow, with_datasets])
def test_a_split_is_read_and_so_is_a_video_added_later(folder, read):
    # The first file's objects are all null and its city looks like a number; neither may set a column's type.
    undetected = walk(city="1984", given_split="tail_test")
    undetected.objects = None
    undetected.publish(new_dataset(folder))
    assert read(folder, "tail_test") == [(ID, "1984")] * 24
    walk(OTHER_ID, city="São Paulo/Centro", given_split="tail_test").publish(new_dataset(folder))
    assert sorted(read(folder, "tail_test")) == [(ID, "1984")] * 24 + [(OTHER_ID, "São Paulo/Centro")] * 24


def test_datasets_tells_apart_two_datasets_of_one_name(folder, tmp_path):
    other = tmp_path / "second" / "data"
    walk(city="Oslo").publish(new_dataset(folder))
    walk(city="Lima").publish(new_dataset(other))
    assert [with_datasets(place, "train")[0][1] for place in (folder, other)] == ["Oslo", "Lima"]


def test_datasets_reads_every_table_and_decodes_the_images(folder):
    walk().publish(new_dataset(folder))
    assert load(folder, "frames", split="train")[3]["image"].size == (32, 18)
    assert [row["thumbnail"] and row["thumbnail"].size for row in load(folder, "spans", split="train")] == [
        None,
        (32, 18),
        None,
    ]
    assert load(folder, "videos", split="train")[0]["source"] == "walk.mp4"


def test_the_card_lists_only_splits_that_exist_and_keeps_text_as_text(folder):
    walk().publish(new_dataset(folder))
    walk(source="<b>a|b</b>\n---\n[x](y)*.mp4", given_split="val", license="CC `BY`").publish(new_dataset(folder))
    card = (folder / "README.md").read_text(encoding="utf-8")
    configs = yaml.safe_load(card.split("---\n")[1])["configs"]
    assert configs[0]["data_files"] == [{"split": "val", "path": "episodes/val/*.parquet"}]
    assert rf"| \<b\>a\|b\</b\> --- \[x\](y)\*.mp4 | {ID} | unknown | 75 | CC \`BY\` |" in card


def test_the_documented_projection_is_the_camera_model(folder, pytestconfig):
    walk().publish(new_dataset(folder))
    frame = pq.read_table(folder / "frames").to_pylist()[0]
    page = (pytestconfig.rootpath / "docs/dataset.md").read_text(encoding="utf-8")
    names = {}
    exec(next(block for block in page.split("```") if "def project" in block).removeprefix("python"), names)
    points = np.random.default_rng(0).uniform((2, -2), (9, 2), (20, 2))
    assert camera_of(frame).project(points) == pytest.approx(CAMERA.project(points))
    assert names["project"](frame, points) == pytest.approx(CAMERA.project(points) * (32, 18))
