"""Running wildnav-model, here and through stand-ins for Slurm's commands."""

import contextlib
import json
import os
import shlex
import sys
from pathlib import Path

import psutil
import pytest
from wildnav_flows import processes
from wildnav_flows.model_command import ModelCommand
from wildnav_flows.options import Installation

from tests.flows.serving import until, wildnav_flows
from wildnav_format.errors import UsageError
from wildnav_model.cli import commands as wildnav_model

ECHO = shlex.join([sys.executable, "-c", "import json, sys; print(json.dumps(sys.argv[1:]))"])
SCRIPT = Path(__file__).parents[2] / "infra/slurm/wildnav-model.sbatch"
SBATCH = """#!/usr/bin/env bash
while [[ $1 == -* ]]; do
  case $1 in
    --output=*) log=${1#*=} ;;
    --gpus-per-node=*) export SLURM_GPUS_ON_NODE=${1#*=} ;;
    --partition=none) echo "sbatch: error: invalid partition"; exit 1 ;;
    --job-name=*) echo "${1#*=}" > submitted ;;
  esac
  shift
done
echo "sbatch: a site's notice"; echo "42;cluster"
SLURM_JOB_NUM_NODES=1 exec "$@" >> "${log//%%/%}" 2>&1
"""


def parsed(line):
    verb, *arguments = json.loads(line)
    return wildnav_model.commands[verb].make_context(verb, arguments).params


def finished(run):
    run.mkdir(parents=True)
    (run / "run.json").write_text('{"finished": true}')
    return run


def program(path, text):
    path.write_text(text)
    path.chmod(0o755)
    return path


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    program(tmp_path / "sbatch", SBATCH)
    program(tmp_path / "scancel", '#!/bin/sh\necho "$@" > cancelled')
    # It drops "-m wildnav_model".
    python = program(tmp_path / "python", f'#!/bin/sh\nshift 2; {ECHO} "$@"; exit "${{STATUS:-0}}"')
    monkeypatch.setenv("WILDNAV_PYTHON", str(python))
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)
    return Installation(slurm=shlex.join(["--partition=v100", str(SCRIPT)]))


def test_odd_values_reach_the_real_options_unchanged(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    said, run = [], finished(Path("-run 路"))
    options = {"recipe": "blind", "init": "", "episodes": ["-a b:2", "$(c)"], "seed": 0, "steps": 1, "hours": None}
    ModelCommand(Installation(model_command=ECHO), gpus=2).train(["--data"], run, options, said.append)
    assert {name: value for name, value in parsed(said[-1]).items() if value is not None} == {
        "datasets": (("--data", None),),
        "out": Path("-run 路"),
        "recipe": "blind",
        "episodes": (("-a b", 2), ("$(c)", None)),
        "seed": 0,
        "steps": 1,
        "gpus": 2,
        "resume": True,
    }


@pytest.mark.parametrize(("status", "error"), [(2, UsageError), (1, ChildProcessError)])
def test_a_failure_has_the_last_words_and_only_a_wrong_call_is_final(status, error):
    with pytest.raises(error, match="no such recipe"):
        processes.run(["sh", "-c", f"echo no such recipe >&2; exit {status}"], "it", print)


def test_a_failure_that_names_its_cause_has_only_that():
    with pytest.raises(UsageError, match=r"^no such\nrecipe$"):
        processes.run(["sh", "-c", "echo Loading; echo Error: no such; echo recipe; exit 2"], "it", print)


def test_a_command_that_ends_well_without_a_run_has_failed(tmp_path):
    with pytest.raises(ChildProcessError, match="no finished run"):
        ModelCommand(Installation(model_command="true"), None).train(["data"], tmp_path, {}, print)


def test_an_interrupted_command_is_ended_even_if_it_will_not_stop(monkeypatch):
    monkeypatch.setattr(processes, "GRACE_S", 0.2)
    started = []

    def interrupt(line):
        started.extend(psutil.Process(int(pid)) for pid in line.split())
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        processes.run(["sh", "-c", "trap '' TERM; sleep 1000 & echo $$ $!; wait"], "it", interrupt)
    until(lambda: not any(one.is_running() and one.status() != "zombie" for one in started), 60)


def test_what_a_crashed_command_started_is_ended_before_it_is_tried_again():
    said = []
    with pytest.raises(ChildProcessError):
        processes.run(["sh", "-c", "sleep 1000 > /dev/null 2>&1 & echo $!; exit 1"], "it", said.append)
    with contextlib.suppress(psutil.NoSuchProcess):
        rank = psutil.Process(int(said[0]))
        until(lambda: rank.status() == "zombie", 60)


@pytest.mark.parametrize("arguments", [("s3://bucket/run",), ("run", "--out=s3://bucket/out")])
def test_a_url_never_becomes_a_local_folder(tmp_path, arguments):
    finished(tmp_path / "run")
    assert "not on this machine" in wildnav_flows(tmp_path, "longtail", "data", *arguments, status=2)
    assert not (tmp_path / "s3:").exists()


def test_a_slurm_job_runs_the_script_and_a_retry_shows_only_its_own_log(slurm, monkeypatch):
    model, run, said = ModelCommand(slurm, gpus=4), finished(Path("runs/100%j")), []
    monkeypatch.setenv("STATUS", "1")
    with pytest.raises(ChildProcessError):
        model.train(["data"], run, {}, print)
    monkeypatch.delenv("STATUS")
    model.train(["data"], run, {}, said.append)
    _, queued, line = said
    assert "job 42" in queued
    assert (parsed(line)["gpus"], parsed(line)["out"]) == (4, run)
    assert not Path("cancelled").exists()


def test_an_interrupted_slurm_job_is_cancelled(slurm):
    def interrupt(line):
        if "queued" in line:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ModelCommand(slurm, gpus=None).train(["data"], Path("run"), {}, interrupt)
    assert f"--name={Path('submitted').read_text()}" in Path("cancelled").read_text()


def test_a_job_that_slurm_refuses_is_not_retried(slurm):
    with pytest.raises(UsageError, match="invalid partition"):
        ModelCommand(Installation(slurm="--partition=none script"), None).train(["data"], Path("run"), {}, print)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--dataset=s3://me:secret@127.0.0.1/a"], "password"),
        (["--inbox=inbox"], "--dataset"),
        (["--model-command=nowhere/wildnav-model"], "no program"),
        (["--model-command='open"], "shell"),
        pytest.param(["--inbox=in", "--dataset=data", "--cron=nightly"], "no schedule", marks=pytest.mark.slow),
        pytest.param(["--inbox=in", "--dataset=data", "--timezone=Mars"], "no schedule", marks=pytest.mark.slow),
        pytest.param(["--teacher=http://me:secret@127.0.0.1"], "no password", marks=pytest.mark.slow),
        pytest.param(["--ray=auto", "--workers=2"], "one of them", marks=pytest.mark.slow),
    ],
)
def test_serve_refuses_a_wrong_call_before_it_starts_anything(tmp_path, options, words):
    assert words in wildnav_flows(tmp_path, "serve", "--home=home", *options, status=2)
    assert not (tmp_path / "home").exists()
