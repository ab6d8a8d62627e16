from collections import Counter

import numpy as np
import pytest
from scipy.stats import fisher_exact

from benchmarks.harness.corpus import COMMON_BUT_HARD, RARE_AND_HARD
from tests.longtail.mined import rows, summary
from wildnav_data.longtail.clusters import enrichment
from wildnav_data.longtail.ranking import HardSet
from wildnav_data.teacher.reflection import CAUSES


def in_runs(size, share, seed, length=8):
    return np.repeat(np.random.default_rng(seed).random(size // length) < share, length)


@pytest.fixture(scope="module")
def features(large, mined):
    """In the order of the predictions. The benchmark's episodes have none."""
    by_id = {row["episode_id"]: row["features"] for row in rows(mined)}
    return [by_id.get(key, []) for key in large.table()["episode_id"].to_pylist()]


def test_each_planted_pattern_is_found_in_its_own_quadrant_and_cluster(mined):
    episodes, clusters = rows(mined), rows(mined, "clusters")
    assert len(clusters) == 2
    for feature, is_rare, words in (RARE_AND_HARD, True, "wheelchair"), (COMMON_BUT_HARD, False, "person"):
        planted = [row for row in episodes if feature in row["features"]]
        assert np.mean([row["is_hard"] and row["is_rare"] == is_rare for row in planted]) > 0.8
        (label,) = {row["cluster"] for row in planted if row["is_hard"]}
        assert all(feature in row["features"] for row in episodes if row["cluster"] == label)
        assert words in clusters[label]["name"]
    wanted = {row["pattern"] for row in rows(mined, "collect")[:2]}
    assert wanted == {"sharp_left_keep, wheelchair near", "stop, person near"}
    assert all((row["map_x"] is not None) == row["is_hard"] for row in episodes)


def test_a_hard_set_of_identical_rows_is_one_cluster(large, features, tmp_path):
    is_hard = [COMMON_BUT_HARD in own and len(own) == 4 for own in features]
    large.hard_where(tmp_path / "p", is_hard).mine(tmp_path / "tail")
    (cluster,) = rows(tmp_path / "tail", "clusters")
    assert cluster["episodes"] == sum(is_hard)


def test_bystanders_do_not_split_a_cluster(large, features, tmp_path):
    is_hard = np.array(["direction:sharp_right" in own for own in features]) & in_runs(9000, 0.4, 0)
    large.hard_where(tmp_path / "p", is_hard).mine(tmp_path / "tail")
    assert [row["features"] for row in rows(tmp_path / "tail", "clusters")] == [["direction:sharp_right"]]
    assert [row["pattern"] for row in rows(tmp_path / "tail", "collect")] == ["sharp_right_keep"]


@pytest.mark.parametrize("seed", range(3))
def test_no_cluster_is_found_in_noise(large, tmp_path, seed):
    random = np.random.default_rng(seed)
    ade, fde = (np.repeat(random.random(2250), 4) + 0.01 * random.random(9000) for _ in range(2))
    assert "than chance explains" in large.saved(tmp_path / "p", ade=ade, fde=fde).mine(tmp_path / "tail")
    assert summary(tmp_path / "tail")["clusters"] == 0


def test_episodes_that_share_a_frame_are_one_event(small, tmp_path):
    # Each video has 100 episodes, from t=4. The second is the benchmark's.
    is_hard = np.isin(range(600), [0, 1, 10, 20, 99, 200])
    small.hard_where(tmp_path / "p", is_hard).mine(tmp_path / "tail")
    events = rows(tmp_path / "tail", "events")
    found = Counter((row["start_s"], row["end_s"], row["episodes"]) for row in events)
    assert found == Counter([(0, 19, 3), (20, 29, 1), (99, 108, 1), (0, 9, 1)])
    assert [row["ade"] for row in events] == sorted((row["ade"] for row in events), reverse=True)


def enriched(events, labels, causes):
    hard = HardSet(np.arange(len(events)), np.ones(len(events)), np.array(events), np.array(events))
    found = enrichment(hard, np.array(labels), np.array(causes)[:, None] == np.array(CAUSES))
    return {(row["cluster"], row["cause"]): row for row in found}


def test_enrichment_is_fishers_test_with_a_correction():
    causes = ["rule"] * 8 + ["planning"] * 2 + ["rule"] * 4 + ["planning"] * 26
    found = enriched(range(40), [0] * 10 + [1] * 10 + [-1] * 20, causes)[0, "rule"]
    p_value = fisher_exact([[8, 2], [4, 26]], "greater").pvalue
    assert (found["support"], found["is_enriched"]) == (8, True)
    assert [found["enrichment"], found["p_value"], found["q_value"]] == pytest.approx([0.8 / 0.3, p_value, 4 * p_value])


def test_ten_episodes_of_one_stumble_are_one_piece_of_evidence():
    causes = ["rule"] * 12 + ["planning"] * 28
    found = enriched([0] * 10 + list(range(1, 31)), [0] * 10 + [-1] * 30, causes)[0, "rule"]
    assert (found["support"], found["is_enriched"]) == (1, False)
