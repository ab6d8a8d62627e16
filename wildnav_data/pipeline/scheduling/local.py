"""Workers on this machine: spawned processes, reached through pipes."""

import atexit
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from typing import Any

from wildnav_data.pipeline.scheduling.pool import Pool
from wildnav_data.pipeline.scheduling.seats import ONE_THREAD_EACH, Died, Seat, Step
from wildnav_data.pipeline.status import SILENT, Status


def available_cores() -> int:
    """Within a container's quota, which the standard library ignores."""
    from joblib import cpu_count

    return cpu_count()


class LocalWorkers(Pool):
    def __init__(
        self, count: int | None, timeout_s: float, steps: Sequence[Step] = (), status: Status = SILENT
    ) -> None:
        super().__init__(timeout_s, steps, status)
        self._groups[False].seats = [Seat(_Child, on_device=False) for _ in range(count or available_cores())]
        # One more for the GPU, or each of the others would put its own copy of a model there.
        self._groups[True].seats = [Seat(_Child, on_device=True)]


class _Child:
    """A pool of one, so that its death breaks nothing shared."""

    def __init__(self) -> None:
        from pebble import ProcessPool

        self._pool = ProcessPool(1, initializer=_start_worker, context=multiprocessing.get_context("spawn"))

    def run(self, task: Callable[[], Any]) -> Future[Any]:
        answer: Future[Any] = Future()
        try:
            # Without pebble's own time-out, which follows the wall clock and so fires when a laptop wakes.
            self._pool.schedule(task).add_done_callback(partial(_pass_on, answer))
        except RuntimeError:
            answer.set_exception(Died("while it was idle"))
        return answer

    def stop(self) -> None:
        self._pool.stop()
        self._pool.join()


def _pass_on(answer: Future[Any], done: Future[Any]) -> None:
    from pebble import ProcessExpired

    try:
        answer.set_result(done.result())
    except (ProcessExpired, BrokenProcessPool) as error:
        answer.set_exception(Died(f"exit code {getattr(error, 'exitcode', 'unknown')}"))
    except BaseException as error:
        answer.set_exception(error)


def _start_worker() -> None:
    os.environ.update(ONE_THREAD_EACH)
    # The pool's SIGTERM can reach a worker that is already exiting, whose Python would then complain of it.
    atexit.register(signal.signal, signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
