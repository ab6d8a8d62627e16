"""Whole builds by the clock, and their memory: python -m benchmarks.pipeline [speed] [memory]"""

import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.harness.command import children_cpu_s, command, footage
from benchmarks.harness.editing import looped
from wildnav_data.simulate.spec import WalkSpec
from wildnav_data.simulate.walk import Walk
from wildnav_data.video.encode import write_video


def run(name: str, *arguments: object) -> None:
    start_s, start_cpu_s, peak_mb = time.monotonic(), children_cpu_s(), [0.0, 0.0]
    with psutil.Popen(command(*arguments), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as driver:
        while driver.poll() is None:
            with contextlib.suppress(psutil.Error):
                for process in [driver, *driver.children()]:
                    is_worker = process is not driver
                    peak_mb[is_worker] = max(peak_mb[is_worker], process.memory_info().rss / 1e6)
            time.sleep(min(0.01 + (time.monotonic() - start_s) / 50, 0.25))
    if driver.returncode:
        sys.exit(f"{arguments} failed")
    wall_s, cpu_s = time.monotonic() - start_s, children_cpu_s() - start_cpu_s
    print(f"| {name} | {wall_s:.2f} | {cpu_s / wall_s:.1f} | {peak_mb[0]:.0f} | {peak_mb[1]:.0f} |", flush=True)


def build(scratch: Path, video: Path) -> tuple[object, ...]:
    return "build", video, "--out", scratch / video.stem / "data", "--cache", scratch / video.stem / "cache"


def speed(scratch: Path) -> None:
    tour, phone = footage() / "posed/night_rain_alley.mp4", footage() / "formats/android_portrait_4k60.mp4"
    run("first run (may compile and convert)", *build(scratch, footage() / "formats/av1.mp4"))
    run("`--help`", "--help")
    run("15 s of 720p30", *build(scratch, tour))
    long = build(scratch, looped(tour, scratch / "long.mp4", 600))
    run("10 min of 720p30", *long)
    run("the same again, nothing to do", *long)
    run("10 s of 4K60", *build(scratch, looped(phone, scratch / "phone.mp4", 10)))


def memory(scratch: Path) -> None:
    walk = Walk.generate(WalkSpec(seed=1, duration_s=30, width=320, height=180, fps=10))
    write_video(scratch / "walk.mp4", walk.frames(), walk.spec.fps)
    for minutes in (10, 30):
        video = looped(scratch / "walk.mp4", scratch / f"{minutes}.mp4", 60 * minutes)
        run(f"{minutes} min, rendered, `--no-detect`", *build(scratch, video), "--no-detect", "--keep-faces")


if __name__ == "__main__":
    print("| Call | Seconds | Cores busy | Driver MB | Largest worker MB |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for part in (speed, memory):
            if part.__name__ in sys.argv or len(sys.argv) == 1:
                part(Path(folder))
