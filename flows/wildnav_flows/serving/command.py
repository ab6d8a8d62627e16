"""wildnav-flows serve."""

import asyncio
import signal
from contextlib import nullcontext
from pathlib import Path

from prefect.runner import Runner
from prefect.settings import PREFECT_API_URL, PREFECT_UI_URL

from wildnav_data.builder.teacher import teacher_server
from wildnav_data.builder.workers import cluster_address
from wildnav_data.cli.terminal import say
from wildnav_flows.factory.building import given_here
from wildnav_flows.installation import Installation
from wildnav_flows.serving.deployments import Defaults, deployments
from wildnav_flows.serving.server import check_reachable, own_server

POLL_S = 3
"""Prefect's 10 s are a long time to look at a run that has not started."""


def run_serve(defaults: Defaults, installation: Installation, home: Path, port: int) -> None:
    installation.export()
    # Now, and not in the first night's sweep.
    addresses = given_here([], "", "", use_teacher=bool(installation.teacher))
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
