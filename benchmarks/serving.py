"""How fast a run plans as an API, a stream, a server and ONNX, and how far those plans lie from eval's.

python -m benchmarks.serving RUN DATASET PREDICTIONS [--onnx FOLDER] [--episodes 200]

PREDICTIONS is what `wildnav-model eval RUN DATASET` wrote, and FOLDER what `wildnav-model export RUN` did.
"""

import argparse
import os
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil
import torch

from benchmarks.harness.deployed import Episode, Graphs, by_api, by_server, by_stream, read_episodes, served
from wildnav_model import Policy
from wildnav_model.data.images import decode
from wildnav_model.run import Run

WARM_UP = 3


def in_one_batch(run: Run, policy: Policy, episodes: list[Episode]) -> Iterator[np.ndarray]:
    """The quickest way to encode five frames, and so the fairest to compare a stream with."""
    encoder = run.encoder().eval().to(policy.device)
    for episode in episodes:
        images = torch.from_numpy(np.stack([decode(jpeg, encoder.size) for jpeg in episode.jpegs]))
        seen = policy.observe(episode.row["history"], episode.row["goal"], episode.row["platform"])
        yield policy.decide(seen, encoder.encode(images.movedim(-1, 1))).waypoints


def measure(name: str, planned: Iterator, episodes: list[Episode], server: psutil.Process | None = None) -> float:
    """Returns the mean seconds of a plan. The server's CPU time counts with the client's."""

    def clocks() -> tuple[float, float]:
        return time.perf_counter(), time.process_time() + (sum(server.cpu_times()[:2]) if server else 0)

    misses_m, readings = [], []
    for episode, plan in zip(episodes, planned, strict=True):
        misses_m.append(episode.miss_m(getattr(plan, "waypoints", plan)))
        readings.append(clocks())
    wall_s, cpu_s = np.diff(readings[WARM_UP:], axis=0).T
    print(
        f"{name:<24} {1 / wall_s.mean():6.1f} Hz, 95% within {1000 * np.percentile(wall_s, 95):4.0f} ms, "
        f"{1000 * cpu_s.mean():4.0f} CPU-ms; from eval {1000 * np.median(misses_m):.3f} mm in the median, "
        f"{1000 * max(misses_m):.3f} at most"
    )
    return wall_s.mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("run", "dataset", "predictions"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--onnx", type=Path)
    parser.add_argument("--episodes", type=int, default=200)
    args = parser.parse_args()
    episodes, policy = read_episodes(args.dataset, args.predictions)[: args.episodes], Policy.load(args.run)
    print(f"{policy}, {len(episodes)} episodes, {torch.get_num_threads()} threads on {os.cpu_count()} cores")
    five_s = min(
        measure("API, five frames", by_api(policy, episodes), episodes),
        measure("five frames in a batch", in_one_batch(Run(args.run), policy, episodes), episodes),
    )
    stream_s = measure("stream", by_stream(policy, episodes), episodes)
    with served(args.run) as (url, process):
        measure("server, sliding window", by_server(url, episodes), episodes, psutil.Process(process.pid))
    if args.onnx:
        graphs = Graphs(args.onnx)
        planned = (graphs.plan(e.jpegs, e.row["history"], e.row["goal"])["waypoints"] for e in episodes)
        measure("ONNX, streaming", planned, episodes)
    print(f"The stream is {five_s / stream_s:.1f} times as fast as the quicker way with five frames.")


if __name__ == "__main__":
    main()
