import json
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest

from tests.longtail.mined import Inputs, contents, listed, rewrite, rows, summary
from wildnav_data.builder.removal import remove
from wildnav_data.dataset.dataset import Dataset
from wildnav_data.longtail.tail import SETS
from wildnav_data.pipeline.cache import Cache


def test_the_benchmark_is_tail_test_with_the_hard_rule_applied_within_it(large, mined):
    episodes = large.table().filter(large.in_split("tail_test")).sort_by("episode_id").to_pylist()
    worst = [sorted(episodes, key=lambda row: row[name])[-90:] for name in ("ade", "fde")]
    hard = {row["episode_id"] for row in worst[0] + worst[1]}
    assert rows(mined, "benchmark") == [
        {"episode_id": row["episode_id"], "is_hard": row["episode_id"] in hard} for row in episodes
    ]
    about = json.loads(pq.read_schema(mined / "benchmark.parquet").metadata[b"wildnav"])
    assert about == summary(mined)["benchmark"] and about["goal"] == "paper"


def learnt(tail):
    """All but the benchmark."""
    files = {path: data for path, data in contents(tail).items() if path.name not in ("benchmark.parquet", "tail.json")}
    return files, {key: value for key, value in summary(tail).items() if key not in ("benchmark", "notes", "files")}


@pytest.mark.parametrize("change", ["errors", "labels", "not predicted", "removed"])
def test_nothing_is_learnt_from_the_benchmarks_split(large, mined, tmp_path, change):
    is_held_out, inputs = large.in_split("tail_test"), Inputs(shutil.copytree(large.data, tmp_path / "data"), None)
    table = large.table().filter(~is_held_out) if change in ("not predicted", "removed") else large.table()
    errors = {name: table[name].to_numpy() + 10 * is_held_out for name in ("ade", "fde") if change == "errors"}
    for path in list(inputs.data.glob("episodes/tail_test/*")):
        if change == "labels":
            rewrite(path, lambda row: row.update(meta_action="turn_back", objects=row["objects"][:1], city="Oslo"))
        elif change == "removed":
            remove(Dataset.open(str(inputs.data)), Cache.at(None), path.stem)
    inputs.saved(tmp_path / "p", table, **errors).mine(tmp_path / "tail")
    assert learnt(tmp_path / "tail") == learnt(mined)
    assert rows(mined, "clusters") and rows(mined, "collect") and listed(mined, "hard")


def test_the_benchmarks_split_alone_is_not_mined(small, tmp_path):
    held_out = small.saved(tmp_path / "p", small.table().filter(small.in_split("tail_test")))
    assert "--split mine --split tail_test" in held_out.mine(tmp_path / "tail", status=2)


def test_other_splits_are_mined_only_in_place_of_mine_and_that_is_said(own, tmp_path):
    def mined_splits():
        said = own.mine(tmp_path / "tail")
        return summary(tmp_path / "tail")["splits"], " ".join(said.split())

    first, *others = own.data.glob("episodes/mine/*")
    rewrite(first, lambda row: row.update(split="test"))
    splits, said = mined_splits()
    assert splits == {"mine": 300} and "predictions of test were not used" in said
    for path in others:
        rewrite(path, lambda row: row.update(split="test"))
    splits, said = mined_splits()
    assert splits == {"test": 400} and "learnt from test" in said and "scores on test will flatter" in said


def test_another_policy_does_not_redefine_the_benchmark(small, tmp_path):
    tail, other = tmp_path / "tail", small.hard_where(tmp_path / "p", np.arange(600) % 50 == 0)
    small.mine(tail)
    frozen, sets = (tail / "benchmark.parquet").read_bytes(), listed(tail, "hard")
    assert "stays as it was frozen" not in small.mine(tail)
    assert "stays as it was frozen" in other.mine(tail)
    assert (tail / "benchmark.parquet").read_bytes() == frozen and listed(tail, "hard") != sets
    other.mine(tmp_path / "new")
    assert summary(tmp_path / "new")["benchmark"]["version"] != summary(tail)["benchmark"]["version"]


@pytest.mark.parametrize("change", [{"goal": [9, 9]}, {"future": [[1, 1]] * 5}, {"split": "train"}])
def test_a_benchmark_whose_episodes_have_changed_is_refused(own, tmp_path, change):
    own.mine(tmp_path / "tail")
    before = contents(tmp_path / "tail")
    rewrite(next(own.data.glob("episodes/tail_test/*")), lambda row: row.update(change))
    assert "Mine into a new folder" in own.mine(tmp_path / "tail", status=2)
    assert contents(tmp_path / "tail") == before


def test_the_sets_are_equal_in_size_seeded_and_from_mine(large, mined, tmp_path):
    pool = {row["episode_id"]: row["is_hard"] for row in rows(mined) if row["split"] == "mine"}
    size = sum(pool.values())
    assert {len(set(listed(mined, name))) for name in SETS} == {size}
    hard = {name: sum(pool[key] for key in listed(mined, name)) for name in SETS}
    assert hard["hard"] == size and hard["hard_random"] == size - size // 2 and hard["random"] < size / 5
    large.mine(tmp_path, "--seed", 1, "--no-clusters")
    assert [listed(tmp_path, name) == listed(mined, name) for name in SETS] == [False, True, False]


def test_sets_are_made_even_if_all_the_worst_lie_in_another_split(own, tmp_path):
    errors = own.table()["ade"].to_numpy() + 10 * own.in_split("tail_test")
    for old, new in ("mine", "train"), ("tail_test", "test"):
        for path in own.data.glob(f"episodes/{old}/*"):
            rewrite(path, lambda row, new=new: row.update(split=new))
    own.saved(tmp_path / "p", ade=errors, fde=errors).mine(tmp_path / "tail")
    splits = {row["episode_id"]: row["split"] for row in rows(tmp_path / "tail")}
    assert [splits[key] for key in listed(tmp_path / "tail", "hard")] == ["train"] * 12


@pytest.mark.parametrize(("split", "drawn"), [("train", True), ("val", False), ("test", False)])
def test_only_train_stands_in_for_mine(own, tmp_path, split, drawn):
    own.mine(tmp_path / "tail")
    for path in own.data.glob("episodes/mine/*"):
        rewrite(path, lambda row: row.update(split=split))
    said = own.mine(tmp_path / "tail")
    assert len(list(tmp_path.glob("tail/sets/*"))) == 3 * drawn
    assert ("No fine-tuning sets" in said) != drawn


def test_a_missing_split_is_said_with_its_remedy(small, tmp_path):
    only_mine = small.table().filter(small.in_split("mine"))
    said = small.saved(tmp_path / "p", only_mine).mine(tmp_path / "tail")
    assert "tail_test was not predicted" in said and "--split tail_test" in said
    assert not (tmp_path / "tail/benchmark.parquet").exists() and listed(tmp_path / "tail", "hard")
