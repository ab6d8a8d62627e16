"""Rendered walks in which the ground is hard to see: python -m benchmarks.hidden_ground [SEED...]"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness.obstructions import HiddenGround, PassingBus
from benchmarks.harness.scoring import score
from benchmarks.harness.stages import noisy_boxes, solve
from wildnav_sim.encode import write_video
from wildnav_sim.spec import Wait, WalkSpec
from wildnav_sim.walk import Walk

SEEDS = range(740, 745)
DURATION_S = 24
WAIT = {"script": (Wait(8, 8),), "stops": False}
CASES = {
    "a crowd through a 45° lens": ({"people_per_100m": 100, "fov_deg": 45, "pitch_deg": 0}, None),
    "tilted up by 20°": ({"pitch_deg": -20, "fov_deg": 70}, None),
    "no ground for 14 s": ({"pitch_deg": 0}, HiddenGround(5, 19)),
    "no ground at all": ({"pitch_deg": 0}, HiddenGround()),
    "a wait with no ground": ({"pitch_deg": 0} | WAIT, HiddenGround(5, 19)),
    "a bus passes": ({}, PassingBus(9)),
    "a bus passes during a wait": (WAIT, PassingBus(9)),
    "a bus fills the view": ({}, PassingBus(9, 0, 1)),
}


def solve_obstructed(video: Path, walk: Walk, obstruction=None):
    frames, boxes = walk.frames(), noisy_boxes(walk)
    if obstruction:
        frames = map(obstruction, frames, walk.frame_times)
        boxes = {second: found + obstruction.boxes(second) for second, found in boxes.items()}
    write_video(video, frames, walk.spec.fps)
    return solve(video, boxes)


def episodes(truth, segments):
    """The error and the confidence of each one whose future covers some distance."""
    for path in segments:
        for second in range(int(np.ceil(path.t[0])) + 4, int(path.t[-1]) - 4):
            x, y = (np.interp([second, second + 2], truth.t, values) for values in (truth.x, truth.y))
            if np.hypot(np.diff(x), np.diff(y)) > 0.5:
                yield score(truth, [path], [second]).metric, np.interp(second + 2, path.t, path.confidence)


if __name__ == "__main__":
    print(f"| Case | Coverage | `metric` | `shape` | Episodes | Over 20% wrong | and confident |\n{'|---' * 7}|")
    with tempfile.TemporaryDirectory() as folder:
        for name, (spec, obstruction) in CASES.items():
            scores, found = [], []
            for seed in map(int, sys.argv[1:] or SEEDS):
                walk = Walk.generate(WalkSpec(seed, DURATION_S, width=384, height=216, fps=10, **spec))
                segments, _ = solve_obstructed(Path(folder, "walk.mp4"), walk, obstruction).screened()
                scores.append(score(truth := walk.truth(walk.frame_times), segments))
                found += episodes(truth, segments)
            coverage, metric, shape = np.nanmean([(each.coverage, each.metric, each.shape) for each in scores], axis=0)
            wrong = [confidence >= 0.5 for error, confidence in found if error > 0.2]
            counts = f"{len(found)} | {len(wrong)} | {sum(wrong)}"
            print(f"| {name} | {coverage:.2f} | {metric:.1%} | {shape:.1%} | {counts} |", flush=True)
