"""Programs that use the cluster's pool directly. Each runs in a process of its own, given the cluster's address."""

import functools
import os
import time
from concurrent.futures import CancelledError
from functools import partial

import pytest
from wildnav_data.pipeline.scheduling.cluster.joining import join
from wildnav_data.pipeline.scheduling.seats import Step
from wildnav_data.pipeline.workers import WorkersLost

from wildnav_data.pipeline.executor import Status
from wildnav_format.errors import UsageError

LOADS = []


@functools.cache
def model():
    LOADS.append(os.environ["CUDA_VISIBLE_DEVICES"])


def use_model():
    model()
    time.sleep(0.2)
    return os.getpid(), tuple(LOADS)


def pool(address, steps=(), device=None, timeout_s=300):
    join(address)
    from wildnav_data.pipeline.scheduling.cluster.inspection import Inspection
    from wildnav_data.pipeline.scheduling.cluster.workers import RayWorkers

    return RayWorkers(timeout_s, steps, Status(partial(print, flush=True)), device, Inspection([], []))


def two_gpus(address):
    with pool(address, [Step(model, True, "Loading", "No model")], "gpu") as workers:
        import ray

        workers.warm_up()
        seen, deadline = set(), time.monotonic() + 200
        while len(seen) < 2 and time.monotonic() < deadline:
            seen |= {future.result() for future in [workers.submit(use_model, on_device=True) for _ in range(6)]}
        assert sorted(loads for _, loads in seen) == [("0",), ("1",)]
        assert "GPU" not in ray.available_resources()

        busy = [workers.submit(partial(time.sleep, 600), on_device=True) for _ in range(3)]
        assert workers.submit(partial(abs, -2)).result(200) == 2, "the CPU's stages go on beside the GPU's"
        with pytest.raises(ValueError, match="invalid literal"):
            workers.submit(partial(int, "x")).result()
        workers.cancel()
        for future in busy:
            with pytest.raises(CancelledError):
                future.result(200)
    while ray.available_resources().get("GPU") != 2:
        assert time.monotonic() < deadline + 200
        time.sleep(0.1)


def two_runs(address):
    with pool(address) as first, pool(address) as second:
        from wildnav_data.pipeline.scheduling.cluster import workers

        workers.CPU_TURN_S = 3
        first.warm_up()
        long_queue = [first.submit(partial(time.sleep, 0.5)) for _ in range(2000)]
        while sum(future.running() for future in long_queue) < first.count:
            time.sleep(0.1)
        second.warm_up()
        assert second.submit(partial(abs, -2)).result() == 2
        done = sum(future.done() for future in long_queue)
        assert long_queue[done + 4].result(200) is None, "the first run goes on"
        assert not long_queue[-1].done()


def held_by_other_work(address):
    with pool(address) as workers:
        import ray
        from wildnav_data.pipeline.scheduling.cluster import workers as module

        module.MIN_PATIENCE_S = 3
        ray.get(ray.util.placement_group([{"CPU": 1}] * int(ray.cluster_resources()["CPU"])).ready())
        with pytest.raises(UsageError, match="no CPU for 3 s: other work holds them all"):
            workers.warm_up()


def until_no_node_is_left(address):
    """Prints each new node that works for it."""
    with pool(address) as workers:
        from wildnav_data.pipeline.scheduling.cluster import workers as module

        workers.warm_up()
        seen = set()
        with pytest.raises(WorkersLost, match="no node that has one is left"):
            while True:
                if (node := workers.submit(node_id).result()) not in seen:
                    seen.add(node)
                    print("working on", node, flush=True)
                if len(seen) == 2:
                    module.MIN_PATIENCE_S = workers._timeout_s = 30


def node_id():
    import ray

    time.sleep(0.2)
    return ray.get_runtime_context().get_node_id()
