"""The cost of `wildnav mine` in docs/longtail.md: python -m benchmarks.longtail FOLDER [--episodes N...]

Each corpus is made once, and kept in FOLDER/N. The first run has an empty Numba cache, as a new installation has.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.harness.command import children_cpu_s, command
from benchmarks.harness.corpus import make_corpus
from wildnav_data.longtail.tail import Tail


def measured(arguments: list[str], env: dict[str, str]) -> str:
    started, before_s, peak = time.perf_counter(), children_cpu_s(), 0
    process = psutil.Popen(arguments, env=os.environ | env, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.02)
    if process.returncode:
        sys.exit(process.returncode)
    return f"{time.perf_counter() - started:6.1f} s, {children_cpu_s() - before_s:6.1f} CPU-s, {peak / 1e9:.2f} GB"


def report(folder: Path, episodes: int) -> None:
    if not (folder / "predictions.parquet").exists():
        make_corpus(folder, episodes)
    with tempfile.TemporaryDirectory() as scratch:
        runs = {"no clusters": "--no-clusters", "clusters, first run": "--clusters", "clusters": "--clusters"}
        for name, option in runs.items():
            mine = command("mine", folder / "data", folder / "predictions.parquet", "--out", folder / "tail", option)
            print(f"{episodes:>9,} episodes, {name:<20}{measured(mine, {'NUMBA_CACHE_DIR': scratch})}", flush=True)
    print("found:", *Tail.open(str(folder / "tail")).table("clusters")["name"].to_pylist(), sep="\n  ")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--episodes", type=int, nargs="+", default=[50_000, 500_000], metavar="N")
    given = parser.parse_args()
    for size in given.episodes:
        report(given.folder / str(size), size)
