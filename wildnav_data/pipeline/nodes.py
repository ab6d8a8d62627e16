"""Joins a Ray cluster, and checks that each node runs the driver's code and sees the driver's files."""

import hashlib
import logging
import math
import os
import pickle
import re
import signal
import socket
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from functools import cache, partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from wildnav_data.io.paths import Location
from wildnav_data.io.store import Store
from wildnav_data.pipeline.executor import Status, execute, unpack
from wildnav_data.pipeline.worker import ONE_THREAD_EACH
from wildnav_data.video.files import file_version, open_file
from wildnav_data.video.sources import is_folder
from wildnav_format.errors import SourceError, UsageError

AUTO = "auto"
CONTACT_TIMEOUT_S = 10
WATCH_S = 2
RECHECK_S = 30
SAMPLE = 100
"""A node opens this many sources spread over the run, and one in each of this many folders."""
HEAD_BYTES = 1 << 16
ANSWER_S = 180
PACKAGES = ("wildnav_data", "wildnav_format", "wildnav_sim")
SHARING = "Mount the same disk at the same path on every node, or use an object store that each can reach."
RUNTIME_ENV = {"env_vars": ONE_THREAD_EACH}
_HOST_AND_PORT = re.compile(r"(?P<host>[\w.-]+|\[[0-9a-fA-F:.]+\]):(?P<port>[0-9]{1,5})", re.ASCII)
_joining = threading.Lock()
_joined: set[str] = set()


def checked_address(given: str) -> str:
    """HOST:PORT, or `auto` for Ray's own search of this machine."""
    address, origin = given.strip(), "--ray"
    if address == AUTO and os.environ.get("RAY_ADDRESS"):
        address, origin = os.environ["RAY_ADDRESS"], "With --ray auto, RAY_ADDRESS"
    parts = _HOST_AND_PORT.fullmatch(address)
    if address != AUTO and not (parts and 0 < int(parts["port"]) < 65536):
        raise UsageError(
            f"{origin} takes the HOST:PORT that `ray start --head` printed, such as 10.0.0.1:6379, or auto. wildnav "
            "starts no cluster, and does not go through ray:// or the dashboard; run it on one of the nodes."
        )
    if find_spec("ray") is None:
        raise UsageError("--ray needs Ray. Install wildnav[ray], here and on every node.")
    return address


def join(address: str) -> None:
    """`ray.init` alone would retry a dead address for minutes. Runs share the one connection of their process."""
    if parts := _HOST_AND_PORT.fullmatch(address):
        try:
            socket.create_connection((parts["host"].strip("[]"), int(parts["port"])), CONTACT_TIMEOUT_S).close()
        except (OSError, UnicodeError) as error:
            raise UsageError(
                f"No Ray cluster answers at {address} ({error}). Start one with `ray start --head`, or leave out --ray."
            ) from None
    # Ray reads these on import. Without the first, any call after a disconnection would start a cluster.
    os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"
    # Under `uv run`, Ray would upload the current folder, videos and all, and install it anew for the workers.
    os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
    os.environ.setdefault("RAY_NUM_REDIS_GET_RETRIES", "2")
    os.environ.setdefault("RAY_DISABLE_FAILURE_SIGNAL_HANDLER", "1")
    import ray

    with _joining:
        if not ray.is_initialized():
            _connect(address)
            _joined.clear()
            _joined.add(address)
        elif address not in {AUTO, *_joined, own := ray.get_runtime_context().gcs_address}:
            raise UsageError(f"This process has already joined the Ray cluster at {own}, so it cannot use {address}.")


def _connect(address: str) -> None:
    import ray

    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address, logging_level=logging.CRITICAL, log_to_driver=False)
    except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise UsageError(
            f"The Ray cluster at {address} could not be joined: {' '.join(str(error).split())}\nCheck the port (the "
            "head's, usually 6379) and the token, and that this machine is a node of the cluster. It can be one that "
            "takes no work: `ray start --address HOST:PORT --num-cpus 0 --num-gpus 0`."
        ) from None
    finally:
        # Ray puts in its own, and Prefect cancels a run through this one.
        if on_sigterm is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_sigterm)


class SharedFolder(NamedTuple):
    """One that workers read and write, wherever they are."""

    what: str
    store: Store
    scratch: str = ""
    """The prefix under which a passing file does no harm."""


