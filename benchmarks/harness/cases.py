"""The cases that `python -m benchmarks.commands` times: for each, an input of a given size and the commands to run."""

import json
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import yaml

from benchmarks.harness.command import command, footage, wildnav, wildnav_model
from benchmarks.harness.corpus import make_corpus
from benchmarks.harness.editing import looped
from tests.dataset.made import MadeWalk, new_dataset, walk
from tests.exchange import drive
from tests.exchange.bags import Bag
from tests.policy_server import PolicyServer
from wildnav_format.images import encode_jpeg
from wildnav_sim.encode import write_video
from wildnav_sim.spec import WalkSpec
from wildnav_sim.walk import Walk

NO_DETECTOR = "--no-detect", "--keep-faces"
SMALL = {"width": 384, "height": 216, "fps": 10}

model = partial(command, program="wildnav-model")

Steps = Callable[[Path, int], Iterator[tuple[str, list[str]]]]


@dataclass(frozen=True)
class Case:
    steps: Steps
    usual: int
    unit: str
    grows: bool


CASES: dict[str, Case] = {}
"""By GROUP.NAME."""


def case(group: str, usual: int, unit: str, grows: bool = True) -> Callable[[Steps], Case]:
    """Register a generator that is given an empty folder and a size, and yields a title and a command for each row.

    A command has finished when the generator goes on. Whatever the generator does itself is not timed.
    A case that never `grows` is run at its usual size alone.
    """
    return lambda steps: CASES.setdefault(f"{group}.{steps.__name__}", Case(steps, usual, unit, grows))


def render(video, seed, seconds, **spec):
    """Long inputs are rendered, since a clip that is repeated counts as duplicate."""
    walk = Walk.generate(WalkSpec(seed, seconds, **spec))
    video.parent.mkdir(exist_ok=True)
    write_video(video, walk.frames(), walk.spec.fps)
    return video


def build(folder, *arguments):
    return command("build", *arguments, "--out", folder / "data", "--cache", folder / "cache")


@case("building", 60, "s of video", grows=False)
def demo(folder, _):
    yield "`--help`", command("--help")
    yield "`demo`", command("demo", "--out", folder / "demo")


@case("building", 15, "s of 720p30", grows=False)
def real_tour(folder, _):
    yield "`build`, a real tour", build(folder, footage() / "posed/night_rain_alley.mp4")


@case("building", 10, "s of 4K60", grows=False)
def phone(folder, seconds):
    video = looped(footage() / "formats/android_portrait_4k60.mp4", folder / "phone.mp4", seconds)
    yield "`build`, a phone's clip repeated", build(folder, video)


@case("building", 12, "s of 720p30")
def with_detector(folder, seconds):
    yield "`build`", build(folder, render(folder / "walk.mp4", 1, seconds, width=1280, height=720))


@case("building", 20, "s at 384 px")
def long_video(folder, seconds):
    video = render(folder / "walk.mp4", 1, seconds, **SMALL)
    yield "`build --no-detect`, one video", build(folder, video, *NO_DETECTOR)
    yield "`build` again, with nothing to do", build(folder, video)
    poses, cache = folder / "poses.csv", folder / "other cache"
    yield "`track --no-detect`", command("track", video, "--out", poses, "--cache", cache, "--no-detect")


@case("building", 3, "videos of 12 s")
def short_videos(folder, count):
    for seed in range(count):
        render(folder / f"videos/{seed}.mp4", seed, 12, **SMALL)
    yield "`build --no-detect`, short videos", build(folder, folder / "videos", *NO_DETECTOR)
    yield "`build` again, with nothing to do", build(folder, folder / "videos")


@case("building", 6_000, "episodes")
def many_episodes(folder, episodes):
    dataset, _ = make_corpus(folder, episodes, planted=False)
    yield "`verify`", command("verify", dataset)


@case("building", 100, "videos")
def many_videos(folder, count):
    dataset, _ = make_corpus(folder, 10 * count, planted=False, max_per_video=10)
    yield "`build`, relabelling", build(folder)
    yield "`build` again, with nothing to do", build(folder)
    yield "`verify`", command("verify", dataset)
    yield "`remove`", command("remove", dataset, "walk-0.mp4", "--cache", folder / "cache")


def importing(folder, *arguments):
    """The detector is left out, since its cost for each image is that of a build."""
    options = "--out", folder / "data", "--cache", folder / "cache", "--no-detect", "--keep-faces", "--split", "train"
    return command("import", *arguments, *options)


def street_jpeg():
    return encode_jpeg(Walk.generate(WalkSpec(0, 1, width=640, height=480)).render(0), 85)


@case("exchange", 3, "minutes")
def one_bag(folder, minutes):
    """640x480 JPEGs at 10 Hz, and odometry at 50 Hz."""
    bag = Bag(folder / "drive.bag", seconds=60 * minutes).images("/cam/image_raw/compressed", rate_hz=10)
    jpeg = np.frombuffer(street_jpeg(), np.uint8)
    for _, _, message in bag.messages:
        message.data = jpeg
    path = bag.camera_info().mount().poses(rate_hz=50).write()
    yield "`import rosbag`", importing(folder, "rosbag", path)
    yield "`import rosbag`, again", importing(folder, "rosbag", path)
    for name in ("vint", "citywalker", "socialnav"):
        yield f"`export {name}`", command("export", name, folder / "data", "--out", folder / name)
        shutil.rmtree(folder / name)


