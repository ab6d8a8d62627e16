from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from tests.episodes.walks import cut, path, pedestrians, window
from wildnav_data.episodes.meta_actions import meta_action
from wildnav_format.vocabulary import META_ACTIONS

STEADY = [1.3] * 9
PACES = {
    "slow_down": [1.5] * 4 + [1.2, 1, 0.8, 0.8, 0.8],
    "keep": STEADY,
    "speed_up": [0.8] * 4 + [1.1, 1.3, 1.5, 1.5, 1.5],
}
TURNS_DEG = {"sharp_left": 90, "left": 42, "straight": 0, "right": -42, "sharp_right": -90}
TURNING = np.array([0, 0, 0, 0, 0.1, 0.5, 0.9, 1, 1])
TEXTBOOK = {
    **{f"{way}_{pace}": path(PACES[pace], TURNS_DEG[way] * TURNING) for way in TURNS_DEG for pace in PACES},
    "wait": path([0] * 9),
    "stop": path([1.3] * 5 + [0.7, 0, 0, 0]),
    "sidestep_left": path(STEADY, [0, 0, 0, 0, 15, 35, 15, 0, 0]),
    "sidestep_right": path(STEADY, [0, 0, 0, 0, -15, -35, -15, 0, 0]),
    "turn_back": path([1.3] * 4 + [1, 0.8, 1, 1.3, 1.3], 180 * TURNING),
}


def label(points, camera_deg=0.0, platform="walk"):
    return meta_action(*window(points, camera_deg), platform)


def mirrored(action):
    return action.replace("left", "right") if "left" in action else action.replace("right", "left")


@pytest.mark.parametrize("action", META_ACTIONS)
@pytest.mark.parametrize("camera_deg", [0, 15, -15])
def test_each_action_wherever_the_camera_looks(action, camera_deg):
    assert label(TEXTBOOK[action], camera_deg) == action


@pytest.mark.parametrize("action", META_ACTIONS)
def test_ten_centimetres_of_jitter_change_nothing(action):
    rng = np.random.default_rng(0)
    jitter = 0.1 * np.exp(2j * np.pi * rng.random((200, 10)))
    assert {label(TEXTBOOK[action] + offsets) for offsets in jitter} == {action}


@pytest.mark.parametrize("speed_mps", [0.4, 0.7, 1.3, 2.0])
@pytest.mark.parametrize("camera_deg", [0, 15])
def test_gait_sway_is_not_a_manoeuvre(speed_mps, camera_deg):
    for stride_hz in np.linspace(0.5, 1.1, 25):
        sway = 0.1j * np.sin(2 * np.pi * stride_hz * np.arange(10) + 1)
        assert label(path([speed_mps] * 9) + sway, camera_deg) == "straight_keep"


def test_unevenly_spaced_frames_make_no_change_of_speed_and_hide_no_braking():
    rng = np.random.default_rng(0)
    times = np.arange(10) + rng.uniform(-0.25, 0.25, (300, 10))
    steady, braking = (
        Counter(label(np.interp(own, np.arange(-1, 11), path(speeds).real) + 0j) for own in times)
        for speeds in ([1.3] * 11, [1.6] * 5 + [1.1] + [0.5] * 5)
    )
    assert steady["straight_keep"] > 290
    assert braking["straight_slow_down"] > 250


