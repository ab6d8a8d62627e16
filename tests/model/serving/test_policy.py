import io
import json
import shutil
import tracemalloc

import numpy as np
import pytest
from PIL import Image

from benchmarks.harness.deployed import by_api, by_stream
from tests.model.serving.runs import GOAL, HISTORY, assert_as_evaluated, evaluated, random_image, saved, trained
from tests.model.support import publish
from wildnav_format.errors import UsageError
from wildnav_format.vocabulary import PLATFORMS
from wildnav_model import InputError, Policy

JPEGS = [saved(random_image(seed)) for seed in range(5)]


def test_it_plans_as_eval_does(policy, episodes):
    assert_as_evaluated(by_api(policy, episodes), episodes)


def test_the_platform_is_the_runs_and_that_comparison_would_notice_a_mistake(policy, episodes):
    def miss_m(order=1, **options):
        plans = (policy.plan(e.jpegs[::order], e.row["history"], e.row["goal"], **options) for e in episodes)
        return max(episode.miss_m(plan.waypoints) for episode, plan in zip(episodes, plans, strict=True))

    assert miss_m() < 0.01
    assert miss_m(platform="walk") > 0.02
    assert miss_m(order=-1) > 0.02


def test_a_baseline_plans_in_metres_with_y_to_the_left():
    plan = Policy.load("straight-to-goal").plan(JPEGS, HISTORY, (0, 3))
    assert plan.waypoints == pytest.approx(np.array([[0, 1], [0, 2], [0, 3], [0, 3], [0, 3]]))
    assert plan.meta_action is plan.arrived is plan.rationale is None


def test_a_run_of_several_platforms_must_be_told_which(run, tmp_path):
    mixed = shutil.copytree(run, tmp_path / "mixed")
    info = json.loads((run / "run.json").read_bytes())
    (mixed / "run.json").write_text(json.dumps(info | {"platforms": ["drive", "walk"]}))
    with pytest.raises(InputError, match="learnt drive and walk"):
        Policy.load(mixed).plan(JPEGS, HISTORY, GOAL)
    told = Policy.load(mixed, platform="drive").plan(JPEGS, HISTORY, GOAL)
    assert (told.waypoints == Policy.load(mixed).plan(JPEGS, HISTORY, GOAL, platform="drive").waypoints).all()


def test_a_run_with_the_papers_goals_takes_those_and_does_not_sprint_to_a_far_one(tmp_path):
    for split in ("train", "test"):
        publish(tmp_path / "data", split, split, seconds=14, goal="paper")
    run = trained(tmp_path, tmp_path / "data", "blind")
    policy, episodes = Policy.load(run), evaluated(run, tmp_path / "data")
    assert_as_evaluated(by_api(policy, episodes), episodes)
    with pytest.raises(InputError, match="sprint"):
        policy.plan(JPEGS, HISTORY, (30, 0))


def test_every_form_of_a_frame_gives_the_same_image(policy, tmp_path):
    (path := tmp_path / "a [1].jpg").write_bytes(JPEGS[0])
    image = Image.open(path).copy()
    rgb, exif = np.asarray(image), Image.Exif()
    exif[0x0112] = 6
    on_its_side = saved(image.transpose(Image.Transpose.ROTATE_90), "PNG", exif=exif)
    forms = [path, str(path), bytearray(JPEGS[0]), image, rgb, rgb[..., ::-1].copy()[..., ::-1]]
    forms += [np.asarray(image.convert("RGBA")), on_its_side, Image.open(io.BytesIO(on_its_side))]
    for form in forms:
        assert (policy.preprocess(form) == policy.preprocess(JPEGS[0])).all()
    phones = saved(image.resize((640, 360)).transpose(Image.Transpose.ROTATE_90), exif=exif, quality=95)
    assert np.abs(policy.preprocess(phones).astype(int) - policy.preprocess(rgb)).mean() < 2
    grey = image.convert("L")
    for form in (grey, np.asarray(grey), saved(grey, "PNG")):
        assert (policy.preprocess(form) == policy.preprocess(grey.convert("RGB"))).all()


