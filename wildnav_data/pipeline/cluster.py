"""The executor on a Ray cluster: named tasks for CPU stages, and a pool of actors for the models on GPUs.

Ray places, retries and autoscales them. This adds time-outs, a bound on the work in flight, and keeps work off nodes
that have not passed the inspection. Only names travel through Ray, so no frame can reach its spill folder.
"""

import faulthandler
import functools
import math
import os
import pickle
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import ActorUnavailableError, LocalRayletDiedError, NodeDiedError, OutOfMemoryError, RayError

from wildnav_data.pipeline.executor import (
    GPU_TASKS,
    MIN_PATIENCE_S,
    NETWORK_TASKS,
    SETUP_FACTOR,
    Call,
    Died,
    Executor,
    NodeLost,
    Pool,
    Process,
    Queue,
    Resources,
    Status,
    Worker,
    WorkerPool,
    WorkersLost,
    crashed,
    hung,
    unpack,
)
from wildnav_data.pipeline.nodes import RUNTIME_ENV, Inspection, Nodes, execute_in, live_nodes
from wildnav_data.pipeline.worker import LOADING, SetupFailed
from wildnav_format.errors import UsageError

RETRIES = 2
"""Of a task whose worker died."""
MAX_LOST_NODES = 10
"""A task that was on this many nodes as they died may be the cause."""
DEMAND = 2
"""Work is asked for up to this multiple of the present nodes, so that the autoscaler adds more."""
MAX_DECODER_CPUS = 8
"""For each GPU."""
IDLE_S = 120
"""An actor that is idle this long gives its GPU back."""
NOTE_AFTER_S = 20
_NODE_LABEL, _GROUP_LABEL = "ray.io/node-id", "ray.io/node-group"


class RayExecutor(Executor):
    """The process has joined the cluster already."""

    def __init__(self, timeout_s: float, inspection: Inspection, status: Status, uses_gpus: bool = True) -> None:
        super().__init__(timeout_s)
        self._nodes, self._is_inspected = Nodes(inspection, status), False
        patience_s = max(MIN_PATIENCE_S, timeout_s)
        self._actors = _Actors(self.post, self._nodes, _Patience("GPU" if uses_gpus else "CPU", patience_s, status))
        self.pools = {
            Queue.CPU: _Tasks(self.post, self._nodes, _Patience("CPU", patience_s, status), takes_cpus=True),
            Queue.GPU: self._actors,
            Queue.NETWORK: _Tasks(self.post, self._nodes, _Patience("CPU", patience_s, Status()), takes_cpus=False),
        }

    def reserve(self, resources: list[Resources]) -> None:
        if self._is_inspected and not resources:  # as for each video after the first
            return
        nodes, may_grow = self._nodes.alive, _may_grow()
        if not any(node.cpus for node in nodes) and not may_grow:
            raise UsageError("The Ray cluster has no CPUs. Add a node with `ray start --address HOST:PORT`.")
        cpus = max((each.cpus for each in resources), default=0)
        if all(node.cpus < cpus for node in nodes) and not may_grow:
            raise UsageError(f"A stage needs {cpus} CPUs, and no node of the Ray cluster has so many.")
        # All models share each GPU's actor, which keeps the GPU busy whichever of them has the most work.
        if gpus := min(1, sum(each.gpus for each in resources)):
            self._actors.gpus_each = max(gpus, self._actors.gpus_each)
            if self._actors.uses_gpus and not any(node.gpus for node in nodes) and not may_grow:
                raise UsageError(
                    "These settings need a GPU, and the Ray cluster has none. Add one, or use --profile cpu."
                )
        if not self._is_inspected:
            self._nodes.start()
            self._is_inspected = True

    def __exit__(self, *_: object) -> None:
        self._nodes.stop()
        super().__exit__()


def _may_grow() -> bool:
    """Whether KubeRay or `ray up` made the cluster. Their autoscaler does not tell drivers what it could add."""
    return any(_GROUP_LABEL in node["Labels"] for node in ray.nodes())


class _Patience:
    """Work waits for as long as others hold the cluster, but not for ever for a kind of node that it lacks."""

    def __init__(self, resource: str, limit_s: float, status: Status) -> None:
        self.resource, self.limit_s, self._status = resource, limit_s, status
        self._present_at = self._served_at = time.monotonic()
        self._has_said = False

    def check(self, now: float, is_present: bool, is_served: bool) -> None:
        self._present_at = now if is_present else self._present_at
        self._served_at = now if is_served else self._served_at
        if now - self._present_at > self.limit_s:
            raise WorkersLost(
                f"The Ray cluster gave this run no {self.resource} for {self.limit_s:.0f} s: no node that has one is "
                "left. Nothing is lost; run it again when there is one."
            )
        if now - self._served_at > NOTE_AFTER_S and not self._has_said:
            self._has_said = True
            self._status.note(f"Waiting for a {self.resource} of the cluster. `ray status` shows what holds them.")


def _avoiding(node_ids: frozenset[str]) -> dict[str, str]:
    return {_NODE_LABEL: f"!in({','.join(sorted(node_ids))})"} if node_ids else {}


