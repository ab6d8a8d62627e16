"""Whether meta-actions flicker at low frame rates: python -m benchmarks.meta_actions

Each clip is built as it is. Some are built again at 3 fps, once from evenly spaced frames and once from frames up to
0.2 s off their times, as a folder of frames can be. The rules were chosen on the first two clips.
"""

import argparse
import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from benchmarks.harness.command import footage, wildnav
from benchmarks.harness.editing import player
from wildnav_data.episodes.meta_actions import meta_action
from wildnav_sim.encode import write_video

SLOW = ("walks/snowy_campus_3fps.mp4", "tours/night_arcade_and_back_4fps.mp4")
THINNED = tuple(f"tours/{name}.mp4" for name in ("alleys_two_corners", "slows_to_a_stop", "tram_passes", "open_bridge"))
FPS = 3
OFF_TIME_S = {"even": 0.0, "uneven": 0.2}


def thinned(video: Path, out: Path, off_time_s: float) -> Path:
    frame_at, duration_s = player(video, rate_hz=15)
    times = np.arange(0, duration_s, 1 / FPS)
    times = np.sort(times + np.random.default_rng(0).uniform(-off_time_s, off_time_s, len(times)))
    out.parent.mkdir(exist_ok=True)
    write_video(out, map(frame_at, times), FPS)
    return out


def actions(folder: Path, frames: str, options: list[str]) -> dict[str, dict[int, str]]:
    """By clip and second, under the present rules. A copy would be a duplicate, so each kind has a dataset."""
    if not (data := folder / f"{frames}_data").exists():
        if frames in OFF_TIME_S:
            videos = [thinned(footage() / v, folder / frames / Path(v).name, OFF_TIME_S[frames]) for v in THINNED]
        else:
            videos = [footage() / video for video in (*SLOW, *THINNED)]
        wildnav("build", *videos, "--out", data, *options)
    found = {}
    for row in pq.read_table(data / "episodes", columns=["source", "t", "history", "future"]).sort_by("t").to_pylist():
        found.setdefault(Path(row["source"]).stem, {})[row["t"]] = meta_action(row["history"], row["future"], "walk")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a folder in which the datasets are kept, and used again")
    arguments, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        built = {frames: actions(folder, frames, options) for frames in ("own", *OFF_TIME_S)}
    print("| Clip | Frames | Episodes | Changes | Stops | As with its own frames |\n" + "|---" * 6 + "|")
    for clip, own in sorted(built["own"].items()):
        for frames, by_clip in built.items():
            if found := by_clip.get(clip):
                changes = sum(found[t] != found[later] for t, later in pairwise(found) if later == t + 1)
                same = np.mean([found[t] == own[t] for t in found if t in own])
                stops = list(found.values()).count("stop")
                print(f"| {clip} | {frames} | {len(found)} | {changes} | {stops} | {same:.0%} |")


if __name__ == "__main__":
    main()
