"""The one place that starts Ray: real nodes on loopback, with their own ports, token, home and temporary folder.

They are children of a process that runs this file, and end with it. `ray stop` would end other clusters too.
"""

import json
import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

import psutil


@dataclass
class Node:
    cpus: int = 1
    gpus: int = 0
    """Logical ones, which Ray hands out although no card is there."""
    env: dict[str, str] = field(default_factory=dict)
    """For this node's workers alone."""


class RayCluster:
    def __init__(self, keeper, env):
        self._keeper = keeper
        self.env = env
        """What a driver needs in its environment. It is for other processes: Ray reads it once, on import."""
        self.address = None

    def add(self, node):
        """Returns the node's id. The first is the head, to which drivers attach."""
        self.address, node_id = self._ask("add", asdict(node))
        return node_id

    def kill(self, node_id):
        """Without warning, as a power cut does."""
        self._ask("kill", node_id)

    def workers(self, idle=False):
        """The processes of the actors and of the running tasks; with `idle`, also those that wait for a task."""
        found = []
        for process in psutil.Process(self._keeper.pid).children(recursive=True):
            with suppress(psutil.Error):
                title = "".join(process.cmdline()[:1])
                if title.startswith("ray::") and "Agent" not in title and (idle or "IDLE" not in title):
                    found.append(process)
        return found

    def _ask(self, *request):
        print(json.dumps(request), file=self._keeper.stdin, flush=True)
        answer = self._keeper.stdout.readline()
        assert answer, Path(self.env["RAY_TMPDIR"], "keeper.log").read_text()
        return json.loads(answer)


@contextmanager
def ray_cluster(*nodes):
    # Not under pytest's folder, since a socket's path has at most 107 bytes.
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder:
        # Without this file the head asks the clouds' metadata addresses where it runs, even with usage stats off.
        Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
        env = {
            "HOME": folder,
            "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache"),  # keeps the models
            "RAY_TMPDIR": folder,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # makes every node's address 127.0.0.1
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        with Path(folder, "keeper.log").open("w") as log:
            keeper = subprocess.Popen(
                [sys.executable, "-P", __file__],
                env=os.environ | env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                start_new_session=True,
            )
        try:
            cluster = RayCluster(keeper, env)
            for node in nodes:
                cluster.add(node)
            yield cluster
        finally:
            family = psutil.Process(keeper.pid).children(recursive=True)
            keeper.communicate()
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    process.kill()


def _start_node(cluster, tries=5, **options):
    """Ray gives a node 30 s to start, which a busy machine can miss."""
    before = set(psutil.Process().children(recursive=True))
    try:
        return cluster.add_node(**options)
    except Exception as error:
        for process in set(psutil.Process().children(recursive=True)) - before:
            with suppress(psutil.NoSuchProcess):
                if not before.intersection(process.parents()):  # the other nodes may have new workers
                    process.kill()
        if tries == 1 or "timed out" not in str(error).lower():
            raise
    return _start_node(cluster, tries - 1, **options)


def _keep_nodes():
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    from ray.cluster_utils import Cluster

    cluster, nodes = Cluster(), {}
    head = {
        "include_dashboard": False,
        "no_monitor": True,
        "include_log_monitor": False,
        # Spare workers and metrics are most of what a small cluster costs.
        "_system_config": {
            "enable_worker_prestart": False,
            "prestart_worker_first_driver": False,
            "enable_metrics_collection": False,
            "agent_register_timeout_ms": 300_000,
            "worker_register_timeout_seconds": 300,
        },
    }
    try:
        for action, value in map(json.loads, sys.stdin):
            if action == "add":
                node = _start_node(
                    cluster,
                    num_cpus=value["cpus"],
                    num_gpus=value["gpus"],
                    env_vars=value["env"],
                    **({} if nodes else head),
                )
                nodes[node.node_id] = node
                print(json.dumps([cluster.address, node.node_id]), file=answers, flush=True)
            else:
                cluster.remove_node(nodes[value], allow_graceful=False)
                print("null", file=answers, flush=True)
    finally:
        for node in cluster.list_all_nodes():
            node.kill_all_processes(check_alive=False, allow_graceful=False, wait=True)


if __name__ == "__main__":
    _keep_nodes()