def _death(error: RayError) -> Died:
    """Ray's own account runs to a page."""
    if isinstance(error, NodeDiedError | LocalRayletDiedError | ActorUnavailableError):
        return NodeLost("its node was lost")
    return Died("its node ran out of memory" if isinstance(error, OutOfMemoryError) else type(error).__name__)


class _Tasks(Pool):
    def __init__(self, post: Callable[[Any], None], nodes: Nodes, patience: _Patience, takes_cpus: bool) -> None:
        super().__init__(post)
        self._nodes, self.patience, self._takes_cpus = nodes, patience, takes_cpus
        self._submitted: dict[Call, tuple[Any, frozenset[str]]] = {}
        """Each one's reference, and the nodes that it avoids."""
        self._recalled: set[Call] = set()
        self._first_cpu: Future[Any] | None = None

    @property
    def slots(self) -> int:
        nodes = self._nodes.approved
        return sum(node.cpus for node in nodes) if self._takes_cpus else NETWORK_TASKS

    def try_start(self, call: Call) -> bool:
        limit = DEMAND * self.slots + 1 if self._takes_cpus else self.slots
        if len(self.running) >= limit:
            return False
        cpus, avoided = call.task.resources.cpus, self._nodes.unapproved_ids
        timed = partial(_execute_timed, str(Path.cwd()), pickle.dumps(call.task.call), max(cpus, 1), call.timeout_s)
        approved = {node.id[:8] for node in self._nodes.approved}
        reference = _remote_function(call.task.name, cpus, avoided).remote(approved, pickle.dumps(timed))
        self._submitted[call] = reference, avoided
        reference.future().add_done_callback(lambda done: self.post(partial(self._on_answer, call, done)))
        return True

    def review(self, now: float) -> None:
        # Ray's retries avoid the nodes that were unchecked at the first try, even when only those are left.
        approved = {node.id for node in self._nodes.approved if node.cpus or not self._takes_cpus}
        for call, (reference, avoided) in self._submitted.items():
            if approved and approved <= avoided and call not in self._recalled:
                self._recalled.add(call)
                ray.cancel(reference, force=True)
        is_idle = not (self.running or self.backlog)
        if self._takes_cpus and not is_idle and not self._first_cpu:
            # Ray does not say when a task starts, so an empty one shows whether the cluster has room.
            self._first_cpu = _remote_function("wait_for_cpu", 1, frozenset()).remote(set(), b"").future()
        is_present = is_idle or any(node.cpus for node in self._nodes.approved)
        has_room = self._first_cpu is None or self._first_cpu.done()
        self.patience.check(now, is_present, is_idle or (is_present and has_room))

    def close(self) -> None:
        for reference, _ in self._submitted.values():
            ray.cancel(reference, force=True)

    def _on_answer(self, call: Call, done: Future[tuple[str, bytes | None]]) -> None:
        del self._submitted[call]
        was_recalled = call in self._recalled
        self._recalled.discard(call)
        if done.exception() and was_recalled:
            self.retry(call)
            return
        if isinstance(error := done.exception(), RayError):
            death = _death(error)
            call.deaths += 1
            is_blamed = not isinstance(death, NodeLost) or call.deaths >= MAX_LOST_NODES
            self.finish(call, crashed(death)) if is_blamed else self.retry(call)
            return
        node_id, packed = done.result()
        if packed is None:  # a node that has just joined, and is avoided from now on until it has passed
            if all(node.id != node_id for node in self._nodes.alive):
                self._nodes.alive = live_nodes()
            self.retry(call)
            return
        answer: Future[Any] = Future()
        unpack(packed, answer)
        if isinstance(error := answer.exception(), SetupFailed) and len(self._nodes.approved) > 1:
            self._nodes.exclude(node_id, f"could not load a model: {error}")
            self.retry(call)
        else:
            self.finish(call, error, None if error else answer.result())


@functools.lru_cache(maxsize=256)
def _remote_function(name: str, cpus: int, avoided: frozenset[str]) -> Any:
    # Ray sends a nested function's code along, so a node that lacks wildnav can still decline.
    def stage(approved: set[str], pickled: bytes) -> tuple[str, bytes | None]:
        node_id = ray.get_runtime_context().get_node_id()
        return node_id, pickle.loads(pickled)() if node_id[:8] in approved else None

    stage.__name__ = stage.__qualname__ = name
    remote = ray.remote(num_cpus=cpus, max_retries=RETRIES, runtime_env=RUNTIME_ENV, label_selector=_avoiding(avoided))
    return remote(stage).options(name=name)