@pytest.mark.parametrize(
    ("story", "speeds_mps", "headings_deg", "camera_deg", "action"),
    [
        ("a corner was just taken", STEADY, [-90, -90, -90, -20, 0, 0, 0, 0, 0], 0, "straight_keep"),
        ("a bend was just taken", STEADY, [-45, -35, -25, -10, 0, 5, 5, 5, 5], 0, "straight_keep"),
        ("a corner right now", STEADY, [0] * 4 + [90] * 5, 0, "sharp_left_keep"),
        ("a corner at the end", STEADY, [0] * 7 + [90] * 2, 0, "sharp_left_keep"),
        ("the camera looks well aside", STEADY, 0, 40, "straight_keep"),
        ("a slight bend, looking away from it", STEADY, [0] * 4 + [18] * 5, -15, "straight_keep"),
        ("a bend, looking into it", STEADY, [0] * 4 + [32] * 5, 15, "left_keep"),
        ("round something and back", STEADY, [0, 0, 0, 0, 25, 25, 0, -27, -27], 0, "sidestep_left"),
        ("setting off", [0] * 4 + [1.2] * 5, 0, 15, "straight_speed_up"),
        ("setting off gently", [0] * 4 + [0.3] * 5, 0, 0, "straight_speed_up"),
        ("setting off to one side", [0] * 4 + [1.2] * 5, -90, 0, "sharp_right_speed_up"),
        ("setting off after a shuffle", [0.1] * 4 + [1.2] * 5, [70] * 4 + [0] * 5, 0, "straight_speed_up"),
        ("one step aside", [0] * 5 + [0.5, 0.5, 0, 0], 90, 0, "sidestep_left"),
        ("stopped a second ago", [1.3] * 3 + [0] * 6, 0, 0, "wait"),
        ("stopping right now", [1.3] * 4 + [0] * 5, 0, 0, "stop"),
        ("a pause", [1.3] * 5 + [0, 0, 1.3, 1.3], 0, 0, "stop"),
        ("easing off for a moment", [1.3] * 5 + [0.6, 0.6, 1.3, 1.3], 0, 0, "straight_slow_down"),
        ("creeping round a corner", [1.2] * 4 + [0.7, 0.2, 0.2, 0.6, 0.9], 80 * TURNING, 0, "sharp_left_slow_down"),
        ("creeping round a bend", [1.2] * 4 + [0.7, 0.2, 0.2, 0.6, 0.9], -45 * TURNING, 0, "right_slow_down"),
        ("halting at a corner", [1.2] * 4 + [0.7, 0, 0, 0.6, 0.9], 80 * TURNING, 0, "stop"),
        ("creeping to a halt", [1.2] * 4 + [0.7, 0.4, 0.2, 0.2, 0.2], 0, 0, "stop"),
        ("a slow queue", [0.2] * 9, 0, 0, "straight_keep"),
        ("a hairpin at the end", STEADY, [0] * 8 + [180], 0, "turn_back"),
        ("two steps on and one back", [0.4] * 6 + [0.2, 0.05, 0.5], [0] * 8 + [180], 0, "turn_back"),
        ("a shuffle that sways back", [0.2] * 8 + [0.1], [0] * 8 + [180], 0, "straight_keep"),
        ("most of a loop", STEADY, [0] * 4 + [40, 110, 180, 250, 290], 0, "turn_back"),
    ],
)
def test_what_a_person_would_say(story, speeds_mps, headings_deg, camera_deg, action):
    assert label(path(speeds_mps, headings_deg), camera_deg) == action, story


@pytest.mark.parametrize(
    ("platform", "speeds_mps", "headings_deg", "action"),
    [
        ("drive", [10] * 4 + [10.5, 11, 11, 11, 11], 0, "straight_keep"),
        ("drive", [10] * 4 + [9, 8, 7, 6, 5], 0, "straight_slow_down"),
        ("drive", [12] * 9, [0, 0, 0, 0, 4, 8, 4, 0, 0], "sidestep_left"),
        ("drive", [12] * 9, np.arange(9) * 2 - 7, "straight_keep"),
        ("drive", [0.2] * 9, 0, "wait"),
        ("robot", [0.2] * 9, 0, "straight_keep"),
        ("robot", [0.5] * 4 + [0.8] * 5, 0, "straight_speed_up"),
        ("walk", [0.5] * 4 + [0.8] * 5, 0, "straight_keep"),
    ],
)
def test_thresholds_fit_the_platform(platform, speeds_mps, headings_deg, action):
    assert label(path(speeds_mps, headings_deg), platform=platform) == action


@pytest.mark.parametrize("platform", ["walk", "drive", "robot"])
def test_total_mirror_symmetric_and_unmoved_by_float32(platform):
    rng = np.random.default_rng(1)
    found = set()
    for _ in range(1500):
        # Steps on a coarse grid land exactly on thresholds, and give chords of no length.
        grid = (rng.integers(-1, 2, 9) + 1j * rng.integers(-1, 2, 9)) * rng.choice([0.25, 0.35, 0.6, 1.5])
        smooth = np.diff(path(np.abs(np.cumsum(rng.normal(0, 1, 9))), np.cumsum(rng.normal(0, 25, 9))))
        for steps in (grid * (rng.random(9) < 0.7), smooth):
            history, future = (part.round(3) for part in window(np.concatenate([[0], np.cumsum(steps)])))
            action = meta_action(history, future, platform)
            assert meta_action(history * [1, -1], future * [1, -1], platform) == mirrored(action)
            assert meta_action(history.astype("f4").tolist(), future.astype("f4").tolist(), platform) == action
            found.add(action)
    assert found == set(META_ACTIONS)


def test_real_pedestrians(footage):
    counts = Counter()
    for file in sorted((footage / "pedestrians").glob("*.csv")):
        for walk in pedestrians(file):
            actions = [episode.meta_action for episode in cut(walk, split_by="video")]
            mirror = cut([replace(frame, y=-frame.y, yaw=-frame.yaw) for frame in walk], split_by="video")
            assert [episode.meta_action for episode in mirror] == [mirrored(action) for action in actions]
            counts.update(actions)

    def share(word):
        return sum(count for action, count in counts.items() if word in action) / counts.total()

    assert set(counts) == set(META_ACTIONS)
    assert {action for action, _ in counts.most_common(2)} == {"straight_keep", "wait"}
    assert 0.7 < share("left") / share("right") < 1.4
    assert 0.6 < share("slow_down") / share("speed_up") < 1.6
    assert share("sharp") < share("left") < share("straight") / 3
    assert share("sidestep") + share("turn_back") < 0.06
