"""The flows on a real Ray cluster of two nodes."""

import re

import psutil
import pytest

from tests.cli.cluster.nodes import OrderedNode
from tests.flows.serving import FINAL, QUICK_CONFIG, render, serving, until
from tests.ray_cluster import Node, ray_cluster

pytestmark = pytest.mark.slow


def test_a_run_waits_for_the_first_worker_and_cancelling_stops_it_and_the_next_run_completes(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_NODE_TYPE_NAME", "workers")  # as KubeRay does
    for seed in 1, 2:
        render(tmp_path / "Oslo" / f"{seed}.mp4", seed)
    (tmp_path / "config.yaml").write_text(QUICK_CONFIG)
    form = {"city": "Oslo", "source": "Oslo", "dataset": "data", "config": "config.yaml"}
    (tmp_path / "orders").mkdir()
    node = OrderedNode(tmp_path / "orders", cpus=1)
    node.order("hang", ["open", ".mp4"])
    with (
        ray_cluster(Node(cpus=0)) as cluster,
        serving(tmp_path, f"--ray={cluster.address}", **cluster.env) as served,
    ):
        run = served.start("build-city", **form)
        until(
            lambda: any("Waiting for a CPU" in line for line in served.logs(run)) or served.state(run)["type"] in FINAL
        )
        assert served.state(run)["type"] == "RUNNING", served.logs(run)
        cluster.add(node)
        until(lambda: any(node.orders.glob("hung-*")))
        # Hung in the middle of its work, a worker can end only by being killed.
        (hung,) = (psutil.Process(int(note.name.removeprefix("hung-"))) for note in node.orders.glob("hung-*"))

        served.cancel(run)

        assert served.ended(run)[0] == "CANCELLED"
        videos = served.task_runs(run, 1)
        assert {state for state, _ in videos.values()} == {"CANCELLED"}
        # The other video may be still unhashed, as there is one CPU.
        states = {served.stage_runs(run, name, "probe")["probe"]["state_type"] for name in videos}
        assert "CANCELLED" in states and "FAILED" not in states
        summary = served.artifact(run)["data"]
        assert summary.startswith("**Cancelled.**")
        assert sorted(re.findall(r"(\d.mp4) \| (?:stopped|not started)", summary)) == ["1.mp4", "2.mp4"]
        until(lambda: not psutil.wait_procs([hung], 1)[1] and not cluster.workers(), 200)
        assert not list(tmp_path.glob("data/videos/*"))
        assert served.ended(served.start("build-city", **form)) == ("COMPLETED", "2 videos built, 0 up to date.")