@pytest.mark.parametrize("sees", [True, False])
@pytest.mark.parametrize(
    ("frame", "complaint"),
    [
        (b"", "not a JPEG"),
        (JPEGS[0][:-40], "cut short"),
        ("no such.jpg", "no such.jpg cannot be read"),
        (None, "NoneType"),
        (np.zeros((36, 64, 3), np.float32), "uint8"),
        (np.zeros((3, 36, 64), np.uint8), "height, width, 3"),
        (np.zeros((0, 64, 3), np.uint8), "height, width, 3"),
        (np.broadcast_to(np.uint8(0), (8000, 8000, 3)), "pixels"),
        (Image.new("I;16", (64, 36)), "depth"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_frame_is_named(policy, sees, frame, complaint):
    with pytest.raises(InputError, match=f"Frame 5 of 5: .*{complaint}"):
        (policy if sees else Policy.load("arc-to-goal")).plan([*JPEGS[:4], frame], HISTORY, GOAL)


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"frames": JPEGS[:4]}, "5 images.*not 4"),
        ({"frames": "a.jpg"}, "a single value"),
        ({"history": HISTORY[1:]}, r"shape is \(4, 2\)"),
        ({"history": [[1], *HISTORY[1:]]}, "differ in length"),
        ({"history": HISTORY[::-1]}, "must end at 0,0"),
        ({"history": 100 * np.array(HISTORY)}, "Give metres"),
        ({"goal": [np.nan, 0]}, "NaN"),
        ({"goal": ["8", "3"]}, "not a number"),
        ({"goal": [448_251, 5_411_932]}, "limit is 5,000"),
        ({"platform": "Robot"}, "walk, robot, drive"),
    ],
)
def test_wrong_numbers_are_refused_before_any_frame_is_encoded(policy, encodings, changes, complaint):
    with pytest.raises(InputError, match=complaint):
        policy.plan(**{"frames": JPEGS, "history": HISTORY, "goal": GOAL} | changes)
    assert not encodings


def travelled(*steps):
    """The history of these four steps, each x + iy."""
    places = np.cumsum([0, *steps]) - sum(steps)
    return np.stack([places.real, places.imag], axis=1)


@pytest.mark.parametrize(
    ("platform", "steps", "complaint"),
    [
        ("walk", [1, 1, 1, 11], "moves 11 m in a second"),
        ("walk", [11, 1, 1, 1], "moves 11 m in a second"),
        ("walk", [0.5, 0.5, 0.5, 3.6], "speeds up by 3.1 m/s"),
        ("walk", [1.5, 1.5, -3.5, 1.5], "changes its velocity by 5 m/s"),
        ("walk", [9, 9, 9, 9], "If the platform is drive"),
        ("robot", [1, 1, 1 + 6j, 1], "limit is 5 for the platform robot"),
        ("drive", [1, 1, 1, 11], "speeds up by 10 m/s"),
        ("drive", [25, 25, 25, 25 + 15j], "changes its velocity by 15 m/s"),
    ],
)
def test_a_history_that_the_platform_cannot_have_travelled_is_refused(policy, platform, steps, complaint):
    with pytest.raises(InputError, match=complaint):
        policy.plan(JPEGS, travelled(*steps), GOAL, platform=platform)


@pytest.mark.parametrize("platform", PLATFORMS)
def test_all_that_a_platform_can_do_is_planned(platform):
    top = PLATFORMS[platform].top_speed_mps
    honest = {
        "walk": [[0, 0, 0, 2], [top, top, 0, 0], [1.6, 1.6, -1.6, -1.6]],
        "robot": [[0, 0, 2, top], [top, top, 0, 0], [2, 2, 2j, 2j]],
        "drive": [[0, 5, 10, 15], [30, 20, 10, 0], 15 * np.exp(0.5j * np.arange(4))],
    }
    for steps in [[1.2 * top] * 4, *honest[platform]]:
        history = travelled(*steps)
        plan = Policy.load("constant-velocity", platform=platform).plan(JPEGS, history, GOAL)
        assert plan.waypoints[0] == pytest.approx(-history[-2], abs=0.01)


def test_what_cannot_be_loaded_says_why(run, tmp_path):
    for name, device, complaint in ("nope", None, "arc-to-goal"), (tmp_path, None, "run.json"), (run, "gpu", "cuda:N"):
        with pytest.raises(UsageError, match=complaint):
            Policy.load(name, device=device)


START_S, START, YAW = 1.8e9, 448_251 + 5_411_932j, 2.5
"""Unix time and UTM coordinates, which float32 would ruin."""
STEADY = [[ago, 0] for ago in range(-4, 1)]


def frame(t_s):
    return np.array(random_image(round(1000 * t_s)))


def point(metres_on):
    place = START + metres_on * np.exp(1j * YAW)
    return place.real, place.imag


