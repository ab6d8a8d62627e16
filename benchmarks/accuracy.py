"""Accuracy and screening on real footage, through the command: python -m benchmarks.accuracy"""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from benchmarks.harness.command import clips, footage, wildnav
from benchmarks.harness.editing import player
from benchmarks.harness.scoring import Score, read_paths, score
from tests.video.traits import write_with_trait

VARIANTS = {
    "720p, 60 fps": (1280, 60, "clean"),
    "720p, 24 fps": (1280, 24, "clean"),
    "360p, 60 fps": (640, 60, "clean"),
    "360p, 24 fps": (640, 24, "clean"),
    "letterboxed": (640, 30, "letterbox"),
    "rotated": (640, 30, "rotate_90"),
}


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


def screening(scratch: Path) -> None:
    wildnav("build", footage() / "walks", footage() / "reject", "--out", scratch / "data", "--cache", scratch / "cache")
    print(f"\n| Clip | Episodes | Possible | Speed m/s | Seconds by verdict |\n{'|---' * 5}|")
    for video in sorted(pq.read_table(scratch / "data/videos").to_pylist(), key=lambda video: video["source"]):
        files = (scratch / "data/episodes").glob(f"*/{video['video_id']}.parquet")
        episodes = sum(pq.read_metadata(file).num_rows for file in files)
        verdicts = ", ".join(f"{item['name']} {item['seconds']:.1f}" for item in video["seconds_by_verdict"])
        possible = max(int(np.ceil(video["duration_s"])) - 9, 0)
        print(f"| {video['source']} | {episodes} | {possible} | {video['median_speed_mps'] or 0:.2f} | {verdicts} |")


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
        screening(Path(folder))
        encodings(Path(folder), footage() / "posed/city_sidewalk.mp4")
