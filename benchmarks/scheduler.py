"""What scheduling costs: python -m benchmarks.scheduler [--clips 10000] [--clips-per-video 50 1] [--on local ray]

The plan, the lanes, the order of the stages and the workers are the real ones. Each task travels whole to a worker,
which then does nothing. Every case has a driver of its own, so that its memory is its own.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from pathlib import Path

import psutil
from wildnav_data.pipeline.building import open_build
from wildnav_data.pipeline.stages import reconstruct_video
from wildnav_data.pipeline.workers import Workers

from benchmarks.harness.idle import answer
from tests.ray_cluster import Node, ray_cluster
from wildnav_data.builder.build import Attempt, make_plan
from wildnav_data.builder.options import BuildOptions
from wildnav_data.pipeline import tasks
from wildnav_data.pipeline.job import Job
from wildnav_data.video.info import Layout, Track, VideoInfo
from wildnav_format.schema import VideoRecord

WORKERS = 2


class Idling:
    def __init__(self, workers: Workers, info: VideoInfo) -> None:
        self.count, self.cancel, self._workers, self._info = workers.count, workers.cancel, workers, info

    def submit(self, task: partial, weight: float = 1, on_device: bool = False) -> Future:
        return self._workers.submit(partial(answer, task, self._info if task.func is tasks.probe else None), weight)


def memory_mb() -> float:
    return psutil.Process().memory_info().rss / 1e6


def drive(clips: int, clips_per_video: int, address: str | None, folder: Path) -> None:
    from tests.dataset.made import new_dataset, walk

    record = walk().publish(new_dataset(folder / "example"))
    videos = clips // clips_per_video
    (folder / "videos").mkdir()
    for number in range(videos):
        (folder / f"videos/{number}.mp4").write_text(str(number))
    given = BuildOptions((str(folder / "videos"),), str(folder / "data"), cache=str(folder / "cache"), keep_faces=True)
    given = replace(given, detect=False, ray=address, workers=None if address else WORKERS)
    before_mb = memory_mb()
    plan = make_plan(given)
    plan_mb, readings_mb = memory_mb() - before_mb, []
    info = VideoInfo(640, 360, clips_per_video * plan.settings.video.clip_s, 30, Track(0, (1, 30), 0, False), Layout(1))

    with open_build(given, plan) as build:
        idling = Idling(build.workers, info)

        def trivially(job: Job, _: Attempt) -> VideoRecord:
            reconstruct_video(job.footage, idling, lambda *_: None, WORKERS, with_pictures=True)
            published = build.workers.submit(partial(answer, job, record)).result()
            readings_mb.append(memory_mb())
            return published

        started_s, started_cpu_s = time.monotonic(), time.process_time()
        outcome = build.run(trivially)
        wall_ms, cpu_ms = 1000 * (time.monotonic() - started_s), 1000 * (time.process_time() - started_cpu_s)
    if outcome.failures:
        sys.exit(outcome.failures[0].text)
    done = videos * clips_per_video
    print(
        f"| {'Ray' if address else 'local'} | {videos:,} x {clips_per_video} | {wall_ms / done:.1f} | "
        f"{cpu_ms / done:.1f} | {plan_mb:.0f} | {readings_mb[videos // 10]:.0f} | {readings_mb[-1]:.0f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clips", type=int, default=10_000)
    parser.add_argument("--clips-per-video", type=int, nargs="+", default=[50, 1])
    parser.add_argument("--on", nargs="+", choices=["local", "ray"], default=["local", "ray"])
    parser.add_argument("--driver-for", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.driver_for is not None:
        with tempfile.TemporaryDirectory() as folder:
            return drive(given.clips, given.clips_per_video[0], given.driver_for or None, Path(folder))

    def cases(address: str, env: dict[str, str]) -> None:
        for each in given.clips_per_video:
            options = f"--clips={given.clips}", f"--clips-per-video={each}", f"--driver-for={address}"
            subprocess.run([sys.executable, "-m", "benchmarks.scheduler", *options], env=os.environ | env, check=True)

    print("| Workers | Videos x clips | ms a clip | Driver CPU ms a clip | Plan MB | MB at 10% | MB at the end |")
    print("|---" * 7 + "|", flush=True)
    if "local" in given.on:
        cases("", {})
    if "ray" in given.on:
        with ray_cluster(*[Node()] * WORKERS) as cluster:
            cases(cluster.address, cluster.env)
    return None


if __name__ == "__main__":
    main()
