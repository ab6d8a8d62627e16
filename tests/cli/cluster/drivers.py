"""Programs that use the cluster's executor directly. Each runs in a process of its own, given the cluster's address."""

import functools
import itertools
import os
import threading
import time
from concurrent.futures import CancelledError
from functools import partial

import pytest

from wildnav_data.pipeline import nodes
from wildnav_data.pipeline.executor import GPU_TASKS, Resources, Status, Task, WorkerFailed, WorkersLost

GPU = Resources(gpus=1)
LOADS = []


@functools.cache
def model():
    LOADS.append(os.environ["CUDA_VISIBLE_DEVICES"])


def use_model():
    time.sleep(0.2)
    return os.getpid(), tuple(LOADS)


def where():
    import ray

    time.sleep(0.2)
    return ray.get_runtime_context().get_node_id()


def hang_on(node_id):
    return time.sleep(600) if where() == node_id else where()


def task(call, *arguments, **options):
    return Task("test", partial(call, *arguments), **options)


def executor_on(address, resources=(), timeout_s=300, **constants):
    nodes.join(address)
    from wildnav_data.pipeline import cluster

    vars(cluster).update(constants)
    executor = cluster.RayExecutor(timeout_s, nodes.Inspection([], [], str), Status(partial(print, flush=True)))
    executor.reserve(list(resources))
    return executor


def until(condition):
    deadline = time.monotonic() + 200
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def two_gpus(address):
    with executor_on(address, [GPU]) as executor:
        import ray

        executor.prepare(task(model, resources=GPU))
        seen = set()

        def has_used_both():
            futures = [executor.submit(task(use_model, resources=GPU)) for _ in range(3 * GPU_TASKS)]
            seen.update(future.result() for future in futures)
            return len(seen) >= 2

        until(has_used_both)
        assert sorted(loads for _, loads in seen) == [("0",), ("1",)]
        assert "GPU" not in ray.available_resources()

        neighbour = executor.submit(task(use_model, resources=GPU))
        with pytest.raises(WorkerFailed, match="died twice"):
            executor.submit(task(os._exit, 9, resources=GPU)).result()
        assert len(neighbour.result()[1]) == 1

        busy = [executor.submit(task(time.sleep, 600, resources=GPU)) for _ in range(3)]
        assert executor.submit(task(abs, -2)).result(200) == 2, "the CPU's stages go on beside the GPU's"
        with pytest.raises(ValueError, match="invalid literal"):
            executor.submit(task(int, "x")).result()
        executor.cancel()
        for future in busy:
            with pytest.raises(CancelledError):
                future.result(200)
    until(lambda: ray.available_resources().get("GPU") == 2)


def crashing_task(address):
    with executor_on(address) as executor:
        with pytest.raises(WorkerFailed, match="died twice"):
            executor.submit(task(os._exit, 9)).result()
        assert executor.submit(task(abs, -2)).result() == 2


def two_runs(address):
    with executor_on(address) as first, executor_on(address) as second:
        long_queue = [first.submit(task(time.sleep, 0.5)) for _ in range(2000)]
        long_queue[0].result()
        assert second.submit(task(abs, -2)).result() == 2
        done = sum(future.done() for future in long_queue)
        assert long_queue[done + 4].result(200) is None, "the first run goes on"
        assert not long_queue[-1].done()
        assert sum(future.running() for future in long_queue) <= 3 * first.slots, "the work in flight is bounded"


def held_by_other_work(address):
    """Prints that it waits."""
    with executor_on(address, NOTE_AFTER_S=1) as executor:
        import ray

        other_work = ray.util.placement_group([{"CPU": 1}] * int(ray.cluster_resources()["CPU"]))
        ray.get(other_work.ready())
        waiting = executor.submit(task(abs, -2, timeout_factor=0.01))
        time.sleep(5)
        assert not waiting.done()
        ray.util.remove_placement_group(other_work)
        assert waiting.result(200) == 2, "waiting is no hang"


def outliving_its_first_node(address):
    """Its task begins while a second node is yet to be checked. Prints when the first is to be killed."""
    nodes.WATCH_S = 0.2
    with executor_on(address) as executor:
        checked, (first,) = threading.Event(), executor._nodes.approved
        executor._nodes._inspection.fault = lambda node: checked.wait() and None
        print("ready", flush=True)
        until(lambda: sum(node.cpus for node in executor._nodes.alive) == 2)
        future = executor.submit(task(hang_on, first.id))
        until(future.running)
        checked.set()
        print("submitted", flush=True)
        assert future.result(200) != first.id


def until_no_node_is_left(address):
    """Prints each new node that works for it."""
    nodes.RECHECK_S = 2
    with executor_on(address) as executor:
        # Ray would send those without a CPU to a head that has none.
        seen, kinds = set(), itertools.cycle([Resources(), Resources(cpus=0)])
        with pytest.raises(WorkersLost, match="no node that has one is left"):
            while True:
                if (node := executor.submit(task(where, resources=next(kinds))).result()) not in seen:
                    seen.add(node)
                    print("working on", node, flush=True)
                if len(seen) == 2:
                    for pool in executor.pools.values():
                        pool.patience.limit_s = 10