def _execute_timed(folder: str, call: bytes, threads: int, timeout_s: float) -> bytes:
    """In the worker, since the driver cannot tell a task that hangs from one that waits in Ray's queue."""
    answers: list[bytes] = []
    work = threading.Thread(target=lambda: answers.append(execute_in(folder, call, threads)), daemon=True)
    work.start()
    spent_s = 0.0
    try:
        while work.is_alive() and spent_s < timeout_s:
            # A hang that holds the interpreter's lock stops this loop too.
            faulthandler.dump_traceback_later(max(timeout_s, MIN_PATIENCE_S), exit=True, file=sys.__stderr__ or 2)
            work.join(1)
            spent_s += 1 / SETUP_FACTOR if LOADING.locked() else 1
    finally:
        faulthandler.cancel_dump_traceback_later()
    if answers:
        return answers[0]
    # Only the process's end stops that thread. Ray repeats a task that has come here meanwhile.
    threading.Timer(1, os._exit, [1]).start()
    return pickle.dumps((None, hung(timeout_s)))


class _Actors(WorkerPool):
    def __init__(self, post: Callable[[Any], None], nodes: Nodes, patience: _Patience) -> None:
        super().__init__(post, GPU_TASKS)
        self._nodes, self.patience = nodes, patience
        self.uses_gpus = patience.resource == "GPU"
        self.gpus_each = 0.0

    def max_workers(self) -> int:
        if not self.uses_gpus:  # a large model on the CPU takes gigabytes
            return max(1, len(self._nodes.approved))
        room = sum(node.gpus for node in self._nodes.approved) * int(1 / (self.gpus_each or 1))
        return max(1, DEMAND * room)

    def spawn(self) -> Process:
        placement: dict[str, Any] = (
            {"num_gpus": self.gpus_each} if self.uses_gpus else {"scheduling_strategy": "SPREAD"}
        )
        return _Actor(self._nodes.unapproved_ids, num_cpus=self._cpus_each(), **placement)

    def threads_for(self, call: Call) -> int:
        return max(1, math.ceil(self._cpus_each() / GPU_TASKS))

    def review(self, now: float) -> None:
        approved, is_idle = {node.id for node in self._nodes.approved}, not (self.backlog or self.running)
        for worker in list(self.workers):
            actor = worker.process
            assert isinstance(actor, _Actor)
            actor.admit(approved)
            is_unneeded = not (self.backlog or worker.deadlines) and (
                now - worker.idle_since > IDLE_S or not actor.node_id
            )
            is_misplaced = not actor.node_id and not approved.isdisjoint(actor.avoided)  # it could go there now
            if is_unneeded or is_misplaced or (actor.node_id and self._nodes.is_left_out(actor.node_id)):
                self.stop(worker)
        super().review(now)
        is_present = is_idle or any(node.gpus or not self.uses_gpus for node in self._nodes.approved)
        self.patience.check(now, is_present, is_idle or any(each.process.started.done() for each in self.workers))

    def on_failed_start(self, worker: Worker, error: BaseException | None) -> None:
        assert isinstance(worker.process, _Actor)
        if worker.process.node_id and not isinstance(error, NodeLost):
            self._nodes.exclude(worker.process.node_id, f"could not load a model: {error}")
        super().on_failed_start(worker, error)

    def _cpus_each(self) -> int:
        """For decoding ahead of the GPU: up to half of a node's, so that the CPU stages go on."""
        shares = [node.cpus * self.gpus_each / node.gpus / 2 for node in self._nodes.approved if node.gpus]
        return min(MAX_DECODER_CPUS, int(min(shares))) if shares and self.uses_gpus else 0


class _Actor:
    """Its calls share a process, so the pool and not Ray repeats them after a death: each alone, to find the cause."""

    def __init__(self, avoided: frozenset[str], **options: Any) -> None:
        self.avoided, options["label_selector"] = avoided, _avoiding(avoided)
        self._handle = (
            _actor_class().options(max_concurrency=GPU_TASKS + 1, runtime_env=RUNTIME_ENV, **options).remote()
        )
        self._placed = self._handle.node_id.remote().future()
        self.started: Future[None] = Future()

    @property
    def node_id(self) -> str | None:
        return self._placed.result() if self._placed.done() and not self._placed.exception() else None

    def admit(self, approved: set[str]) -> None:
        if self._placed.done() and not self.started.done():
            if error := self._placed.exception():
                self.started.set_exception(_death(error))
            elif self.node_id in approved:
                self.started.set_result(None)

    def run(self, name: str, call: bytes, threads: int) -> Future[Any]:
        answer: Future[Any] = Future()

        def pass_on(done: Future[bytes]) -> None:
            if not isinstance(error := done.exception(), RayError):
                unpack(done.result(), answer)
            elif "node has died" in str(error) or "node was terminated" in str(error):
                answer.set_exception(NodeLost("its node was lost"))
            else:
                answer.set_exception(_death(error))

        pickled = pickle.dumps(partial(execute_in, str(Path.cwd()), call, threads))
        self._handle.run.options(name=name).remote(pickled).future().add_done_callback(pass_on)
        return answer

    def stop(self) -> None:
        ray.kill(self._handle)


@functools.cache
def _actor_class() -> Any:
    # Nested, like the tasks' function.
    class ModelWorker:
        def node_id(self) -> str:
            return ray.get_runtime_context().get_node_id()

        def run(self, pickled: bytes) -> bytes:
            return pickle.loads(pickled)()

    ModelWorker.__qualname__ = ModelWorker.__name__
    return ray.remote(ModelWorker)
