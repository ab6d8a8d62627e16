"""Whether a few night or rain episodes among many by day come out as rare: python -m benchmarks.rarity

Each draw mines a random four fifths of the daytime videos, with five consecutive episodes of one night or rain clip.
The constants were chosen on the first half of the clips, so the second is the one to quote.
"""

import argparse
import csv
import math
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from scipy.stats import spearmanr

from benchmarks.harness.command import clips, command, footage, wildnav_model
from benchmarks.screening import HALVES, slowed, world_cases
from wildnav_data.longtail.mining import MiningOptions, mine
from wildnav_data.longtail.tail import Tail

PLANTED, DAY_SHARE = 5, 0.8
DAY = "day"
KINDS = {
    "night_rain_alley": "night and rain",
    "night_arcade_and_back_4fps": "night",
    **dict.fromkeys(("dusk_garden_stabilised", "through_shop_doors", "hololens_office")),
}
"""The other listed clips are by day. None is neither."""
TUNED_ON = {
    *("crowd_sidewalk", "city_sidewalk", "night_rain_alley", "kitti_00", "crosswalk_shaky", "alleys_two_corners"),
    *("dense_crowd", "seaside_town", "sidewalk_looking_down"),
}
SLOWED_BY = 3
"""The clips of world/ last 5 s, and an episode takes ten. Slowed, they pass for a robot's, by day as by night."""
HEIGHT_M = 1.2
"""A robot needs one. The few clips whose pedestrians contradict it fail to build, and are left out."""
RARITIES = {"scene_rarity": "is_scene_rare", "rarity": "is_rare"}


def world_walks() -> dict[Path, tuple[str | None, bool]]:
    """Each one's kind by the index, and whether it was tuned on."""
    with (footage() / "world/index.csv").open(encoding="utf-8", newline="") as file:
        rows = {row["file"]: row for row in csv.DictReader(file) if row["motion"] == "walking"}
    walks = {}
    for case in world_cases():
        if row := rows.get(case.video.name):
            by_day = "rain" if row["weather"] == "rainy" else DAY
            walks[case.video] = {"night": "night", "evening": None}.get(row["time_of_day"], by_day), case.is_tuned_on
    return walks


def listed_walks() -> dict[Path, tuple[str | None, bool]]:
    videos = [video for folder in ("posed", "walks", "tours") for video in clips(folder)]
    return {video: (KINDS.get(video.stem, DAY), video.stem in TUNED_ON) for video in videos}


def build(folder: Path, *options: object) -> None:
    listed = [video for video, (kind, _) in listed_walks().items() if kind]
    world = [video for video, (kind, _) in world_walks().items() if kind]
    by_platform = {
        "drive": [video for video in listed if video.stem.startswith("kitti")],
        "walk": [video for video in listed if not video.stem.startswith("kitti")],
        "robot": [slowed(video, folder / video.name, SLOWED_BY, math.inf) for video in world],
    }
    for platform, videos in by_platform.items():
        height = ("--camera-height", HEIGHT_M) * (platform == "robot")
        target = "--out", folder / "data", "--split", "mine", "--platform", platform
        subprocess.run(command("build", *videos, *target, *height, *options), stdout=sys.stderr, check=not height)
    wildnav_model("eval", "constant-velocity", folder / "data", "--split", "mine", "--out", folder / "all.parquet")


def mined(folder: Path, ids: list[str]) -> pa.Table:
    predictions = pq.read_table(folder / "all.parquet")
    pq.write_table(predictions.filter(pc.field("episode_id").isin(ids)), folder / "drawn.parquet")
    options = MiningOptions(str(folder / "data"), str(folder / "drawn.parquet"), str(folder / "tail"), 0, False, None)
    mine(options, lambda *_: None)
    return Tail.open(options.out).table("episodes")


def report(folder: Path, draws: int, halves: list[bool]) -> None:
    ids, boxes = {}, {}
    for row in pq.read_table(folder / "data/episodes", columns=["episode_id", "source", "objects"]).to_pylist():
        ids.setdefault(Path(row["source"]).stem, []).append(row["episode_id"])
        boxes[row["episode_id"]] = len(row["objects"])
    walks = {video.stem: about for video, about in (listed_walks() | world_walks()).items() if video.stem in ids}
    print("| Half | Planted | Kind | Among | In the top 5% by `scene_rarity` | By `rarity` |\n" + "|---" * 6 + "|")
    correlations = []
    for half in halves:
        own = {name: kind for name, (kind, is_tuned_on) in walks.items() if kind and is_tuned_on == half}
        days, random = [name for name in own if own[name] == DAY], np.random.default_rng(0)
        for name in (name for name in own if own[name] != DAY):
            found, sizes = {flag: [] for flag in RARITIES.values()}, []
            for _ in range(draws):
                planted = ids[name][random.integers(max(len(ids[name]) - PLANTED, 0) + 1) :][:PLANTED]
                drawn = random.choice(days, round(DAY_SHARE * len(days)), replace=False)
                table = mined(folder, [*planted, *(key for day in drawn for key in ids[day])])
                sizes.append(len(table))
                for flag, flags in found.items():
                    flags += table.filter(pc.field("episode_id").isin(planted))[flag].to_pylist()
            cells = " | ".join(f"{sum(flags)} of {len(flags)}" for flags in found.values())
            print(f"| {HALVES[half]} | {name} | {own[name]} | {np.mean(sizes):.0f} | {cells} |", flush=True)
        table = mined(folder, [key for name in own for key in ids[name]])
        counts = np.array([boxes[key] for key in table["episode_id"].to_pylist()])
        for score, flag in RARITIES.items():
            rho, in_rare = spearmanr(counts, table[score]).statistic, counts[table[flag].to_numpy()].mean()
            cells = f"{len(table)} | {rho:.2f} | {in_rare:.1f} | {counts.mean():.1f}"
            correlations.append(f"| {HALVES[half]} | `{score}` | {cells} |")
    print("\n| Half | Score | Episodes | Spearman with the boxes | Boxes in the top 5% | In all |\n" + "|---" * 6 + "|")
    print(*correlations, sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=10, help="for each planted clip")
    parser.add_argument("--keep", type=Path, help="a folder in which the dataset is kept, and used again")
    parser.add_argument("--tuning", action="store_true", help="leave the held-out half unseen")
    arguments, build_options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        if not (folder / "all.parquet").exists():
            build(folder, "--cache", folder / "cache", *build_options)
        report(folder, arguments.draws, [True] if arguments.tuning else [True, False])


if __name__ == "__main__":
    main()
