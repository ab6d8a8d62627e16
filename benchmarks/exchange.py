"""What rendering into a dataset, importing and exporting cost, and whether memory grows with a recording's length.

Run: python -m benchmarks.exchange [--minutes 2 20] [--no-video]
"""

import argparse
import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks.harness.command import children_cpu_s, command
from tests.exchange.bags import Bag
from wildnav_data.simulate.spec import WalkSpec
from wildnav_data.simulate.walk import Walk
from wildnav_data.video.pictures import decode_jpeg, encode_jpeg

BAG_RATE_HZ = 10
NO_DETECTOR = "--no-detect", "--keep-faces"


def measured(*arguments: object) -> tuple[float, float]:
    """The CPU seconds of the command and its workers, and the most megabytes that any one of them held."""
    before, peak = children_cpu_s(), 0
    with (
        tempfile.TemporaryFile() as log,
        psutil.Popen(command(*arguments), stdout=log, stderr=subprocess.STDOUT) as run,
    ):
        while run.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, *(one.memory_info().rss for one in [run, *run.children(recursive=True)]))
            time.sleep(0.1)
        if run.returncode:
            log.seek(0)
            sys.exit(log.read().decode())
    return children_cpu_s() - before, peak / 1e6


def write_bag(path: Path, minutes: float) -> float:
    """Returns the CPU seconds that decoding all its pictures takes."""
    jpeg = encode_jpeg(Walk.generate(WalkSpec(0, 1, width=640, height=480)).render(0), 85)
    bag = Bag(path, seconds=60 * minutes).images("/cam/image_raw/compressed", rate_hz=BAG_RATE_HZ)
    for _, _, message in bag.messages:
        message.data = np.frombuffer(jpeg, np.uint8)
    bag.camera_info().mount().poses(rate_hz=50).write()
    start = time.process_time()
    for _ in range(100):
        decode_jpeg(jpeg)
    return (time.process_time() - start) / 100 * 60 * minutes * BAG_RATE_HZ


def rows(folder: Path, minutes: float, with_video: bool) -> None:
    def row(task: str, *arguments: object) -> None:
        cpu_s, memory_mb = measured(*arguments)
        print(f"| {task} | {minutes:g} | {cpu_s:.1f} | {memory_mb:.0f} |", flush=True)

    cache, rendered = ("--cache", folder / "cache"), folder / "rendered"
    row("`simulate --dataset`", "simulate", "--dataset", "--out", rendered, "--minutes", minutes, *cache)
    if with_video:
        row("`simulate`", "simulate", "--out", folder / "videos", "--minutes", minutes)
        row("`build` of its videos", "build", folder / "videos/manifest.csv", "--out", folder / "built", *cache)
    for name in ("vint", "citywalker", "socialnav"):
        row(f"`export {name}`", "export", name, rendered, "--out", folder / name)
    vint = "import", "vint", folder / "vint", "--rate", 1, "--fov", 75, "--camera-height", 1.5
    row("`import vint --no-detect`", *vint, "--out", folder / "from-vint", *NO_DETECTOR, *cache)
    decoding_s = write_bag(folder / "drive.bag", minutes)
    print(f"| decoding all of the bag's pictures | {minutes:g} | {decoding_s:.1f} | |")
    for task in ("`import rosbag --no-detect`", "the same again"):
        row(task, "import", "rosbag", folder / "drive.bag", "--out", folder / "from-bag", *NO_DETECTOR, *cache)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, nargs="+", default=[2, 20], help="the lengths to try")
    parser.add_argument("--no-video", action="store_true", help="leave out simulate and build, which cost the most")
    given = parser.parse_args()
    print("| Task | Minutes | CPU, s | Memory, MB |\n|---|---|---|---|")
    for minutes in given.minutes:
        with tempfile.TemporaryDirectory() as folder:
            rows(Path(folder), minutes, with_video=not given.no_video and minutes == min(given.minutes))


if __name__ == "__main__":
    main()
