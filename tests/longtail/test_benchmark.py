import json

import numpy as np
import pyarrow.parquet as pq
import pytest

from tests.longtail.mined import contents, listed, rewrite, rows, summary
from wildnav_data.longtail.tail import SETS


def test_the_benchmark_is_tail_test_with_the_hard_rule_applied_within_it(mined):
    episodes = [row for row in rows(mined) if row["split"] == "tail_test"]
    worst = [sorted(episodes, key=lambda row: row[name])[-60:] for name in ("ade", "fde")]
    hard = {row["episode_id"] for row in worst[0] + worst[1]}
    assert rows(mined, "benchmark") == [
        {"episode_id": row["episode_id"], "is_hard": row["episode_id"] in hard} for row in episodes
    ]
    about = json.loads(pq.read_schema(mined / "benchmark.parquet").metadata[b"wildnav"])
    assert about == summary(mined)["benchmark"] and about["goal"] == "paper"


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


def test_sets_are_made_even_if_all_the_worst_lie_in_tail_test(small, tmp_path):
    is_held_out = np.array([row["split"] == "tail_test" for row in small.labels()])
    errors = small.table()["ade"].to_numpy() + 10 * is_held_out
    small.saved(tmp_path / "p", ade=errors, fde=errors).mine(tmp_path / "tail")
    splits = {row["episode_id"]: row["split"] for row in rows(tmp_path / "tail")}
    assert [splits[key] for key in listed(tmp_path / "tail", "hard")] == ["mine"] * 12


@pytest.mark.parametrize(("split", "drawn"), [("train", True), ("val", False), ("test", False)])
def test_only_train_stands_in_for_mine(own, tmp_path, split, drawn):
    own.mine(tmp_path / "tail")
    for path in own.data.glob("episodes/mine/*"):
        rewrite(path, lambda row: row.update(split=split))
    said = own.mine(tmp_path / "tail")
    assert len(list(tmp_path.glob("tail/sets/*"))) == 3 * drawn
    assert ("No fine-tuning sets" in said) != drawn


def test_a_missing_split_is_said_with_its_remedy(small, tmp_path):
    only_mine = small.table().filter([row["split"] == "mine" for row in small.labels()])
    said = small.saved(tmp_path / "p", only_mine).mine(tmp_path / "tail")
    assert "tail_test was not predicted" in said and "--split tail_test" in said
    assert not (tmp_path / "tail/benchmark.parquet").exists() and listed(tmp_path / "tail", "hard")
