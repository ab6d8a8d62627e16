import math
from dataclasses import replace
from itertools import count, islice

import numpy as np
import pytest

from tests.episodes.walks import cut, path, posed_frames, seen, wander
from wildnav_data.episodes.cutting import cut_episodes
from wildnav_data.episodes.episode import PosedFrame
from wildnav_data.episodes.settings import EpisodeSettings


def straight(seconds, **where):
    return posed_frames(path([1.0] * (seconds - 1)), **where)


def test_positions_are_in_the_frame_of_the_camera():
    # North, then west, with the camera 30 degrees to the left of north at the corner.
    (episode,) = cut(posed_frames(path([1.0] * 9, [90] * 4 + [180] * 5) + (100 + 50j), math.radians(120), start_s=7))
    cos, sin = math.sqrt(3) / 2, 0.5
    assert (episode.t, episode.episode_id) == (11, "video-000011")
    np.testing.assert_allclose(episode.history, np.outer(range(-4, 1), [cos, -sin]), atol=5e-4)
    np.testing.assert_allclose(episode.future, np.outer(range(1, 6), [sin, cos]), atol=5e-4)
    assert episode.history[-1].tolist() == [0, 0]


@pytest.mark.parametrize(("seconds", "episodes"), [(0, 0), (9, 0), (10, 1), (54, 45), (55, 46), (56, 47), (120, 111)])
def test_an_episode_for_every_ten_frames(seconds, episodes):
    assert [episode.t for episode in cut(straight(120)[:seconds])] == list(range(4, 4 + episodes))


@pytest.mark.parametrize("split_by", ["block", "video", "city"])
def test_windows_and_routes_stay_in_their_stretch(split_by):
    rng = np.random.default_rng(0)
    segments = np.cumsum(rng.random(900) < 0.01)
    walk = [replace(frame, segment=int(segments[frame.t])) for frame in straight(900) if rng.random() > 0.01]
    stretch = {frame.t: (frame.segment, frame.t // 120 if split_by == "block" else 0) for frame in walk}

    def reach(t, step, most):
        return next((k for k in range(most) if stretch.get(t + step * (k + 1)) != stretch[t]), most)

    expected = {t: reach(t, 1, 50) for t in stretch if reach(t, -1, 4) == 4 and reach(t, 1, 5) == 5}
    assert {episode.t: len(episode.route) for episode in cut(walk, split_by=split_by)} == expected
    assert {5, 50} < set(expected.values())


def test_far_goals_lie_beyond_the_waypoints():
    episodes = cut(straight(1500), split_by="video")
    for episode in episodes:
        assert episode.goal.tolist() == [episode.goal_horizon_s, 0]
        assert episode.goal_horizon_s <= len(episode.route)
    assert {episode.goal_horizon_s for episode in episodes[:-1]} == set(range(6, 51))
    assert episodes[-1].goal_horizon_s == 5


def test_goals_are_the_same_in_every_release():
    assert [episode.goal_horizon_s for episode in cut(straight(100))[:5]] == [18, 34, 46, 47, 48]


def test_the_papers_goal_is_the_last_waypoint():
    episodes = cut(wander(0, 60), goal="paper")
    assert {episode.goal_horizon_s for episode in episodes} == {5}
    assert all(np.array_equal(episode.goal, episode.future[-1]) for episode in episodes)


def test_arrival_goes_by_distance():
    episodes = cut(posed_frames(path([1.3] * 20 + [0] * 40 + [1.3] * 40)))
    standing_until_goal = [
        episode for episode in episodes if episode.t >= 20 and episode.t + episode.goal_horizon_s <= 60
    ]
    assert [episode for episode in episodes if episode.arrived] == standing_until_goal
    assert max(episode.goal_horizon_s for episode in standing_until_goal) > 20


def test_confidence_and_objects_come_from_the_episodes_own_frames():
    walk = straight(30, objects=lambda t: [seen("person", t + 1)])
    episode = cut([replace(frame, confidence=0.8 if 6 <= frame.t < 16 else 0.1) for frame in walk])[6]
    assert episode.pose_confidence == pytest.approx(0.8)
    assert [frame[0].x_m for frame in episode.history_objects] == [7, 8, 9, 10, 11]
    assert episode.objects == walk[10].objects


@pytest.mark.parametrize("split_by", ["block", "video", "city"])
def test_episodes_stream_from_an_endless_video(split_by):
    clock = count()
    endless = (PosedFrame(t, t, 0, 0, 0, 1, "given", None) for t in islice(clock, 10_000))
    for episode in islice(
        cut_episodes(endless, "video", "Oslo", "walk", None, EpisodeSettings(split_by=split_by)), 300
    ):
        latest_t = episode.t
    assert next(clock) <= latest_t + 52


def test_faulty_frames_are_refused():
    walk = straight(20)
    with pytest.raises(ValueError, match="order of time"):
        cut(walk[10:] + walk[:10])
    with pytest.raises(ValueError, match="second 20 is not finite"):
        cut([*walk, replace(walk[0], t=20, yaw=math.nan)])


STRAIGHT = path([1.3] * 30)


def tags(points, objects=None, camera_deg=0):
    return cut(posed_frames(points, math.radians(camera_deg), objects=lambda t: objects))[0].scenarios


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        (None, ()),
        ([], ()),
        ([seen("person", 8)] * 5 + [seen("car", 2)], ()),
        ([seen("person", 8)] * 6, ("crowd",)),
        ([seen("person", 2, 1)], ("close_person",)),
        ([seen("person", 2.5, 2.5)], ()),
        ([seen("traffic light", 15)], ("crossing",)),
        ([seen("stop sign", 15)], ("crossing",)),
        ([seen("crosswalk", 15)], ("crossing",)),
        ([seen("traffic sign", 15)], ()),
        ([seen("traffic light", 80)], ()),
        ([seen("fire hydrant", 5)], ()),
        ([seen("person", 2)] * 6 + [seen("traffic light", 9)], ("crowd", "close_person", "crossing")),
    ],
)
def test_tags_from_objects(objects, expected):
    assert tags(STRAIGHT, objects) == expected


@pytest.mark.parametrize("side", [1, -1])
def test_tags_from_the_path(side):
    assert tags(path([1.3] * 30, [0] * 5 + [45 * side] * 25)) == ("turn",)
    assert tags(path([1.3] * 30, [0] * 9 + [90 * side] * 21)) == ("detour",)
    assert tags(STRAIGHT, camera_deg=25 * side) == ()


def test_jitter_on_the_spot_is_neither_turn_nor_detour():
    jitter = np.random.default_rng(0).normal(0, 0.1, (100, 2)) @ [1, 1j]
    assert {episode.scenarios for episode in cut(posed_frames(jitter))} == {()}
