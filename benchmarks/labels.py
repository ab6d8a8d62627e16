"""The figures in docs/benchmarks.md: python -m benchmarks.labels FOLDER_OF_PEDESTRIAN_TRACKS"""

import math
import sys
import time
import tracemalloc
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from tests.episodes.walks import cut, pedestrians, wander
from wildnav_data.episodes.cutting import cut_episodes
from wildnav_data.episodes.episode import PosedFrame
from wildnav_data.episodes.settings import EpisodeSettings
from wildnav_data.teacher.checks import check_rationale
from wildnav_data.teacher.rules import write_rationale


def actions(walks: list[list[PosedFrame]]) -> np.ndarray:
    return np.array([episode.meta_action for walk in walks for episode in cut(walk, split_by="video")])


def report_meta_actions(folder: Path) -> None:
    walks = [walk for file in sorted(folder.glob("*.csv")) for walk in pedestrians(file)]
    clean = actions(walks)
    print(f"{len(clean)} episodes of {len(walks)} people")
    for action, count in Counter(clean).most_common():
        print(f"{action:24}{count / len(clean):6.1%}")

    rng = np.random.default_rng(0)

    def jitter(frame: PosedFrame) -> PosedFrame:
        angle = rng.uniform(0, 2 * math.pi)
        return replace(frame, x=frame.x + 0.1 * math.cos(angle), y=frame.y + 0.1 * math.sin(angle))

    def yaw(frame: PosedFrame) -> PosedFrame:
        return replace(frame, yaw=frame.yaw + math.radians(15))

    for name, disturb in (("10 cm of jitter", jitter), ("camera yawed 15 degrees", yaw)):
        disturbed = actions([[disturb(frame) for frame in walk] for walk in walks])
        swapped = sum(
            {"left", "right"} <= {*a.split("_"), *b.split("_")} for a, b in zip(clean, disturbed, strict=True)
        )
        print(f"{name}: {np.mean(disturbed == clean):.1%} unchanged; {swapped} swap left and right")


def label(walk: list[PosedFrame]) -> None:
    for episode in cut_episodes(walk, "video", "city", "walk", None, EpisodeSettings(split_by="video")):
        rationale = write_rationale(episode)
        rationale.text()
        if failures := check_rationale(rationale, episode):
            sys.exit(f"{episode.episode_id}: {failures}")


def report_cost() -> None:
    hour = wander(0, 3600)
    start_s = time.process_time()
    label(hour)
    cpu_s = time.process_time() - start_s
    print(f"an hour: {cpu_s:.2f} CPU-s, {3600 / cpu_s:.0f}x real time")

    peaks = []
    for walk in (hour[:600], hour):
        tracemalloc.start()
        label(walk)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    print(f"peak allocation: {peaks[0] / 1e3:.0f} kB for ten minutes, {peaks[1] / 1e3:.0f} kB for an hour")


if __name__ == "__main__":
    report_meta_actions(Path(sys.argv[1]))
    report_cost()
