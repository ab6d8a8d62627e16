"""What the street renderer costs beside encoding its frames, and whether that grows with a walk's length.

Run: python -m benchmarks.renderer
"""

import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import psutil

from wildnav_sim.encode import write_video
from wildnav_sim.spec import WalkSpec
from wildnav_sim.walk import Walk

FRAMES = 60


def cpu_s(work: Callable[..., object], *arguments: object) -> float:
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def row(minutes: int, width: int, height: int) -> str:
    cv2.setNumThreads(1)
    warm_up = Walk.generate(WalkSpec(0, 1))
    warm_up.render(0)
    warm_up.boxes(0)
    start = time.process_time()
    walk = Walk.generate(WalkSpec(0, 60 * minutes, width=width, height=height))
    planning_s = time.process_time() - start
    # Short runs of frames all along the walk, since the cost depends on the view.
    times = (np.linspace(0, 60 * minutes - 1, FRAMES // 5)[:, None] + np.arange(5) / walk.spec.fps).ravel()
    render_ms, boxes_ms = (1000 * np.median([cpu_s(work, t) for t in times]) for work in (walk.render, walk.boxes))
    memory_mb = psutil.Process().memory_info().rss / 1e6
    frames = [walk.render(t) for t in walk.frame_times[:FRAMES]]
    with tempfile.TemporaryDirectory() as folder:
        encode_ms = 1000 * cpu_s(write_video, Path(folder, "walk.mp4"), frames, walk.spec.fps) / FRAMES
    return (
        f"| {width}x{height} | {minutes} | {planning_s:.1f} | {render_ms:.1f} | {boxes_ms:.1f} "
        f"| {render_ms / encode_ms:.1f} | {memory_mb:.0f} |"
    )


def main() -> None:
    print("| Image | Minutes | Planning, s | Frame, ms | Boxes, ms | Frame / x264 | Memory, MB |")
    print("|---|---|---|---|---|---|---|")
    for case in [(1, 256, 144), (1, 640, 360), (30, 640, 360), (1, 1280, 720)]:
        with ProcessPoolExecutor(1) as process:  # a fresh one, so that the memory is this case's alone
            print(process.submit(row, *case).result(), flush=True)


if __name__ == "__main__":
    main()
