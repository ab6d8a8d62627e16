from collections import Counter, defaultdict

import pytest
from pydantic import ValidationError

from tests.episodes.walks import cut, path, posed_frames
from wildnav_data.episodes.sampling import split_of
from wildnav_data.episodes.settings import EpisodeSettings

WALK = posed_frames(path([1.0] * 1199))


@pytest.mark.parametrize("split_by", ["block", "video", "city"])
def test_shares(split_by):
    settings = EpisodeSettings(split_by=split_by)
    counts = Counter(split_of(f"{n:016x}", f"city {n}", 0, settings) for n in range(10_000))
    expected = {"train": 0.6, "val": 0.05, "test": 0.1, "mine": 0.15, "tail_test": 0.1}
    assert {split: count / 10_000 for split, count in counts.items()} == pytest.approx(expected, abs=0.015)


def test_no_frame_or_route_belongs_to_two_splits():
    splits = defaultdict(set)
    for episode in cut(WALK):
        for t in range(episode.t - 4, episode.t + len(episode.route) + 1):
            splits[t].add(episode.split)
    assert {len(names) for names in splits.values()} == {1}
    assert len(set.union(*splits.values())) > 1


def test_splits_are_the_same_in_every_release():
    assert [split_of("video", "Oslo", 120 * block, EpisodeSettings()) for block in range(8)] == [
        "train",
        "mine",
        "tail_test",
        "mine",
        "mine",
        "tail_test",
        "train",
        "train",
    ]


def test_a_video_stays_whole():
    episodes = cut(WALK, split_by="video")
    assert len(episodes) == len(WALK) - 9
    assert len({episode.split for episode in episodes}) == 1


def test_a_city_stays_whole_however_it_is_typed():
    settings = EpisodeSettings(split_by="city")
    for n in range(20):
        spellings = [f"S\u00e3o Paulo {n}", f"Sa\u0303o Paulo {n}", f" s\u00c3o  paulo {n} "]
        assert len({split_of(f"video {k}", city, 500 * k, settings) for k, city in enumerate(spellings)}) == 1


def test_a_forced_split_changes_only_the_name():
    forced = cut(WALK, forced_split="test")
    assert {episode.split for episode in forced} == {"test"}
    assert [(one.episode_id, one.goal_horizon_s) for one in forced] == [
        (one.episode_id, one.goal_horizon_s) for one in cut(WALK)
    ]


def test_a_split_without_a_share_gets_nothing():
    settings = EpisodeSettings(shares={"train": 0.8, "val": 0, "test": 0.2, "mine": 0, "tail_test": 0})
    assert {split_of("video", "Oslo", 120 * block, settings) for block in range(500)} == {"train", "test"}


@pytest.mark.parametrize(("wrong", "message"), [({"shares": {"train": 0.8}}, "add up to 1.2"), ({"block_s": 9}, "10")])
def test_unusable_settings_are_refused(wrong, message):
    with pytest.raises(ValidationError, match=message):
        EpisodeSettings(**wrong)
