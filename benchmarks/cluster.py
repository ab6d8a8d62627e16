"""A build on two Ray nodes of this machine against a local one: python -m benchmarks.cluster [--minutes 20]"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import platformdirs

from benchmarks.harness.command import command
from tests.cli.command import QUICK, table
from tests.dataset.made import all_rows
from tests.ray_cluster import Node, ray_cluster
from wildnav_data.pipeline.local import available_cores
from wildnav_sim.export import write_walk
from wildnav_sim.spec import WalkSpec
from wildnav_sim.walk import Walk

KEPT = platformdirs.user_cache_path("wildnav", appauthor=False) / "benchmarks"
MAX_VIDEO_S = 120


def rendered(seed: int, duration_s: float) -> Path:
    """A town of its own, since repeated footage gives no episodes. Only the frames that are tracked are drawn."""
    path = KEPT / f"walk-{seed}-{duration_s:g}s.mp4"
    if not path.exists():
        write_walk(Walk.generate(WalkSpec(seed, duration_s, fps=10)), path)
    return path


def build_s(videos: list[Path], folder: Path, *options: object, env: dict[str, str] | None = None) -> float:
    arguments = command("build", *videos, "--out", folder / "data", "--cache", folder / "cache", *options)
    started = time.monotonic()
    result = subprocess.run(arguments, env=os.environ | (env or {}), capture_output=True, encoding="utf-8")
    if result.returncode:
        sys.exit(result.stdout + result.stderr)
    return time.monotonic() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--no-detect", action="store_true", help="less work, so that Ray's share is larger")
    args = parser.parse_args()
    options, count = QUICK if args.no_detect else (), math.ceil(60 * args.minutes / MAX_VIDEO_S)
    with ThreadPoolExecutor(available_cores()) as threads:
        videos = list(threads.map(rendered, range(1, count + 1), [60 * args.minutes / count] * count))
    cpus_each = max(1, available_cores() // 2)

    with tempfile.TemporaryDirectory() as folder:
        first, local, ray = (Path(folder, name) for name in ("first", "local", "ray"))
        build_s([rendered(0, 12)], first, *options)  # compiles the kernels and converts the detector
        local_s = build_s(videos, local, *options, "--workers", 2 * cpus_each)
        with ray_cluster(Node(cpus_each), Node(cpus_each)) as cluster:
            ray_s = build_s(videos, ray, *options, "--ray", cluster.address, env=cluster.env)
        rows = all_rows(local / "data")
        is_same = rows == all_rows(ray / "data")
    print("| Minutes | Episodes | Local s | Ray s | Ratio | Same rows |\n|---|---|---|---|---|---|")
    episodes = len(table(rows, "episodes"))
    print(f"| {args.minutes:g} | {episodes} | {local_s:.1f} | {ray_s:.1f} | {ray_s / local_s:.2f} | {is_same} |")
    sys.exit(not (is_same and episodes))


if __name__ == "__main__":
    main()
