"""Whether episodes' error bars hold: python -m benchmarks.error_bars [renders] [references] [speeds]

A bar should cover the true error of 80 to 95% of episodes. No episode should mislead, by being over 20% wrong at a
confidence of 0.5 or more. The constants were chosen on seeds 500 to 639 and on the clips.
"""

import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet as pq
from scipy.stats import spearmanr

from benchmarks.harness.command import clips, wildnav
from benchmarks.harness.retiming import Playback
from benchmarks.harness.scoring import Checked, check, episodes_of, read_paths
from benchmarks.harness.stages import noisy_boxes, solve
from wildnav_sim.degrade import DEGRADATIONS, degrade
from wildnav_sim.encode import write_video
from wildnav_sim.spec import WalkSpec
from wildnav_sim.walk import Walk

SEEDS = range(700, 740)
RETIMED_SEEDS = range(710, 716)
PLAYBACKS = [
    *(Playback(speed) for speed in (0.5, 0.75, 1.25, 1.5)),
    *(Playback(speed, from_s=12) for speed in (0.75, 1.5)),
    *(Playback(speed, source_fps=None) for speed in (0.5, 0.75, 1.25, 1.5)),
]
HEADER = f"Episodes | Error | Bar | Covered | Spearman, metres | and shares | Confident | Misleading |\n{'|---' * 9}|"


def rendered_walk(seed: int) -> Walk:
    """Walks with stops and corners, at any pace. One in four has nobody in it, and one in five is on a gimbal."""
    rng = np.random.default_rng(seed)
    camera = {"fov_deg": rng.uniform(55, 100), "camera_height_m": float(np.clip(rng.normal(1.5, 0.2), 1, 2))}
    walker = {"speed_mps": rng.uniform(0.9, 1.7), "gait": float(seed % 5 != 4)}
    people = None if seed % 4 else 0
    return Walk.generate(WalkSpec(seed, 30, width=512, height=288, fps=10, people_per_100m=people, **camera, **walker))


def write_walk(video: Path, walk: Walk) -> None:
    """One in three is degraded."""
    frames, (turn, rest) = walk.frames(), divmod(walk.spec.seed, 3)
    kind = list(DEGRADATIONS)[turn % len(DEGRADATIONS)]
    write_video(video, frames if rest else degrade(frames, kind, 0.6), walk.spec.fps)


def show(name: str, videos: list[Checked]) -> None:
    """Error and bar are shares of the distance. Ranks are within a video, and the median over videos is shown."""
    every = Checked.join(videos)
    cells = [name, len(every.error_m)]
    if len(every.error_m):
        cells += [f"{metres.sum() / every.distance_m.sum():.1%}" for metres in (every.error_m, every.expected_error_m)]
        ranks = [
            (spearmanr(one.expected_error_m, one.error_m)[0], spearmanr(-one.confidence, one.relative_error)[0])
            for one in videos
            if len(one.error_m) >= 5
        ]
        medians = [f"{rank:.2f}" for rank in np.nanmedian(ranks, axis=0)] if ranks else ["", ""]
        cells += [
            f"{every.is_covered.mean():.0%}",
            *medians,
            (every.confidence >= 0.5).sum(),
            every.is_misleading.sum(),
        ]
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def renders(scratch: Path) -> None:
    found = defaultdict(list)
    for seed in SEEDS:
        write_walk(scratch / "walk.mp4", walk := rendered_walk(seed))
        solved, truth = solve(scratch / "walk.mp4", noisy_boxes(walk)), walk.truth(walk.frame_times)
        for given, values in {"nothing": (), "camera": (walk.mount.lens.fov_deg, walk.mount.height_m)}.items():
            found[given].append(check(truth, episodes_of(solved.screened(*values).segments)))
    print(f"\n| Renders, given | {HEADER}")
    for given, videos in found.items():
        show(given, videos)
    show("both", [one for videos in found.values() for one in videos])


def references(scratch: Path) -> None:
    """Through the command, on the clips that have a reference in metres."""
    print(f"\n| Clip, given | {HEADER}")
    drives = defaultdict(list)
    for video, row in clips("posed").items():
        camera = "--fov", row["fov_deg"], "--camera-height", row["camera_height_m"]
        for given, options in {"platform": (), "camera": camera}.items() if row["camera_height_m"] else ():
            data = scratch / f"{video.stem}-{given}"
            options = *options, "--platform", row["platform"], "--split", "train", "--cache", scratch / "cache"
            wildnav("build", video, "--out", data, *options)
            rows = [each for file in data.glob("episodes/*/*.parquet") for each in pq.read_table(file).to_pylist()]
            (truth,) = read_paths(video.with_suffix(".reference.csv"))
            show(f"{video.stem}, {given}", [checked := check(truth, [SimpleNamespace(**each) for each in rows])])
            if row["platform"] == "drive":
                drives[given].append(checked)
    for given, videos in drives.items():
        show(f"All drives, {given}", videos)
    show("All drives, both", [one for videos in drives.values() for one in videos])


def speeds(scratch: Path) -> None:
    print(f"\n| Played at | {HEADER}")
    walks = [rendered_walk(seed) for seed in RETIMED_SEEDS]
    for playback in PLAYBACKS:
        videos = []
        for walk in walks:
            episodes = episodes_of(playback.solve(scratch / "walk.mp4", walk).screened().segments)
            videos.append(check(walk.truth(walk.frame_times), episodes, playback.true_time))
        frames = "frames skipped or repeated" if playback.source_fps else "frames evenly spaced"
        show(f"{playback.speed}x from {playback.from_s:g} s, {frames}", videos)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for part in (renders, references, speeds):
            if part.__name__ in sys.argv or len(sys.argv) == 1:
                part(Path(folder))
