"""A pool whose seats follow a cluster's nodes as they come, go and are wanted by other runs."""

import threading
import uuid
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from itertools import chain, zip_longest

from ray.exceptions import RayError

from wildnav_data.pipeline.scheduling.cluster.actor import Actor
from wildnav_data.pipeline.scheduling.cluster.inspection import Inspection
from wildnav_data.pipeline.scheduling.cluster.nodes import Claim, Device, Node, contested, live_nodes
from wildnav_data.pipeline.scheduling.pool import MIN_PATIENCE_S, Pool
from wildnav_data.pipeline.scheduling.seats import Seat, Step
from wildnav_data.pipeline.status import Status
from wildnav_data.pipeline.workers import WorkersLost
from wildnav_format.errors import UsageError

WATCH_S = 2
START_S = 10
CPU_TURN_S, DEVICE_TURN_S = 60, 600
"""Where runs take turns. Each is some twenty times what a new worker needs to load its models."""


class RayWorkers(Pool):
    """The process has joined the cluster already."""

    def __init__(
        self, timeout_s: float, steps: Sequence[Step], status: Status, device: Device, inspection: Inspection
    ) -> None:
        self._run_id, self._device, self._inspection = uuid.uuid4().hex, device, inspection
        self._seats: dict[Node, dict[Seat, Claim]] = {}
        self._has_company = False
        self._watcher: threading.Thread | None = None
        self._said_waiting: set[bool] = set()
        super().__init__(timeout_s, steps, status)

    def warm_up(self) -> None:
        nodes = self._useful_nodes()
        claims = [claim for node in nodes for claim in node.claims(self._device)]
        if all(claim.on_device for claim in claims):
            raise UsageError("The Ray cluster has no CPUs. Add a node with `ray start --address HOST:PORT`.")
        if self._device and not any(claim.on_device for claim in claims):
            raise UsageError(
                "These settings need a GPU, and the Ray cluster has none. Add a node with one, or use --profile cpu."
            )
        with self._status.waiting("Checking the cluster's nodes"):
            looks = {node: self._inspect(node) for node in nodes}
            faults = [f"The cluster's {node.name} {look.result()}" for node, look in looks.items() if look.result()]
        if faults:
            raise UsageError(faults[0] + f" In all, {len(faults)} of {len(nodes)} nodes failed." * (len(faults) > 1))
        self._events.put(partial(self._add, nodes))
        self._watcher = threading.Thread(target=self._watch, args=[set(nodes)], daemon=True)
        self._watcher.start()
        super().warm_up()

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        if self._watcher:
            self._watcher.join()

    def _useful_nodes(self) -> list[Node]:
        return [node for node in live_nodes() if node.claims(self._device)]

    def _inspect(self, node: Node) -> Future[str | None]:
        """In a thread that neither Ctrl-C nor the other nodes wait for."""
        fault: Future[str | None] = Future()

        def look() -> None:
            try:
                fault.set_result(self._inspection.fault(node))
            except Exception as error:
                fault.set_result(f"could not be checked: {error}")

        threading.Thread(target=look, daemon=True).start()
        return fault

    def _watch(self, known: set[Node]) -> None:
        while self._thread.is_alive():
            with suppress(RayError):  # a head that is slow to answer is asked again
                nodes = self._useful_nodes()
                self._events.put(partial(self._follow, set(nodes), contested(self._run_id, nodes)))
                for node in set(nodes) - known:
                    known.add(node)
                    self._inspect(node).add_done_callback(partial(self._admit, node))
            self._thread.join(WATCH_S)

    def _admit(self, node: Node, fault: Future[str | None]) -> None:
        if fault.result():
            self._status.note(f"The cluster's new {node.name} is left out, since it {fault.result()}")
        else:
            self._events.put(partial(self._add, [node]))

    # The rest runs in the pool's thread.

    def _add(self, nodes: list[Node]) -> None:
        for node in nodes:
            self._seats[node] = {self._seat(node, claim): claim for claim in node.claims(self._device)}
        # One of each node in turn, so that a small run spreads out.
        for seat in filter(None, chain(*zip_longest(*(self._seats[node] for node in nodes)))):
            self._groups[seat.on_device].seats.append(seat)

    def _seat(self, node: Node, claim: Claim) -> Seat:
        turn_s = DEVICE_TURN_S if claim.on_device else CPU_TURN_S
        return Seat(partial(Actor, self._run_id, node, claim), claim.on_device, node.name, START_S, turn_s)

    def _follow(self, alive: set[Node], contests: dict[str, tuple[bool, bool]]) -> None:
        self._has_company = bool(contests)
        for node in self._seats.keys() - alive:
            self._status.note(f"The cluster's {node.name} is gone. Its work goes to the others.")
            for seat in self._seats.pop(node):
                self._withdraw(seat)
        for node, seats in self._seats.items():
            for_cpus, for_gpus = contests.get(node.id, (False, False))
            for seat, claim in seats.items():
                seat.is_wanted = for_gpus if claim.gpus else for_cpus and claim.cpus > 0

    def _check_patience(self, on_device: bool, unserved_s: float) -> None:
        group = self._groups[on_device]
        kind = "GPU" if on_device and self._device == "gpu" else "CPU"
        patience_s = max(MIN_PATIENCE_S, self._timeout_s)
        if self._has_company:
            patience_s += DEVICE_TURN_S if on_device else CPU_TURN_S
        elif group.warming:
            patience_s = MIN_PATIENCE_S  # whatever else holds the cluster has not agreed to take turns
        if unserved_s > patience_s:
            why = "other work holds them all (see `ray status`)" if group.seats else "no node that has one is left"
            raise WorkersLost(
                f"The Ray cluster gave this run no {kind} for {patience_s:.0f} s: {why}. Nothing is lost; run it "
                f"again when there is room. {group.fault}".strip()
            )
        if unserved_s > 2 * START_S and on_device not in self._said_waiting:
            self._said_waiting.add(on_device)
            self._status.note(f"Waiting for a {kind} of the cluster, for up to {patience_s:.0f} s.")
