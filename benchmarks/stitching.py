"""The stitching figures in docs/benchmarks.md: python -m benchmarks.stitching FOLDER [SEED...]

`wildnav track --profile paper` on five rendered minutes, with a stand-in for Pi3X that returns their true geometry
with noise, and each window in a world and at a scale of its own.
"""

import sys
from pathlib import Path

import numpy as np

from benchmarks.harness.scoring import read_paths
from tests.cli.command import wildnav
from tests.reconstruct.learned.stand_in import numbered, true_geometry, write_stand_in
from tests.reconstruct.truth import label_errors
from wildnav_sim.export import write_walk
from wildnav_sim.spec import WalkSpec
from wildnav_sim.walk import Walk

SCALE_ERROR = 0.1


def report(folder: Path, seed: int) -> None:
    walk = Walk.generate(WalkSpec(seed, 300, width=512, height=288, fps=10))
    write_walk(walk, folder / "walk.mp4", numbered(walk))
    log_scales = np.random.default_rng(seed).normal(0, SCALE_ERROR, 200)
    options, env = write_stand_in(folder, true_geometry(walk), log_scales, most_frames=32)
    out = folder / "poses.csv"
    wildnav("track", folder / "walk.mp4", "--out", out, "--no-detect", "--cache", folder / "cache", *options, env=env)
    coverage, metric = label_errors(walk, read_paths(out))
    windows = len((folder / "log").read_text().splitlines()) - 1
    bias = log_scales[:windows].mean()
    print(
        f"seed {seed}: coverage {coverage:.1%}, metric {metric:.2%}; {windows} windows, wrong by {bias:+.2%} on average"
    )


if __name__ == "__main__":
    for seed in sys.argv[2:] or ["0"]:
        report(Path(sys.argv[1], seed), int(seed))
