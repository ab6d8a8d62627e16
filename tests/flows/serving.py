"""Runs `wildnav-flows serve` as a user does, and talks to its server over HTTP."""

import json
import logging
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
import time
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import httpx
import psutil
from wildnav_flows.cli import NO_TELEMETRY

from wildnav_sim.export import write_walk
from wildnav_sim.spec import WalkSpec
from wildnav_sim.walk import Walk

COMMAND = shutil.which("wildnav-flows", path=sysconfig.get_path("scripts"))
QUICK_CONFIG = "perceive: {detect: false, keep_faces: true}\nreconstruct: {pixels: 82944, points: 300}\n"
FINAL = ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")


def until(condition, timeout_s=500, poll_s=1):
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(poll_s)
    return value


def render(path, seed, seconds=11):
    spec = WalkSpec(seed, seconds, fov_deg=75, camera_height_m=1.5, width=384, height=216, fps=10, stops=False)
    write_walk(Walk.generate(spec), path)


def free_port():
    """Below those that the system hands out, or a connection could take it while the server starts."""
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", random.randrange(20_000, 32_000))) as listener:
            return listener.getsockname()[1]


def environment(root, **more):
    """Without the developer's own Prefect profile and server."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    own = {"PREFECT_HOME": str(root / "profile"), "PYTHONUTF8": "1"}
    # Blocks are much of the server's start, and a busy machine needs longer than 10 s for some queries.
    own |= {"PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false", "PREFECT_SERVER_DATABASE_TIMEOUT": "120"}
    return inherited | own | more


def wildnav_flows(root, *arguments, status=0, **env):
    result = subprocess.run(
        [COMMAND, *map(str, arguments)],
        env=environment(root, **env),
        cwd=root,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        timeout=1500,
    )
    assert result.returncode == status, result.stdout
    assert "Traceback" not in result.stdout, result.stdout
    return result.stdout


class Patient(httpx.HTTPTransport):
    """The server answers 503 while SQLite is locked, and Prefect's own clients then try again."""

    def handle_request(self, request):
        for _ in range(30):
            if (response := super().handle_request(request)).status_code != httpx.codes.SERVICE_UNAVAILABLE:
                break
            response.read()
            time.sleep(1)
        return response


