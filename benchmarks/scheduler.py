"""What scheduling costs: python -m benchmarks.scheduler [--clips 10000] [--clips-per-video 50 1] [--on local ray]

The plan, the runner, the cache and the workers are the real ones. Each clip goes through three stages that do nothing.
Every case has a driver of its own, so that its memory is its own.
"""

import argparse
import operator
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import psutil

from benchmarks.harness.stand_ins import EmptyProbe, First, Second, Third
from tests.ray_cluster import Node, ray_cluster
from wildnav_data.builder import workers
from wildnav_data.builder.build import Build, make_plan
from wildnav_data.builder.options import BuildOptions
from wildnav_data.pipeline.runner import DriverStage
from wildnav_data.stages import pipelines

WORKERS = 2


def memory_mb() -> float:
    return psutil.Process().memory_info().rss / 1e6


def drive(clips: int, clips_per_video: int, address: str | None, folder: Path) -> None:
    from tests.dataset.made import new_dataset, walk

    record, readings_mb = walk().publish(new_dataset(folder / "example")), []

    class Last(DriverStage):
        name = "publish"
        inputs = (Third,)

        def coordinate(self, run):
            readings_mb.append(memory_mb())
            return record

        def __reduce__(self):
            return First, (self.settings,)

    pipelines.VIDEO = (EmptyProbe, First, Second, Third, Last)
    workers.footage_id = operator.is_  # nodes have the real pipeline, so their check must not compare the two
    videos = clips // clips_per_video
    (folder / "videos").mkdir()
    for number in range(videos):
        (folder / f"videos/{number}.mp4").write_text(f"{60 * clips_per_video} {number}")
    options = BuildOptions((str(folder / "videos"),), str(folder / "data"), cache=str(folder / "cache"))
    options = replace(options, ray=address, workers=None if address else WORKERS)
    before_mb = memory_mb()
    plan = make_plan(options)
    plan_mb, started_cpu_s = memory_mb() - before_mb, time.process_time()
    outcome = Build(options, plan).run(lambda _, attempt: attempt(lambda _: None))
    wall_ms, cpu_ms = 1000 * outcome.wall_s, 1000 * (time.process_time() - started_cpu_s)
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
    arguments = parser.parse_args()
    if arguments.driver_for is not None:
        with tempfile.TemporaryDirectory() as folder:
            return drive(arguments.clips, arguments.clips_per_video[0], arguments.driver_for or None, Path(folder))

    def cases(address: str, env: dict[str, str]) -> None:
        for each in arguments.clips_per_video:
            options = f"--clips={arguments.clips}", f"--clips-per-video={each}", f"--driver-for={address}"
            subprocess.run([sys.executable, "-m", "benchmarks.scheduler", *options], env=os.environ | env, check=True)

    print("| Workers | Videos x clips | ms a clip | Driver CPU ms a clip | Plan MB | MB at 10% | MB at the end |")
    print("|---" * 7 + "|", flush=True)
    if "local" in arguments.on:
        cases("", {})
    if "ray" in arguments.on:
        with ray_cluster(*[Node()] * WORKERS) as cluster:
            cases(cluster.address, cluster.env)
    return None


if __name__ == "__main__":
    main()