class Node(NamedTuple):
    id: str
    name: str
    cpus: int
    gpus: int


class Inspection:
    """The same path can be another disk, and the same version other code."""

    def __init__(self, folders: Sequence[SharedFolder], paths: Sequence[Location], models: Callable[[], str]) -> None:
        """`models` gives a fingerprint that covers the model files and plugins that the settings name."""
        by_folder = {path.parent: path for path in paths}
        spread = paths[:: max(1, math.ceil(len(paths) / SAMPLE))]
        self._sample = list(dict.fromkeys([*list(by_folder.values())[:SAMPLE], *spread]))
        self._folders, self._models = folders, models

    def fault(self, node: Node) -> str | None:
        """Completes a sentence that begins with the node's name."""
        from ray.exceptions import RayError

        try:
            return _code_fault(node) or self._folder_fault(node) or self._source_fault(node)
        except TimeoutError:
            return f"gave no answer in {ANSWER_S} s. Check its mounts and its Ray logs."
        except RayError as error:
            return f"could not run a task (Ray reports {type(error).__name__}). Check its Ray logs."
        except Exception as error:
            return f"could not be checked: {error}"

    def _folder_fault(self, node: Node) -> str | None:
        name, content = f".{uuid.uuid4().hex}.marker", uuid.uuid4().bytes
        with ExitStack() as cleaning:
            for folder in self._folders:
                cleaning.callback(folder.store.delete_file, folder.scratch + name)
                with folder.store.create(folder.scratch + name) as file:
                    file.write(content)
            return _run_on(node, partial(_find_markers, self._folders, name, content))

    def _source_fault(self, node: Node) -> str | None:
        if _run_on(node, self._models) != self._models():
            return f"does not see the model files or plugins that the settings name as this machine does. {SHARING}"
        here, there = _file_heads(self._sample), _run_on(node, partial(_file_heads, self._sample))
        for path, own, theirs in zip(self._sample, here, there, strict=True):
            # A file that is changing or gone here too fails alone, as it does without a cluster.
            if own and own != theirs and [own] == _file_heads([path]):
                return f"does not see the source {path}, or sees another file there. {SHARING}"
        return None


