import io
import json
import shutil

import numpy as np
import pytest
from PIL import Image

from benchmarks.harness.deployed import by_api
from tests.model.datasets import publish
from tests.model.serving.runs import GOAL, HISTORY, assert_as_evaluated, evaluated, random_image, saved, trained
from wildnav_format.errors import UsageError
from wildnav_format.platforms import PLATFORMS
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
