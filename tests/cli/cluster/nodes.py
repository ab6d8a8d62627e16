"""Nodes that misbehave on request."""

import json
import os
import time
from pathlib import Path

import psutil

from tests.ray_cluster import Node


def until(condition, timeout_s=300):
    deadline = time.monotonic() + timeout_s
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


class OrderedNode(Node):
    """Its processes do what on_node/sitecustomize.py is told."""

    def __init__(self, orders, **resources):
        path = os.pathsep.join(filter(None, [str(Path(__file__).with_name("on_node")), os.environ.get("PYTHONPATH")]))
        super().__init__(**resources, env={"NODE_ORDERS": str(orders), "PYTHONPATH": path})
        self.orders = orders

    def order(self, name, value):
        (self.orders / "part").write_text(json.dumps(value))
        (self.orders / "part").rename(self.orders / name)

    def hung_worker(self, driver):
        until(lambda: any(self.orders.glob("hung-*")) or driver.poll() is not None)
        assert driver.poll() is None, driver.stdout.read()
        (note,) = self.orders.glob("hung-*")
        note.unlink()
        return psutil.Process(int(note.name.removeprefix("hung-")))
