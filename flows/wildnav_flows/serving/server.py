"""The Prefect server that `serve` talks to: the user's, or one of its own on loopback."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from prefect import get_client
from prefect.settings import PREFECT_API_AUTH_STRING, PREFECT_API_URL, PREFECT_UI_URL, temporary_settings

from wildnav_format.errors import UsageError

LOOPBACK = "127.0.0.1"


def check_reachable() -> None:
    if fault := _fault():
        raise UsageError(
            f"The Prefect server that PREFECT_API_URL names cannot be used ({type(fault).__name__}). Start it, check "
            "PREFECT_API_AUTH_STRING or PREFECT_API_KEY, or unset the URL in the environment and in Prefect's profile."
        )


@contextmanager
def own_server(home: Path, port: int) -> Iterator["subprocess.Popen[bytes]"]:
    """Within it, Prefect's client and the runs that it starts talk to this server."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        lock = FileLock(home / "serve.lock", timeout=0).acquire()
    except Timeout:
        raise UsageError(f"Another `wildnav-flows serve` is using {home}. Stop it, or give another --home.") from None
    origin, log = f"http://{LOOPBACK}:{port}", home / "server.log"
    with lock:
        _check_free(port)
        with (
            log.open("wb") as log_file,
            subprocess.Popen(
                [sys.executable, "-m", "wildnav_flows.serving.tethered", f"--host={LOOPBACK}", f"--port={port}"],
                env=os.environ | _server_settings(home, origin),
                stdin=subprocess.PIPE,
                stdout=log_file,
                stderr=subprocess.STDOUT,
                # Out of reach of Ctrl-C, so that it can still record how the runs ended.
                start_new_session=True,
            ) as server,
            temporary_settings({PREFECT_API_URL: f"{origin}/api", PREFECT_UI_URL: origin}),
        ):
            while _fault():
                if server.poll() is not None:
                    raise ChildProcessError(f"The Prefect server did not start. {log} says why.")
                time.sleep(0.5)
            yield server


def _server_settings(home: Path, origin: str) -> dict[str, str]:
    password = PREFECT_API_AUTH_STRING.value()
    return {
        "PREFECT_HOME": str(home),
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_SERVER_UI_API_URL": "/api",
        # By default the UI is unpacked among the installed packages, which may be read-only.
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home / "ui"),
        # By default any page that is open in the user's browser may start runs.
        "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": origin,
        "PREFECT_SERVER_CSRF_PROTECTION_ENABLED": "true",
        # In memory, a restart during a sweep would forget to give its place to the next one.
        "PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": "prefect.server.concurrency.lease_storage.filesystem",
        **({"PREFECT_SERVER_API_AUTH_STRING": password} if password else {}),
    }


def _check_free(port: int) -> None:
    """Or the deployments would be registered with whatever answers there."""
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError as error:
        raise UsageError(
            f"Port {port} cannot be used ({os.strerror(error.errno or 0)}). Give another --port, or set "
            "PREFECT_API_URL to use a Prefect server that is already running."
        ) from None


def _fault() -> Exception | None:
    try:
        with get_client(sync_client=True) as client:
            client.hello()
    except Exception as error:
        return error
    return None
