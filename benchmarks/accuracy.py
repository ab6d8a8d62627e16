"""Accuracy and screening on real footage, through the command: python -m benchmarks.accuracy"""

import math
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from benchmarks.harness.command import clips, footage, wildnav
from benchmarks.harness.editing import player
from benchmarks.harness.obstructions import HiddenGround
from benchmarks.harness.scoring import Score, read_paths, score
from benchmarks.screening import STRETCHES, WALK
from tests.video.traits import write_with_trait
from wildnav_format.vocabulary import FUTURE_STEPS, HISTORY_STEPS

VARIANTS = {
    "720p, 60 fps": (1280, 60, "clean"),
    "720p, 24 fps": (1280, 24, "clean"),
    "360p, 60 fps": (640, 60, "clean"),
    "360p, 24 fps": (640, 24, "clean"),
    "letterboxed": (640, 30, "letterbox"),
    "rotated": (640, 30, "rotate_90"),
}
POOR_ENCODING = {"b": "250k", "threads": "1"}
HIDDEN = {"seen": HiddenGround(0, 0), "hidden for 8 s": HiddenGround(4, 12), "hidden": HiddenGround()}


def track(scratch: Path, video: Path, *options: object):
    wildnav("track", video, "--out", scratch / "poses.csv", "--cache", scratch / "cache", *options)
    return read_paths(scratch / "poses.csv")


def references(scratch: Path) -> None:
    print(f"| Clip | Given | {Score.HEADER} |\n{'|---' * 7}|")
    for video, row in clips("posed").items():
        calls = {"nothing": ()}
        if row["camera_height_m"]:
            platform = ("--platform", row["platform"])
            camera = (*platform, "--fov", row["fov_deg"], "--camera-height", row["camera_height_m"])
            calls = {"platform": platform, "camera": camera, "camera, `--no-detect`": (*camera, "--no-detect")}
        (truth,) = read_paths(video.with_suffix(".reference.csv"))
        for given, options in calls.items():
            result = score(truth, track(scratch, video, *options))
            if "no scale" in row["reference"]:
                result = replace(result, metric=np.nan, scale=np.nan)
            print(f"| {video.stem} | {given} | {result} |", flush=True)


def poor_tours(scratch: Path) -> None:
    print(f"\n| At 384x216 and 250 kb/s | Ground | {Score.HEADER} |\n{'|---' * 7}|")
    for video in [video for video, row in clips("posed").items() if "no scale" in row["reference"]]:
        (truth,), (frame_at, duration_s) = read_paths(video.with_suffix(".reference.csv")), player(video, 384, 30)
        for name, hide in HIDDEN.items():
            image_at = partial(lambda t, hide, frame_at: hide(frame_at(t), t), hide=hide, frame_at=frame_at)
            poor = write_with_trait(scratch / f"{video.stem} {name}.mp4", image_at, duration_s, options=POOR_ENCODING)
            result = replace(score(truth, track(scratch, poor)), metric=np.nan, scale=np.nan)
            print(f"| {video.stem} | {name} | {result} |", flush=True)


def episode_yield(scratch: Path) -> None:
    """The share that is published of the episodes that fit into the (model-labelled) level, forward stretches."""
    folders = (footage() / name for name in ("tours", "walks", "reject"))
    wildnav("build", *folders, "--out", scratch / "data", "--cache", scratch / "cache")
    print(f"\n| Clip | Episodes | Possible | Elsewhere | Speed m/s | Seconds by verdict |\n{'|---' * 6}|")
    shares = []
    for video in sorted(pq.read_table(scratch / "data/videos").to_pylist(), key=lambda video: video["source"]):
        files = (scratch / "data/episodes").glob(f"*/{video['video_id']}.parquet")
        found = {round(t) for file in files for t in pq.read_table(file)["t"].to_pylist()}
        name, duration_s = Path(video["source"]).stem, video["duration_s"]
        whole = [] if name in {clip.stem for clip in clips("reject")} else [(WALK, 0, duration_s)]
        possible = {
            second
            for kind, start, end in STRETCHES.get(name, whole)
            if kind == WALK
            for second in range(math.ceil(start) + HISTORY_STEPS - 1, math.ceil(min(end, duration_s)) - FUTURE_STEPS)
        }
        shares += [len(found & possible) / len(possible)] if possible else []
        verdicts = ", ".join(f"{item['name']} {item['seconds']:.1f}" for item in video["seconds_by_verdict"])
        counts = f"{len(found & possible)} | {len(possible)} | {len(found - possible)}"
        print(f"| {name} | {counts} | {video['median_speed_mps'] or 0:.2f} | {verdicts} |")
    print(f"Mean yield over {len(shares)} clips: {np.mean(shares):.1%}")


def encodings(scratch: Path, tour: Path) -> None:
    found = {"original": track(scratch, tour)}
    for name, (long_side, fps, trait) in VARIANTS.items():
        frame_at, duration_s = player(tour, long_side, 60)
        video = scratch / "variant.mp4"
        write_with_trait(video, frame_at, duration_s, trait, fps, options={"preset": "veryfast", "crf": "20"})
        found[name] = track(scratch, video)
    print(f"\n| {tour.stem} as | `metric` against the original | against the farthest other |\n|---|---|---|")
    for name, segments in found.items():
        gaps = [score(max(other, key=lambda path: len(path.t)), segments).metric for other in found.values()]
        print(f"| {name} | {gaps[0]:.1%} | {max(gaps):.1%} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        references(Path(folder))
        poor_tours(Path(folder))
        episode_yield(Path(folder))
        encodings(Path(folder), footage() / "posed/city_sidewalk.mp4")
