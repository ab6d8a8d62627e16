"""wildnav-flows serve: the deployments, and the Prefect server, which is the user's or our own on loopback."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from prefect import get_client
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.deployments.runner import RunnerDeployment
from prefect.runner import Runner
from prefect.schedules import Cron
from prefect.settings import PREFECT_API_AUTH_STRING, PREFECT_API_URL, PREFECT_UI_URL, temporary_settings
from prefect.types.entrypoint import EntrypointType

from wildnav_data.builder.teacher import teacher_server
from wildnav_data.builder.workers import cluster_address
from wildnav_data.cli.terminal import say
from wildnav_flows.factory.flows import build_city, build_options, reprocess, sweep_inbox
from wildnav_flows.longtail import longtail
from wildnav_flows.options import Installation
from wildnav_flows.training import train
from wildnav_format.errors import UsageError

POLL_S = 3
"""Prefect's 10 s are a long time to look at a run that has not started."""
LOOPBACK = "127.0.0.1"


@dataclass(frozen=True, slots=True)
class Defaults:
    """The values that the forms open with, and the sweep's schedule."""

    dataset: str | None
    inbox: str | None
    config: str | None
    cron: str
    timezone: str
    settle_minutes: float | None


def run_serve(defaults: Defaults, installation: Installation, home: Path, port: int) -> None:
    installation.export()
    # Now, and not in the first night's sweep.
    addresses = build_options([], "", "", use_teacher=bool(installation.teacher))
    teacher_server(addresses)
    cluster_address(addresses)
    served = deployments(defaults, has_teacher=bool(installation.teacher))
    with nullcontext() if PREFECT_API_URL.value() else own_server(home, port):
        check_reachable()
        runner = Runner(name="wildnav", query_seconds=POLL_S)
        for deployment in served:
            runner.add_deployment(deployment)
        # On SIGTERM the runner cancels its runs and pauses the schedule. Ctrl-C should do the same.
        signal.signal(signal.SIGINT, runner.handle_sigterm)
        say(f"Serving {', '.join(deployment.name for deployment in served)}.")
        if defaults.inbox:
            say(f"{defaults.inbox} is swept into {defaults.dataset} at '{defaults.cron}' ({defaults.timezone}).")
        say(f"Open {PREFECT_UI_URL.value()}/deployments. Ctrl-C stops.", "bold")
        asyncio.run(runner.start())


def deployments(defaults: Defaults, has_teacher: bool) -> list[RunnerDeployment]:
    values = {
        "dataset": defaults.dataset,
        "datasets": [defaults.dataset] if defaults.dataset else None,
        "inbox": defaults.inbox,
        "config": defaults.config,
        "settle_minutes": defaults.settle_minutes,
        "use_teacher": has_teacher,
    }

    def deploy(flow: Any, *prefilled: str, **options: Any) -> RunnerDeployment:
        parameters = {name: values[name] for name in prefilled if values[name] is not None}
        return flow.to_deployment(
            flow.name, parameters=parameters, entrypoint_type=EntrypointType.MODULE_PATH, **options
        )

    try:
        nightly = [Cron(defaults.cron, timezone=defaults.timezone, slug="nightly")] if defaults.inbox else []
        # A sweep that is due while the last one runs is dropped: the next one finds the same files.
        alone = ConcurrencyLimitConfig(limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW)
        sweep = deploy(sweep_inbox, *(values.keys() - {"datasets"}), schedules=nightly, concurrency_limit=alone)
    except ValueError:
        raise UsageError(
            f"'{defaults.cron}' in '{defaults.timezone}' is no schedule. Give --cron five fields, such as "
            "'0 2 * * *', and --timezone a name such as Europe/Lisbon."
        ) from None
    return [
        deploy(build_city, "dataset", "config", "use_teacher"),
        sweep,
        deploy(reprocess, "dataset", "config", "use_teacher"),
        deploy(train, "datasets"),
        deploy(longtail, "dataset"),
    ]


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
                [sys.executable, "-m", "wildnav_flows.tethered", f"--host={LOOPBACK}", f"--port={port}"],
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