class Served:
    def __init__(self, root, process, origin, log, login):
        self.root, self.process, self.origin, self.log = root, process, origin, log
        self.http = httpx.Client(
            base_url=f"{origin}/api", auth=login, timeout=120, trust_env=False, transport=Patient()
        )
        token = self.http.get("/csrf-token", params={"client": log.name}).json()["token"]
        self.http.headers.update({"Prefect-Csrf-Client": log.name, "Prefect-Csrf-Token": token})

    def post(self, path, **body):
        return self.http.post(path, json=body).raise_for_status().json()

    def deployment(self, name):
        return self.http.get(f"/deployments/name/{name}/{name}").raise_for_status().json()

    def start(self, name, **parameters):
        return self.post(f"/deployments/{self.deployment(name)['id']}/create_flow_run", parameters=parameters)["id"]

    def runs(self, name):
        wanted = {"id": {"any_": [self.deployment(name)["id"]]}}
        return self.post("/flow_runs/filter", deployments=wanted, sort="EXPECTED_START_TIME_ASC")

    def bring_forward(self, name):
        """Makes the schedule's next run due now."""
        due = until(lambda: [run for run in self.runs(name) if run["state_type"] == "SCHEDULED"])[0]
        assert due["auto_scheduled"]
        state = {"type": "SCHEDULED", "state_details": {"scheduled_time": datetime.now(UTC).isoformat()}}
        self.post(f"/flow_runs/{due['id']}/set_state", state=state, force=True)
        return due["id"]

    def state(self, run):
        return self.http.get(f"/flow_runs/{run}").json()["state"]

    def ended(self, run):
        state = until(lambda: (state := self.state(run))["type"] in FINAL and state)
        return state["type"], state["message"]

    @contextmanager
    def paused(self, run):
        """Holds a run from the start of its process, so that it cannot end before another is due."""

        def find():
            for child in psutil.Process(self.process.pid).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    if child.environ().get("PREFECT__FLOW_RUN_ID") == run:
                        return child
            return None

        (process := until(find, poll_s=0.1)).suspend()
        try:
            yield
        finally:
            process.resume()

    def cancel(self, run):
        self.post(f"/flow_runs/{run}/set_state", state={"type": "CANCELLING"})

    def task_runs(self, run, number):
        """Those of videos and steps, without their stages."""
        found = self._final_task_runs(run, number, "_step")
        return {task["name"]: (task["state_type"], task["run_count"]) for task in found}

    def stage_runs(self, run, source, last):
        """By stage, once the `last` is there."""

        def own():
            found = self._final_task_runs(run, 1, "run_stage")
            stages = {name[2]: task for task in found if (name := task["name"].rpartition(": "))[0] == source}
            return last in stages and stages

        return until(own)

    def _final_task_runs(self, run, number, key):
        """They reach the server as events, a little after the run has ended."""

        def final():
            every = self.post("/task_runs/filter", flow_runs={"id": {"any_": [run]}})
            found = [task for task in every if task["task_key"].startswith(key)]
            return len(found) >= number and all(task["state_type"] in FINAL for task in every) and found

        return until(final)

    def logs(self, run):
        return [line["message"] for line in self.post("/logs/filter", logs={"flow_run_id": {"any_": [run]}})]

    def errors(self, run):
        """Logs reach the server in batches, a little after the run has ended."""
        until(lambda: any(line.startswith("Finished in state") for line in self.logs(run)))
        wanted = {"flow_run_id": {"any_": [run]}, "level": {"ge_": logging.ERROR}}
        lines = [line["message"] for line in self.post("/logs/filter", logs=wanted) if not line["task_run_id"]]
        return [line for line in lines if not line.startswith("Finished in state")]

    def name(self, run):
        return self.http.get(f"/flow_runs/{run}").json()["name"]

    def artifact(self, run):
        wanted = {"flow_runs": {"id": {"any_": [run]}}, "artifacts": {"type": {"any_": ["markdown"]}}}
        (artifact,) = self.post("/artifacts/filter", **wanted)
        return artifact


@contextmanager
def calling(served):
    """Yields a function that runs a flow on the server, and returns its run. A deployment's takes 10 s to start."""
    env = environment(served.root, PREFECT_API_URL=f"{served.origin}/api", WILDNAV_WORKERS="1", **NO_TELEMETRY)
    command = [sys.executable, str(Path(__file__).with_name("caller.py"))]
    with subprocess.Popen(
        command, env=env, cwd=served.root, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8"
    ) as process:

        def call(name, **parameters):
            print(json.dumps([name, parameters]), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield call


@contextmanager
def serving(root: Path, *options, port=None, **env):
    port = port or free_port()
    log = root / f"serve-{time.monotonic_ns()}.log"
    with log.open("w") as file:
        process = subprocess.Popen(
            [COMMAND, "serve", f"--port={port}", f"--home={root / 'home'}", *map(str, options)],
            env=environment(root, PYTHONUNBUFFERED="1", **env),
            cwd=root,
            stdout=file,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    try:
        until(lambda: "Ctrl-C stops" in log.read_text("utf-8") or process.poll() is not None)
        assert process.poll() is None, log.read_text("utf-8")
        login = tuple(env["PREFECT_API_AUTH_STRING"].split(":")) if "PREFECT_API_AUTH_STRING" in env else None
        served = Served(root, process, f"http://127.0.0.1:{port}", log, login)
        with closing(served.http):
            yield served
    finally:
        process.send_signal(signal.SIGINT)
        try:
            process.wait(300)
        finally:
            process.kill()
            print(log.read_text("utf-8"))
