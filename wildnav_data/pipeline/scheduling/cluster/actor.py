"""Running a task on a given node. Tasks and answers travel as plain pickles, so errors arrive as they were raised."""

import os
import pickle
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import OutOfMemoryError, RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from wildnav_data.pipeline.scheduling.cluster.nodes import NAMESPACE, Claim, Node, actor_name
from wildnav_data.pipeline.scheduling.seats import ONE_THREAD_EACH, Died


class Actor:
    """A Process. Ray neither restarts it nor repeats its tasks: the pool decides that. It dies with the driver."""

    def __init__(self, run: str, node: Node, claim: Claim) -> None:
        self._handle = _REMOTE_WORKER.options(
            name=actor_name(run, node, claim),
            namespace=NAMESPACE,
            num_cpus=claim.cpus,
            num_gpus=claim.gpus,
            **_placed_on(node),
        ).remote()

    def run(self, task: Callable[[], Any]) -> Future[Any]:
        return _answer(self._handle.run.remote(pickle.dumps(task), str(Path.cwd())))

    def stop(self) -> None:
        ray.kill(self._handle)


def run_once(node: Node, task: Callable[[], Any], timeout_s: float) -> Any:
    """For a quick look. It declares no CPU, so it also runs on a node that is full."""
    # Ray sends a lambda's code along, so a node without this module answers with an ImportError.
    call = ray.remote(lambda pickled: pickle.loads(pickled)()).options(num_cpus=0, max_retries=0, **_placed_on(node))
    result = call.remote(pickle.dumps(partial(_execute, pickle.dumps(task), str(Path.cwd()))))
    try:
        return _answer(result).result(timeout_s)
    except TimeoutError:
        ray.cancel(result, force=True)
        raise


class Worker:
    """Its process lasts, so what a task loads is there for the next."""

    def run(self, task: bytes, folder: str) -> bytes:
        return _execute(task, folder)


_REMOTE_WORKER: Any = ray.remote(Worker)


def _placed_on(node: Node) -> dict[str, Any]:
    return {
        "scheduling_strategy": NodeAffinitySchedulingStrategy(node.id, soft=False),
        "runtime_env": {"env_vars": ONE_THREAD_EACH},
        "enable_task_events": False,
    }


def _execute(task: bytes, folder: str) -> bytes:
    with suppress(OSError):
        os.chdir(folder)  # settings may name a model by a path from the driver's folder
    try:
        return pickle.dumps((pickle.loads(task)(), None))
    except Exception as error:
        trace = vars(error)["traceback"] = traceback.format_exc()
        try:
            pickle.loads(failure := pickle.dumps((None, error)))
        except Exception:
            return pickle.dumps((None, RuntimeError(trace)))
        return failure


def _answer(result: "ray.ObjectRef") -> Future[Any]:
    answer: Future[Any] = Future()

    def pass_on(done: Future[bytes]) -> None:
        try:
            value, error = pickle.loads(done.result())
        except RayError as death:
            value, error = None, Died(_how(death))
        except Exception as unreadable:
            value, error = None, unreadable
        answer.set_exception(error) if error else answer.set_result(value)

    result.future().add_done_callback(pass_on)
    return answer


def _how(death: RayError) -> str:
    """Ray's own account runs to a page."""
    if isinstance(death, OutOfMemoryError):
        return "its node ran out of memory"
    return f"Ray reports {type(death).__name__}"
