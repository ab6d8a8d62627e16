"""The executor on this machine, with real processes."""

import os
import subprocess
import sys
import time
from concurrent.futures import CancelledError
from functools import partial

import psutil
import pytest

from wildnav_data.pipeline.executor import GPU_TASKS, Queue, Resources, Task, WorkerFailed
from wildnav_data.pipeline.local import LocalExecutor

GPU, NETWORK = Resources(gpus=1), Resources(cpus=0)
PID, FOREVER = Task("pid", os.getpid), partial(time.sleep, 600)


def task(call, *arguments, **options):
    return Task("test", partial(call, *arguments), **options)


def code(text, **options):
    """Workers cannot import this file."""
    return task(eval, text, {}, **options)


def test_a_crash_costs_only_its_own_task():
    with LocalExecutor(2, timeout_s=60) as executor:
        neighbour = executor.submit(task(time.sleep, 1))
        with pytest.raises(WorkerFailed, match="died twice"):
            executor.submit(task(os._exit, 9)).result()
        assert neighbour.result() is None
        assert executor.submit(task(abs, -2)).result() == 2


def test_a_worker_killed_while_idle_is_replaced():
    with LocalExecutor(1, timeout_s=60) as executor:
        first = executor.submit(PID).result()
        psutil.Process(first).kill()
        assert executor.submit(PID).result() != first


def test_workers_that_died_while_idle_are_not_held_against_the_next_task():
    with LocalExecutor(2, timeout_s=60) as executor:
        pids = set()
        while len(pids) < 2:
            slow_pid = code("__import__('time').sleep(0.1) or __import__('os').getpid()")
            pids |= {future.result() for future in [executor.submit(slow_pid) for _ in range(2)]}
        for worker in list(executor.pools[Queue.CPU].workers):
            worker.process.stop()
        assert executor.submit(PID).result() not in pids


@pytest.mark.parametrize("is_frozen", [False, True])
def test_a_hung_task_is_ended_with_its_process(is_frozen):
    with LocalExecutor(1, timeout_s=60) as executor:
        hung = executor.submit(PID).result()
        if is_frozen:
            psutil.Process(hung).suspend()
        with pytest.raises(WorkerFailed, match="no result in"):
            executor.submit(task(FOREVER, timeout_factor=0.005)).result()
        assert executor.submit(task(abs, -2)).result() == 2
        assert not psutil.pid_exists(hung)


def test_cancelling_ends_running_and_waiting_tasks():
    with LocalExecutor(1, timeout_s=60) as executor:
        pid = executor.submit(PID).result()
        futures = [executor.submit(task(FOREVER)) for _ in range(3)]
        executor.cancel()
        for future in futures:
            with pytest.raises(CancelledError):
                future.result(30)
    assert not psutil.pid_exists(pid)


def test_workers_start_only_when_needed_and_use_one_thread():
    with LocalExecutor(8, timeout_s=60) as executor:
        assert len({executor.submit(PID).result() for _ in range(5)}) == 1
        assert executor.submit(code("__import__('cv2').getNumThreads()")).result() == 1


def test_the_worker_that_has_worked_longest_gets_the_next_task():
    def pid_after(seconds):
        return code(f"__import__('time').sleep({seconds}) or __import__('os').getpid()")

    with LocalExecutor(2, timeout_s=60) as executor:
        warm = executor.submit(pid_after(1.5)).result()
        # Both end up idle, and the other one finishes last.
        while [each.result() for each in [executor.submit(pid_after(s)) for s in (0.2, 0.3)]] == [warm, warm]:
            pass
        assert executor.submit(PID).result() == warm


def test_a_task_that_is_alone_may_use_every_core():
    threads = code("__import__('wildnav_data.pipeline.worker').pipeline.worker.THREADS.get()")
    with LocalExecutor(8, timeout_s=60) as executor:
        assert executor.submit(threads).result() == 8


def test_no_worker_outlives_a_killed_driver():
    script = """if True:
        import functools, os, time
        from wildnav_data.pipeline.executor import Task
        from wildnav_data.pipeline.local import LocalExecutor
        with LocalExecutor(2, 600) as executor:
            executor.submit(Task("pid", os.getpid)).result()
            busy = executor.submit(Task("sleep", functools.partial(time.sleep, 600)))
            print(executor.submit(Task("pid", os.getpid)).result(), flush=True)
            busy.result()
    """
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as driver:
        driver.stdout.readline()
        children = psutil.Process(driver.pid).children(recursive=True)
        driver.kill()
    assert len(children) >= 2
    _, alive = psutil.wait_procs(children, timeout=20)
    assert [child for child in alive if child.status() != psutil.STATUS_ZOMBIE] == []


def test_work_in_flight_is_bounded_and_a_video_that_hangs_takes_only_its_share():
    with LocalExecutor(2, timeout_s=600) as executor:
        others = [executor.submit(task(time.sleep, 0.05, owner="other")) for _ in range(40)]
        hanging = [executor.submit(task(FOREVER, owner="hangs")) for _ in range(5)]
        stalled = [executor.submit(task(FOREVER, resources=NETWORK)) for _ in range(2)]
        assert [future.result(120) for future in others] == [None] * 40
        assert sum(future.running() for future in hanging) <= 2
        assert not any(future.done() for future in hanging + stalled)


@pytest.mark.parametrize(("call", "words"), [(partial(os._exit, 9), "died twice"), (FOREVER, "no result in")])
def test_the_tasks_that_share_a_gpu_survive_one_that_crashes_or_hangs(call, words):
    with LocalExecutor(1, timeout_s=60) as executor:
        executor.prepare(code("setattr(__import__('sys'), 'model', 7)", resources=GPU))
        use_model = code("__import__('time').sleep(1) or __import__('sys').model", resources=GPU)
        neighbours = [executor.submit(use_model) for _ in range(GPU_TASKS - 1)]
        with pytest.raises(WorkerFailed, match=words):
            executor.submit(task(call, resources=GPU, timeout_factor=0.002)).result()
        assert [future.result() for future in neighbours] == [7] * (GPU_TASKS - 1)
