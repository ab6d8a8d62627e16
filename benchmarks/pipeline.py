"""What the pipeline costs around its stages: start-up, idle cores, and memory as a video grows.

python benchmarks/pipeline.py [SHORT_MINUTES LONG_MINUTES]
"""

import contextlib
import itertools
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

import psutil

from wildnav_data.simulate.spec import WalkSpec
from wildnav_data.simulate.walk import Walk
from wildnav_data.video.encode import write_video

WALK = WalkSpec(seed=1, duration_s=30, fov_deg=75, camera_height_m=1.5, width=320, height=180, fps=10)
QUICK = ("--no-detect", "--keep-faces")


def children_cpu_s() -> float:
    return os.times().children_user + os.times().children_system


def run(name: str, *arguments: object) -> None:
    command = [shutil.which("wildnav", path=sysconfig.get_path("scripts")), *map(str, arguments)]
    start_s, start_cpu_s, peak_mb = time.monotonic(), children_cpu_s(), [0.0, 0.0]
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as driver:
        while driver.poll() is None:
            with contextlib.suppress(psutil.Error):
                for process in [driver, *driver.children()]:
                    is_worker = process is not driver
                    peak_mb[is_worker] = max(peak_mb[is_worker], process.memory_info().rss / 1e6)
            time.sleep(0.05)
    if driver.returncode:
        sys.exit(f"{command} failed")
    wall_s, cpu_s = time.monotonic() - start_s, children_cpu_s() - start_cpu_s
    print(f"| {name} | {cpu_s:.2f} | {wall_s:.2f} | {cpu_s / wall_s:.1f} | {peak_mb[0]:.0f} | {peak_mb[1]:.0f} |")


def main(short_minutes: float = 3, long_minutes: float = 9) -> None:
    frames = list(Walk.generate(WALK).frames())
    with tempfile.TemporaryDirectory() as scratch:

        def build(seconds: float, name: str) -> tuple[object, ...]:
            folder = Path(scratch, name)
            looped = itertools.islice(itertools.cycle(frames), round(seconds * WALK.fps))
            write_video(folder.with_suffix(".mp4"), looped, WALK.fps)
            return "build", folder.with_suffix(".mp4"), "--out", folder / "data", "--cache", folder / "cache"

        print("| Call | CPU s | Wall s | Cores busy | Driver MB | Largest worker MB |\n|---|---|---|---|---|---|")
        run("first run (may compile and convert)", *build(2, "warm"))
        run("`--help`", "--help")
        run("15 s clip", *build(15, "clip"))
        run(f"{short_minutes:g} min, `--no-detect`", *build(60 * short_minutes, "short"), *QUICK)
        long = build(60 * long_minutes, "long")
        run(f"{long_minutes:g} min, `--no-detect`", *long, *QUICK)
        run("the same again, nothing to do", *long)


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