class Nodes:
    """Follows the cluster's nodes. Only those that passed the inspection get work."""

    def __init__(self, inspection: Inspection, status: Status) -> None:
        self._inspection, self._status = inspection, status
        self.alive = live_nodes()
        self._passed: set[str] = set()
        self._checks: dict[str, Future[str | None]] = {}
        self._faults: dict[str, tuple[str, float]] = {}
        """By node, with the time at which it is checked again."""
        self._stopped = threading.Event()

    @property
    def approved(self) -> list[Node]:
        return [node for node in self.alive if node.id in self._passed]

    @property
    def unapproved_ids(self) -> frozenset[str]:
        return frozenset(node.id for node in self.alive) - self._passed

    @property
    def _workable(self) -> list[Node]:
        """A node without resources is to take no work, though Ray would give it tasks that declare none."""
        return [node for node in self.alive if node.cpus or node.gpus]

    def start(self) -> None:
        """What fails now is an error; later it costs only that node."""
        with self._status.waiting("Checking the cluster's nodes"):
            checks = {node: self._inspect(node) for node in self._workable}
            faults = [f"The cluster's {node.name} {check.result()}" for node, check in checks.items() if check.result()]
        if faults:
            raise UsageError(faults[0] + f" In all, {len(faults)} of {len(checks)} nodes failed." * (len(faults) > 1))
        self._passed = {node.id for node in checks}
        threading.Thread(target=self._watch, daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def is_left_out(self, node_id: str) -> bool:
        return node_id in self._faults and node_id not in self._passed

    def exclude(self, node_id: str, fault: str) -> None:
        """Until it is checked again."""
        self._passed.discard(node_id)
        if fault != self._faults.get(node_id, ("",))[0]:
            name = next((node.name for node in self.alive if node.id == node_id), f"node {node_id[:8]}")
            self._status.note(f"The cluster's {name} is left out for now, since it {fault}")
        self._faults[node_id] = fault, time.monotonic() + RECHECK_S

    def _inspect(self, node: Node) -> Future[str | None]:
        """In a thread that neither Ctrl-C nor the other nodes wait for."""
        fault: Future[str | None] = Future()
        threading.Thread(target=lambda: fault.set_result(self._inspection.fault(node)), daemon=True).start()
        return fault

    def _watch(self) -> None:
        from ray.exceptions import RayError

        while not self._stopped.wait(WATCH_S):
            with suppress(RayError):  # a head that is slow to answer is asked again
                alive = live_nodes()
                for node in set(self.approved) - set(alive):
                    self._status.note(f"The cluster's {node.name} is gone. Its work goes to the others.")
                self.alive = alive
            for node in self._workable:
                if (check := self._checks.get(node.id)) and check.done():
                    fault = self._checks.pop(node.id).result()
                    self.exclude(node.id, fault) if fault else self._passed.add(node.id)
                elif not (check or node.id in self._passed or self._faults.get(node.id, ("", 0))[1] > time.monotonic()):
                    self._checks[node.id] = self._inspect(node)


def live_nodes() -> list[Node]:
    import ray

    return [
        Node(
            node["NodeID"],
            f"node {node['NodeManagerHostname']} ({node['NodeManagerAddress']}, {node['NodeID'][:8]})",
            int(node["Resources"].get("CPU", 0)),
            int(node["Resources"].get("GPU", 0)),
        )
        for node in ray.nodes()
        if node["Alive"]
    ]


def execute_in(folder: str, call: bytes, threads: int) -> bytes:
    with suppress(OSError):
        os.chdir(folder)  # settings may name a model by a path from the driver's folder
    return execute(call, threads)


def _run_on(node: Node, call: Callable[[], Any]) -> Any:
    """It declares no CPU, so it also runs on a node that is full."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    # Ray sends a lambda's code along, so a node without this module answers with an ImportError.
    function = ray.remote(lambda pickled: pickle.loads(pickled)()).options(
        name="check_node",
        num_cpus=0,
        max_retries=0,
        runtime_env=RUNTIME_ENV,
        scheduling_strategy=NodeAffinitySchedulingStrategy(node.id, soft=False),
    )
    reference = function.remote(pickle.dumps(partial(execute_in, str(Path.cwd()), pickle.dumps(call), 1)))
    answer: Future[Any] = Future()
    try:
        unpack(reference.future().result(ANSWER_S), answer)
    except TimeoutError:
        ray.cancel(reference, force=True)
        raise
    return answer.result()


def _code_fault(node: Node) -> str | None:
    remedy = f"Install wildnav {_code_identity()} there, as here, and restart its Ray."
    try:
        found = _run_on(node, _code_identity)
    except (ImportError, AttributeError) as error:
        return f"lacks wildnav, or has another version ({str(error).splitlines()[-1]}). {remedy}"
    return None if found == _code_identity() else f"runs wildnav {found}. {remedy}"


@cache
def _code_identity() -> str:
    """Two checkouts of one version can give different labels under the same fingerprints."""
    digest = hashlib.sha256()
    for spec in filter(None, map(find_spec, PACKAGES)):
        for path in sorted(Path(str(spec.origin)).parent.rglob("*")):
            if path.suffix in (".py", ".txt", ".csv"):
                digest.update(path.read_bytes())
    return f"{version('wildnav')} (code {digest.hexdigest()[:8]})"


def _find_markers(folders: Sequence[SharedFolder], name: str, content: bytes) -> str | None:
    for folder in folders:
        store, marker, where = folder.store, folder.scratch + name, f"{folder.what} ({folder.store.root})"
        try:
            if not (store.is_file(marker) and store.read(marker) == content):
                return f"does not see {where}. {SHARING}"
            store.put(marker, content, via=f"{marker}.part")
        except Exception as error:  # stores' errors have no common base
            return f"cannot use {where}: {error}. Check its permissions and credentials."
    return None


def _file_heads(paths: list[Location]) -> list[object]:
    """Each file's version, and a digest of its start."""

    def head(path: Location) -> object:
        with suppress(SourceError):
            if is_folder(path):  # of images
                return file_version(path)
            with open_file(path) as file:
                return file_version(path), hashlib.sha256(file.read(HEAD_BYTES)).digest()
        return None

    return list(map(head, paths))
