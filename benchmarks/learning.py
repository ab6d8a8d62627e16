"""Whether the small policies learn to see, and the papers' other experiments, on rendered streets.

python -m benchmarks.learning FOLDER [EXPERIMENT...]; what FOLDER already holds is not done again.
"""

import argparse
import json
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.harness.command import wildnav, wildnav_model

SEEDS = (0, 1, 2)
SHORT_STEPS = 400
"""For the comparisons of data, so that each side gets the same training."""
DATASETS = {
    "streets": [("walk", "train", 60, 1), ("walk", "test", 20, 2), ("walk", "val", 2, 3)],
    "robot": [("robot", "train", 10, 6), ("robot", "test", 10, 7)],
    "drive": [("drive", "train", 14, 8)],
}
"""Platform, split, minutes and seed."""


class Bench:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def dataset(self, name: str) -> Path:
        if not (out := self.folder / name).exists():
            for platform, split, minutes, seed in DATASETS[name]:
                options = "--platform", platform, "--split", split, "--minutes", minutes, "--seed", seed
                wildnav("simulate", "--dataset", "--out", out, *options)
        return out

    def train(self, name: str, *arguments: object) -> Path:
        if not ((run := self.folder / "runs" / name) / "weights.safetensors").exists():
            cpu_s = wildnav_model("train", *arguments, "--out", run)
            print(f"trained {name} in {cpu_s / 60:.1f} CPU-minutes", flush=True)
        return run

    def show(self, run: Path, dataset: str) -> None:
        if not (out := run.with_name(f"{run.name}-on-{dataset}.parquet")).exists():
            wildnav_model("eval", run, self.dataset(dataset), "--out", out)
        scores = [
            row for row in json.loads(pq.read_schema(out).metadata[b"wildnav"])["scores"] if row["group"] == "all"
        ]
        ade = {row["role"]: row["ade"] for row in sorted(scores, key=lambda row: -row["ade"])}
        own = scores[0]
        cells = [f"{role} {value:.3f}" for role, value in sorted(ade.items())]
        interval = "{:.3f} to {:.3f}".format(*own["ade_interval"])
        others = f"FDE {own['fde']:.3f}; MAOE {own['maoe']:.1f}"
        print(f"{run.name} on {dataset}: ADE {', '.join(cells)} (policy {interval}); {others}", flush=True)

    def citywalker(self, seed: int) -> Path:
        return self.train(f"citywalker-{seed}", self.dataset("streets"), "--recipe", "citywalker-small", "--seed", seed)

    def seeing(self) -> None:
        for seed in SEEDS:
            self.show(self.citywalker(seed), "streets")
            self.show(
                self.train(f"blind-{seed}", self.dataset("streets"), "--recipe", "blind", "--seed", seed), "streets"
            )

    def wildnav(self) -> None:
        self.show(self.train("wildnav", self.dataset("streets"), "--recipe", "wildnav-small"), "streets")

    def transfer(self) -> None:
        robot, walker, steps = self.dataset("robot"), self.citywalker(0), ("--steps", SHORT_STEPS // 2)
        self.show(walker, "robot")
        self.show(self.train("fine-tuned", robot, "--init", walker, *steps), "robot")
        self.show(self.train("robot-only", robot, "--recipe", "citywalker-small", *steps), "robot")

    def hours(self) -> None:
        options = self.dataset("streets"), "--recipe", "citywalker-small", "--steps", SHORT_STEPS
        for hours in (0.25, 1):
            self.show(self.train(f"{hours}-hours", *options, "--hours", hours), "streets")

    def driving(self) -> None:
        """Beside the whole hour of `hours`."""
        options = "--recipe", "citywalker-small", "--steps", SHORT_STEPS
        self.show(self.train("with-driving", self.dataset("streets"), self.dataset("drive"), *options), "streets")


def main() -> None:
    experiments = ["seeing", "wildnav", "transfer", "hours", "driving"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("experiments", nargs="*", metavar="EXPERIMENT", help=f"of {', '.join(experiments)}")
    args = parser.parse_args()
    for name in args.experiments or experiments:
        getattr(Bench(args.folder), name)()


if __name__ == "__main__":
    main()
