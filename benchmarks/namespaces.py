"""A build on Ray nodes that share nothing but an S3 store: sudo python -m benchmarks.namespaces [--videos 100]

Each node has its own network, mounts and processes, on a bridge with no route out. Among clips of the real footage, one
download stalls and one video hangs. A second node joins, and then the first is killed. All other videos must be
published meanwhile, and once the two are released the rows must be those of a local build.
"""

import argparse
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import fsspec

from benchmarks.harness.command import command, footage, wildnav
from benchmarks.harness.stand_ins import HUNG, RELEASED
from tests.cli.command import QUICK
from tests.dataset.made import all_rows
from tests.s3_server import BUCKET, environment, running_server
from tests.video.site import serving

BRIDGE, HEAD = "10.77.0.254", "10.77.0.1:6379"
ISOLATED = "unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"
SETTINGS = {"plugins": ["benchmarks.harness.stand_ins"], "stages": {"hang": {}}}


def run(*arguments: object) -> str:
    return subprocess.run(list(map(str, arguments)), check=True, stdout=subprocess.PIPE, text=True).stdout


class Machine:
    """It sees an empty disk in place of `private`, which holds the store's files and the site's."""

    def __init__(self, number: int, private: Path, *ray_options: object) -> None:
        self.address, link = f"10.77.0.{number}", f"node{number}"
        # Without that file, Ray's head asks the clouds' metadata addresses where it runs.
        script = 'mount -t tmpfs tmpfs "$1"; mount -t tmpfs tmpfs /dev/shm; echo {} > "$1/ray_bootstrap_config.yaml"'
        script += '; echo "$2" > "$1/config.yaml"; echo; exec sleep infinity'
        arguments = *ISOLATED, "sh", "-ec", script, "sh", private, json.dumps(SETTINGS)
        self._holder = subprocess.Popen(arguments, stdout=subprocess.PIPE)
        self._holder.stdout.readline()
        pid = Path(f"/proc/{self._holder.pid}/task/{self._holder.pid}/children").read_text().strip()
        own = [f"{name}={private}" for name in ("HOME", "TMPDIR", "RAY_TMPDIR", "XDG_CACHE_HOME")]
        self.inside = "nsenter", f"--target={pid}", "--net", "--mount", "--pid", f"--wd={Path.cwd()}", "env", *own
        run("ip", "link", "add", link, "type", "veth", "peer", "name", "eth0", "netns", pid)
        run("ip", "link", "set", link, "master", "bridge0", "up")
        run(
            *self.inside,
            "sh",
            "-ec",
            f"ip address add {self.address}/24 dev eth0; ip link set eth0 up; ip link set lo up",
        )
        start = command("start", f"--node-ip-address={self.address}", "--object-store-memory=100000000", program="ray")
        subprocess.run([*self.inside, *start, *map(str, ray_options)], check=True, stdout=subprocess.DEVNULL)

    def ray_list(self, what: str) -> list[dict]:
        return json.loads(run(*self.inside, *command("list", what, "--format=json", "--limit=10000", program="ray")))

    def kill(self) -> None:
        self._holder.kill()


def build(private: Path, count: int) -> None:
    clips = [clip for folder in ("world", "rides", "walks") for clip in sorted(footage().glob(f"{folder}/*.mp4"))][
        :count
    ]
    for name in "store", "site":
        (private / name).mkdir()
    shutil.copy(clips.pop(), private / "site/stalled.mp4")
    with (
        running_server(private / "store", BRIDGE) as endpoint,
        serving(private / "site", ["stalled.mp4"], BRIDGE) as site,
    ):
        os.environ.update(environment(endpoint))
        store, started = fsspec.filesystem("s3", use_listings_cache=False), time.monotonic()
        for number, clip in enumerate(clips):
            store.put(str(clip), f"{BUCKET}/videos/{clip.name if number else HUNG}")
        head = Machine(1, private, "--head", "--port=6379", "--num-cpus=0", "--dashboard-host=127.0.0.1")
        first = Machine(2, private, f"--address={HEAD}", "--num-cpus=2")
        sources = f"s3://{BUCKET}/videos", f"{site.url}/stalled.mp4", *QUICK, "--config", private / "config.yaml"
        places = "--out", f"s3://{BUCKET}/data", "--cache", f"s3://{BUCKET}/cache"
        driver = subprocess.Popen([*head.inside, *command("build", *sources, *places, "--ray", HEAD, "--timeout=9000")])

        def wait_for(videos: int, event: str) -> None:
            while len(store.glob(f"{BUCKET}/data/videos/*.parquet")) < videos:
                assert driver.poll() is None, f"the build has ended with status {driver.returncode}"
                time.sleep(1)
            print(f"{time.monotonic() - started:.0f} s, {videos} published: {event}", flush=True)

        wait_for(count // 10, "a second node joins")
        Machine(3, private, f"--address={HEAD}", "--num-cpus=2")
        wait_for(count // 2, "the first node is killed")
        first.kill()
        wait_for(count - 2, "the stalled download and the hung video are released")
        assert site.stalling.wait(60), site.asked
        assert len(published := store.glob(f"{BUCKET}/data/videos/*.parquet")) == count - 2, published
        site.released.set()
        store.pipe(f"{BUCKET}/cache/{RELEASED}", b"")
        assert driver.wait() == 0, driver.returncode

        addresses = {node["node_id"]: node["node_ip"] for node in head.ray_list("nodes")}
        tasks = head.ray_list("tasks")
        print("Ray's dashboard lists:", dict(Counter(task["name"] for task in tasks)))
        print("By node:", dict(Counter((addresses.get(task["node_id"]), task["state"]) for task in tasks)))
        (private / "config.yaml").write_text(json.dumps(SETTINGS))
        (private / "cache").mkdir()
        (private / "cache" / RELEASED).touch()
        wildnav("build", *sources, "--out", private / "local", "--cache", private / "cache")
        store.get(f"{BUCKET}/data/", str(private / "ray"), recursive=True)
        is_same = all_rows(private / "ray") == all_rows(private / "local")
        print("Same rows as a local build:", is_same)
        sys.exit(not is_same)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--videos", type=int, default=100)
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.inside is None:
        with tempfile.TemporaryDirectory(prefix="ns") as folder:
            again = sys.executable, "-m", "benchmarks.namespaces", f"--videos={arguments.videos}", f"--inside={folder}"
            sys.exit(subprocess.run([*ISOLATED, *again]).returncode)
    run("sh", "-ec", f"ip link add bridge0 up type bridge; ip address add {BRIDGE}/24 dev bridge0; ip link set lo up")
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
    os.environ.update(PYTHONPATH=str(Path.cwd()), no_proxy="*", NO_PROXY="*")
    build(arguments.inside, arguments.videos)


if __name__ == "__main__":
    main()
