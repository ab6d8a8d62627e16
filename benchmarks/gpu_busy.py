"""How busy a build keeps a GPU: python -m benchmarks.gpu_busy [--on local ray] [--real] [VIDEO...]

The paper profile without the teacher, by default on the real footage. All is real but the two models, whose stand-ins
wait for as long as they took on an H100. `--real` uses the models themselves.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.harness.command import clips
from benchmarks.harness.stand_ins import WaitingDetector, WaitingPoseModel
from tests.ray_cluster import Node, ray_cluster
from wildnav_data.builder.build import Build, make_plan
from wildnav_data.builder.options import BuildOptions
from wildnav_data.pipeline.local import available_cores
from wildnav_data.stages import pipelines


def drive(videos: list[str], address: str | None, is_real: bool, folder: Path) -> None:
    if not is_real:
        stand_ins = {kind.name: kind for kind in (WaitingDetector, WaitingPoseModel)}
        pipelines.VIDEO = tuple(stand_ins.get(kind.name, kind) for kind in pipelines.VIDEO)
    (folder / "config.yaml").write_text("vlm_screen: {enabled: false}")
    places = {"out": str(folder / "data"), "cache": str(folder / "cache"), "config": folder / "config.yaml"}
    options = BuildOptions(tuple(videos), profile="paper", ray=address, **places)
    outcome = Build(options, make_plan(options)).run(lambda _, attempt: attempt(lambda _: None))
    if outcome.failures:
        sys.exit(outcome.failures[0].text)
    video_s = sum(record.duration_s for record in outcome.built)
    gpu_s = sum(timing.gpu_seconds for timing in outcome.timings.values())
    print(f"| {'Ray' if address else 'local'} | {video_s:.0f} | {outcome.wall_s:.0f} | {gpu_s / outcome.wall_s:.1%} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", nargs="*")
    parser.add_argument("--on", nargs="+", choices=["local", "ray"], default=["local", "ray"])
    parser.add_argument("--real", action="store_true")
    parser.add_argument("--driver-for", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    videos = arguments.videos or [str(video) for folder in ("posed", "tours", "walks") for video in clips(folder)]
    if arguments.driver_for is not None:
        with tempfile.TemporaryDirectory() as folder:
            return drive(videos, arguments.driver_for or None, arguments.real, Path(folder))

    def case(address: str, env: dict[str, str]) -> None:
        command = sys.executable, "-m", "benchmarks.gpu_busy", f"--driver-for={address}", *["--real"] * arguments.real
        subprocess.run([*command, *videos], env=os.environ | env, check=True)

    print("| Workers | Video s | Build s, start-up included | GPU busy |\n|---|---|---|---|", flush=True)
    if "local" in arguments.on:
        case("", {})
    if "ray" in arguments.on:
        with ray_cluster(Node(cpus=available_cores(), gpus=1)) as cluster:
            case(cluster.address, cluster.env)
    return None


if __name__ == "__main__":
    main()
