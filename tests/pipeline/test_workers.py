import os
import subprocess
import sys
import time
from concurrent.futures import CancelledError
from functools import partial
from types import SimpleNamespace

import psutil
import pytest
from wildnav_data.pipeline.scheduling.local import LocalWorkers
from wildnav_data.pipeline.workers import each

from wildnav_format.errors import SourceError


def test_a_crash_costs_only_its_own_task():
    with LocalWorkers(2, timeout_s=60) as workers:
        neighbour = workers.submit(partial(time.sleep, 1))
        with pytest.raises(SourceError, match="died twice"):
            workers.submit(partial(os._exit, 9)).result()
        assert neighbour.result() is None
        assert workers.submit(partial(abs, -2)).result() == 2


def test_a_worker_killed_while_idle_is_replaced():
    with LocalWorkers(1, timeout_s=60) as workers:
        first = workers.submit(os.getpid).result()
        psutil.Process(first).kill()
        assert workers.submit(os.getpid).result() != first


def test_a_hung_task_is_ended_with_its_process():
    with LocalWorkers(1, timeout_s=60) as workers:
        hung = workers.submit(os.getpid).result()
        with pytest.raises(SourceError, match="no result in"):
            workers.submit(partial(time.sleep, 600), weight=0.005).result()
        assert not psutil.pid_exists(hung)
        assert workers.submit(partial(abs, -2)).result() == 2


def test_cancelling_ends_running_and_waiting_tasks():
    with LocalWorkers(1, timeout_s=60) as workers:
        pid = workers.submit(os.getpid).result()
        futures = [workers.submit(partial(time.sleep, 600)) for _ in range(3)]
        workers.cancel()
        for future in futures:
            with pytest.raises(CancelledError):
                future.result(30)
    assert not psutil.pid_exists(pid)


def test_workers_start_only_when_needed_and_use_one_thread():
    with LocalWorkers(8, timeout_s=60) as workers:
        assert len({workers.submit(os.getpid).result() for _ in range(5)}) == 1
        assert workers.submit(partial(eval, "__import__('cv2').getNumThreads()")).result() == 1


def test_no_worker_outlives_a_killed_driver():
    script = """if True:
        import functools, os, time
        from wildnav_data.pipeline.scheduling.local import LocalWorkers
        workers = LocalWorkers(2, 600)
        workers.submit(os.getpid).result()
        busy = workers.submit(functools.partial(time.sleep, 600))
        print(workers.submit(os.getpid).result(), flush=True)
        busy.result()
    """
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as driver:
        driver.stdout.readline()
        children = psutil.Process(driver.pid).children(recursive=True)
        driver.kill()
    assert len(children) >= 2
    _, alive = psutil.wait_procs(children, timeout=20)
    assert [child for child in alive if child.status() != psutil.STATUS_ZOMBIE] == []


class Counting:
    count, submitted = 3, 0

    def __init__(self, is_instant):
        self.is_instant = is_instant

    def submit(self, task, weight, on_device):
        self.submitted += 1
        return SimpleNamespace(done=lambda: self.is_instant, result=task)


@pytest.mark.parametrize(("is_instant", "longest_lead"), [(False, 6), (True, 1)])
def test_work_in_flight_is_bounded_and_passed_on_when_done(is_instant, longest_lead):
    workers = Counting(is_instant)
    leads = [workers.submitted - item for item in each(workers, abs, range(1000), 1)]
    assert (len(leads), max(leads)) == (1000, longest_lead)
