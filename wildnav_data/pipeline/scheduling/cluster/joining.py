"""Joining a cluster. `ray.init` would start one for "local" or no address, and retry a dead one for minutes."""

import logging
import os
import re
import signal
import socket
import threading
from importlib.util import find_spec

from wildnav_format.errors import UsageError

AUTO = "auto"
CONTACT_TIMEOUT_S = 10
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
    """Ray has one connection for a process. Runs share it, and it ends with the process."""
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
