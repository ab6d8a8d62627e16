import math
from collections import Counter, defaultdict
from statistics import fmean

import numpy as np
import pyarrow.parquet as pq
import pytest

from tests.cli.command import wildnav
from tests.longtail.mined import contents, rewrite, rows, summary
from wildnav_data.longtail.ranking import hard, top
from wildnav_data.longtail.tail import TABLES


def naive_features(episode):
    action = episode["meta_action"]
    found = {f"action:{action}"}
    for trend in ("slow_down", "keep", "speed_up"):
        if action.endswith(trend):
            found |= {f"direction:{action.removesuffix('_' + trend)}", f"speed:{trend}"}
    for seen in episode["objects"] or []:
        place = f"{seen['category']}/{seen['position']}/{seen['depth']}"
        found |= {f"object:{seen['category']}", f"place:{place}", f"joint:{place}/{action}"}
    return found


def naive_top(values, share):
    ranked = sorted(values.values(), reverse=True)
    first_out = ranked[math.ceil(share * len(ranked))]
    return {key for key, value in values.items() if value > first_out + 1e-12}


def flagged(tail, column):
    return {row["episode_id"] for row in rows(tail) if row[column]}


def test_rarity_and_the_hard_set_equal_a_naive_computation(large, mined):
    labels, predictions = large.mining_set()
    features = {episode["episode_id"]: naive_features(episode) for episode in labels}
    frequency = Counter(feature for own in features.values() for feature in own)
    rarity = {
        key: sum(math.log((len(features) + 1) / (frequency[feature] + 1)) for feature in own) / math.sqrt(len(own))
        for key, own in features.items()
    }
    predicted = predictions.to_pylist()
    by_ade, by_fde = (naive_top({row["episode_id"]: row[name] for row in predicted}, 0.03) for name in ("ade", "fde"))

    found = rows(mined)
    assert [(row["episode_id"], sorted(row["features"])) for row in found] == [
        (key, sorted(features[key])) for key in sorted(features)
    ]
    assert {row["episode_id"]: row["rarity"] for row in found} == pytest.approx(rarity, abs=1e-8)
    assert flagged(mined, "is_rare") == naive_top(rarity, 0.05)
    assert flagged(mined, "is_hard") == by_ade | by_fde != by_ade
    assert summary(mined)["rare_and_hard"] == len(naive_top(rarity, 0.05) & (by_ade | by_fde))


def test_the_risks_of_the_patterns_add_up_to_the_mean_error(large, mined):
    errors, (labels, predictions) = defaultdict(list), large.mining_set()
    for episode, ade in zip(labels, predictions["ade"].to_pylist(), strict=True):
        nearest = [f"{seen['category']} {seen['depth']}" for seen in episode["objects"]] or ["nothing detected"]
        errors[f"{episode['meta_action']}, {nearest[0]}"].append(ade)
    patterns = rows(mined, "patterns")
    assert {row["pattern"]: row["ade"] for row in patterns} == pytest.approx({k: fmean(v) for k, v in errors.items()})
    assert sum(row["risk"] for row in patterns) == pytest.approx(fmean(predictions["ade"].to_pylist()))


@pytest.mark.parametrize(
    ("values", "chosen"),
    [
        (range(100), 5),
        (range(101), 6),
        ([1] * 100, 0),
        ([3] * 2 + [2] * 8 + [1] * 90, 2),
        ([2] * 5 + [1] * 95, 5),
        ([*range(20), *[math.nan] * 80], 1),
        ([7], 0),
    ],
)
def test_a_tail_is_rounded_up_and_ties_never_swell_it(values, chosen):
    assert top(np.array(values, float), 5).sum() == chosen


def test_rounding_noise_is_not_hard():
    assert np.flatnonzero(hard(np.arange(100.0), np.arange(100.0)[::-1] * 1e-8)).tolist() == [97, 98, 99]


def test_errors_that_are_not_numbers_are_left_unranked(small, tmp_path):
    ade = small.table()["ade"].to_pylist()
    said = small.saved(tmp_path / "p", ade=[None, math.nan, math.inf] * 100 + ade[300:]).mine(tmp_path / "tail")
    unscored = [row for row in rows(tmp_path / "tail") if row["ade"] is None]
    assert len(unscored) == 200 and not any(row["is_hard"] for row in unscored)
    assert 6 <= summary(tmp_path / "tail")["hard"] <= 12
    assert summary(tmp_path / "tail")["ade"] == pytest.approx(fmean(np.array(ade)[300:][small.in_split("mine")[300:]]))
    assert "300 episodes have a null or non-finite" in said


def test_without_a_detector_motion_alone_counts(own, tmp_path):
    for path in own.data.glob("episodes/*/*"):
        rewrite(path, lambda row: row.update(objects=None))
    assert "without the detector" in own.mine(tmp_path / "tail")
    found = rows(tmp_path / "tail")
    assert all(len(row["features"]) in (1, 3) and "," not in row["pattern"] for row in found)
    assert 0 < len(flagged(tmp_path / "tail", "is_rare")) <= 20


def test_a_faultless_policy_and_a_single_episode_have_no_tail(small, tmp_path):
    faultless = small.saved(tmp_path / "zero", ade=np.zeros(600), fde=np.zeros(600))
    for name, inputs in {"a": faultless, "b": small.saved(tmp_path / "one", small.table()[:1])}.items():
        assert "Nothing is hard" in inputs.mine(tmp_path / name)
        for table, schema in TABLES.items():
            assert pq.read_schema(tmp_path / name / f"{table}.parquet") == schema


def test_the_order_of_the_rows_changes_nothing(large, mined, tmp_path):
    shuffled = large.table().take(np.random.default_rng(1).permutation(9000))
    large.saved(tmp_path / "shuffled", shuffled).mine(tmp_path / "tail")
    assert contents(tmp_path / "tail") == contents(mined)


def test_every_table_has_its_schema(mined):
    for table, schema in TABLES.items():
        assert pq.read_schema(mined / f"{table}.parquet") == schema
        assert rows(mined, table)


def test_the_installed_command_says_what_it_found(small, tmp_path):
    assert "every invariant holds" in wildnav("verify", small.data)
    out = tmp_path / "[red] tail"
    said = wildnav("mine", small.data, small.predictions, "--out", out)
    for words in ("on 400 episodes", "Too few hard episodes to cluster", "geometric checks alone", f"'{out}'"):
        assert words in said
    assert {row["cluster"] for row in rows(out)} == {-1}