@case("exchange", 20, "trajectories")
def many_trajectories(folder, count):
    """Of 15 s each, as short as those of ViNT's datasets."""
    jpeg = street_jpeg()
    for number in range(count):
        for image in drive.write_vint(folder / f"vint/{number}", 15, rate_hz=1, start_s=number).glob("*.jpg"):
            image.write_bytes(jpeg)
    camera = "--rate", 1, "--fov", 80, "--camera-height", 0.6
    yield "`import vint`", importing(folder, "vint", folder / "vint", *camera)


@case("long_tail", 50_000, "episodes")
def mining(folder, episodes):
    """On made-up episodes with tiny images, and embeddings of SigLIP's size."""
    (data, predictions), tail = make_corpus(folder, episodes, embedding_size=768), folder / "tail"
    mine = command("mine", data, predictions, "--out", tail)
    yield "`mine --no-clusters`", [*mine, "--no-clusters"]
    yield "`mine`", mine
    yield "`report`", command("report", data, "--predictions", predictions, "--tail", tail, "--out", folder / "report")


@case("long_tail", 9, "videos")
def ablation(folder, videos):
    """Of two minutes each. The corpus above has nothing to train on."""
    data, run = folder / "data", folder / "run"
    for number in range(videos):
        video = walk(f"{number:016x}", f"{number}.mp4", given_split=("train", "mine", "tail_test")[number % 3]).video
        made = MadeWalk(video, seconds=120, speed_mps=0.8 + 0.9 * number / videos)
        made.publish(new_dataset(data), {"episodes": {"block_s": 120}})
    wildnav_model("train", data, "--recipe", "blind", "--steps", 20, "--out", run)
    loop = command("longtail", data, run, "--steps", 20, "--seeds", 1, program="wildnav-flows")
    yield "`wildnav-flows longtail`, of `blind`", loop


@case("training", 6_000, "episodes")
def policies(folder, episodes):
    """The network is `blind`, so the cost is that of the loop, the loader and the scores."""
    dataset, predictions = make_corpus(folder, episodes, planted=False)
    ids, settings, theirs = folder / "ids.txt", folder / "one-epoch.yaml", folder / "theirs.jsonl"
    listed = pq.read_table(dataset / "episodes" / "mine", columns=["episode_id"])["episode_id"]
    ids.write_text("\n".join(listed.to_pylist()), "utf-8")
    settings.write_text("training: {epochs: 1, least_steps: 1}", "utf-8")
    rows = pq.read_table(predictions, columns=["episode_id", "waypoints"]).to_pylist()
    theirs.write_text("\n".join(map(json.dumps, rows)), "utf-8")
    options = "--recipe", "blind", "--episodes", ids, "--config", settings, "--out", folder / "run"
    yield "`wildnav-model train`, an epoch of `blind`", model("train", dataset, *options)
    for name, policy in {"that run": folder / "run", "a formula": "arc-to-goal", "JSON lines": theirs}.items():
        options = "--split", "all", "--out", folder / "scored.parquet"
        yield f"`wildnav-model eval`, {name}", model("eval", policy, dataset, *options)


@case("deploying", 1, "encoder layers")
def export(folder, layers):
    """`python -m benchmarks.serving` times the server."""
    dataset, run, settings = folder / "dataset", folder / "run", folder / "settings.yaml"
    settings.write_text(yaml.safe_dump({"policy": {"vision_layers": layers}, "training": {"mirror": False}}))
    wildnav("simulate", "--dataset", "--out", dataset, "--minutes", 0.25, "--split", "train")
    options = "--recipe", "citywalker-small", "--steps", 1, "--config", settings, "--cache", folder / "cache"
    wildnav_model("train", dataset, *options, "--out", run)
    yield "`wildnav-model export`", model("export", run, "--out", folder / "onnx")


@case("predicting", 15, "s of video")
def predict(folder, seconds):
    """The policy is a formula in this process, so the cost is the command's own."""
    video = render(folder / "walk.mp4", 1, seconds, **SMALL)
    with PolicyServer() as server:
        options = "--out", folder / "plans.mp4", "--cache", folder / "cache", "--no-detect", "--keep-faces", "--fps", 1
        yield "`predict --no-detect --fps 1`", command("predict", server.url, video, *options)
        yield "`predict` again, with the tracking cached", command("predict", server.url, video, *options)


@case("simulating", 12, "s")
def videos(folder, seconds):
    yield "`simulate`", command("simulate", "--out", folder / "walks", "--minutes", seconds / 60)


@case("simulating", 1, "min")
def dataset(folder, minutes):
    places = "--out", folder / "data", "--cache", folder / "cache"
    yield "`simulate --dataset`", command("simulate", "--dataset", *places, "--minutes", minutes)


@case("simulating", 3, "streets")
def rollout(folder, streets):
    """The policy is a formula in this process, so the cost is the command's own. Most of its trials fail."""
    with PolicyServer() as server:
        yield "`rollout`, with videos", command("rollout", server.url, "--streets", streets, "--out", folder / "out")