def walk(stream, times_s):
    """Straight on at 1 m/s, from a camera that reuses its buffer."""
    buffer = frame(0)
    for t_s in times_s:
        buffer[:] = frame(t_s)
        stream.add(buffer, START_S + t_s, (*point(t_s), YAW))


def assert_plans_from(stream, policy, times_s, history=STEADY):
    expected = policy.plan([frame(t_s) for t_s in times_s], history, (20 - times_s[-1], 0))
    assert stream.plan(goal_odom=point(20)).waypoints == pytest.approx(expected.waypoints, abs=1e-4)


def test_it_plans_as_eval_does_and_encodes_each_frame_once(policy, episodes, encodings):
    plans = list(by_stream(policy, episodes))
    assert_as_evaluated(plans, episodes)
    assert max(episode.miss_m(plan.waypoints) for episode, plan in zip(episodes, plans, strict=True)) < 5e-4
    assert len(encodings) == len(episodes) + 4


@pytest.mark.parametrize("rate_hz", [1, 10, 30])
def test_at_any_rate_it_takes_the_frames_a_second_apart_and_encodes_no_others(policy, encodings, rate_hz):
    stream = policy.stream()
    walk(stream, np.arange(7 * rate_hz + 1) / rate_hz)
    stream.plan(goal_odom=point(20))
    assert (len(encodings), stream.is_warm) == (5, True)
    assert_plans_from(stream, policy, [3, 4, 5, 6, 7])


def test_a_camera_with_jitter_that_is_faster_than_the_plans_costs_one_frame_a_plan(policy, encodings):
    stream = policy.stream()
    batches = (np.arange(186) / 31 + np.random.default_rng(0).uniform(0, 0.005, 186)).reshape(-1, 3)
    for times_s in batches:
        walk(stream, times_s)
        stream.plan(goal_odom=point(20))
    assert len(encodings) <= len(batches) + 2


def test_the_first_seconds_repeat_the_first_frame_and_assume_its_pace(policy):
    stream = policy.stream()
    walk(stream, [0])
    assert_plans_from(stream, policy, [0] * 5, np.zeros((5, 2)))
    walk(stream, [0.5, 1, 1.5])
    assert_plans_from(stream, policy, [0, 0, 0, 0.5, 1.5])
    assert not stream.is_warm


def test_a_short_gap_is_bridged_and_a_long_one_starts_afresh(policy):
    stream = policy.stream()
    walk(stream, [0, 1, 2, 3, 4, 7])
    assert_plans_from(stream, policy, [3, 4, 4, 7, 7])
    assert not stream.is_warm
    walk(stream, [13])
    assert_plans_from(stream, policy, [13] * 5, np.zeros((5, 2)))
    walk(stream, [14, 15, 16, 17])
    assert stream.is_warm


def test_its_memory_grows_with_neither_time_nor_rate(policy):
    stream, still = policy.stream(), frame(0)
    tracemalloc.start()
    for t_s in [*np.arange(0, 100, 0.1), *np.arange(100, 101, 0.001)]:
        stream.add(still, t_s, (0, 0, 0))
    held_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held_bytes < 400 * policy.preprocess(still).nbytes


def test_a_wrong_call_leaves_it_as_it_was(policy):
    stream = policy.stream()
    with pytest.raises(InputError, match="no frame yet"):
        stream.plan(goal_odom=(1, 0))
    walk(stream, range(5))
    for t_s, pose, complaint in (
        (START_S, (0, 0, 0), "in order"),
        (START_S * 1e9, (0, 0, 0), "Give seconds"),
        (START_S + 5, (0, 0), "yaw"),
        (START_S + 5, (0, 0, np.nan), "NaN"),
    ):
        with pytest.raises(InputError, match=complaint):
            stream.add(frame(5), t_s, pose)
    assert_plans_from(stream, policy, range(5))
    stream.add(frame(5), START_S + 5, (*point(500), YAW))
    with pytest.raises(InputError, match="odometry did not jump"):
        stream.plan(goal_odom=point(510))


def test_a_jump_in_odometry_is_refused_until_it_has_left_the_history(policy):
    stream, refused_s = policy.stream(), []
    for t_s in np.arange(0, 12, 0.25):
        stream.add(frame(t_s), START_S + t_s, (*point(t_s + 10 * (t_s >= 6)), YAW))
        try:
            stream.plan(goal_odom=point(40))
        except InputError as error:
            assert "odometry did not jump" in str(error)
            refused_s.append(t_s)
    assert refused_s == np.arange(6, 10, 0.25).tolist()
