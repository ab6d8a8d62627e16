"""The wildnav-flows command."""

import os
import signal
from collections.abc import Callable
from dataclasses import fields
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import platformdirs

from wildnav_data.cli.main import commands as wildnav
from wildnav_data.cli.options import Range
from wildnav_data.cli.terminal import Line, Table, console, say, show
from wildnav_flows.options import SEEDS, STEPS, Experiment, Installation, variable
from wildnav_flows.processes import Say
from wildnav_format.errors import UsageError
from wildnav_format.urls import has_secrets

if TYPE_CHECKING:
    from wildnav_flows.ablation import Ablation

NO_TELEMETRY = {"DO_NOT_TRACK": "1", "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false"}
COUNT: dict[str, Any] = {"type": click.IntRange(1), "metavar": "N"}
SECONDS: dict[str, Any] = {"type": Range(1, 86_400), "metavar": "SECONDS"}


# The same kind of group as wildnav, for its exit statuses and its way of showing failures.
@click.group(cls=type(wildnav), context_settings=wildnav.context_settings)
@click.version_option(package_name="wildnav")
def commands() -> None:
    """Run the factory and training as Prefect flows."""


def _installed(name: str, **option: Any) -> Callable[[Any], Any]:
    return click.option(f"--{name.replace('_', '-')}", envvar=variable(name), show_envvar=True, **option)


teacher = _installed("teacher", metavar="URL", help="The teacher's OpenAI-compatible server.")
model_command = _installed("model_command", metavar="COMMAND", help="wildnav-model, if it is installed elsewhere.")
slurm = _installed("slurm", metavar="'[OPTION]... SCRIPT'", help="Train and evaluate through sbatch, with these words.")


@commands.command()
@click.option("--dataset", metavar="DATASET", help="What the forms open with, and where the sweep publishes.")
@click.option("--inbox", metavar="FOLDER", help="Sweep this on a schedule. It holds a folder for each city.")
@click.option("--cron", default="0 2 * * *", show_default=True, help="When the inbox is swept.")
@click.option("--timezone", default="UTC", show_default=True, help="Of the schedule.")
@click.option(
    "--settle-minutes", type=click.FloatRange(0), help="A file that changed this recently waits (default: 10)."
)
@click.option("--config", type=click.Path(exists=True, dir_okay=False), help="Settings in YAML, for forms and sweep.")
@_installed("ray", metavar="ADDRESS", help="Build on this Ray cluster, of which this machine is a node.")
@_installed("workers", **COUNT, help="Without Ray: the processes of each build (default: one a core).")
@_installed("cache", metavar="FOLDER", help="The stage cache.")
@_installed("device", metavar="NAME", help="For the paper's models: auto, cuda:N or cpu.")
@_installed("timeout", **SECONDS, help="A step on one minute of video that takes longer counts as hung.")
@teacher
@_installed("teacher_requests", **COUNT, help="In flight at once, in each build.")
@_installed("teacher_timeout", **SECONDS, help="For one of the teacher's answers.")
@model_command
@slurm
@click.option("--port", type=click.IntRange(1, 65535), default=4200, show_default=True, help="Of its own server.")
@click.option(
    "--home",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    default=lambda: platformdirs.user_data_path("wildnav", appauthor=False) / "prefect",
    help="Where its own server keeps the history (default: in the user's data folder).",
)
def serve(home: Path, port: int, **values: Any) -> None:
    """Serve the flows and the nightly sweep, until Ctrl-C.

    They are registered with the server that PREFECT_API_URL or Prefect's profile names. Without one, a server is
    started on 127.0.0.1.
    """
    if values["inbox"] and not values["dataset"]:
        raise UsageError("--inbox needs --dataset, to say where its videos are published.")
    if any(has_secrets(values[name] or "") for name in ("inbox", "dataset")):
        raise UsageError("Prefect would store a URL's password or signature. Put keys in the environment instead.")
    installation = _pop_installation(values)
    _need_prefect()
    from wildnav_flows.serve import Defaults, run_serve

    run_serve(Defaults(**values), installation, home, port)


@commands.command()
@click.argument("dataset")
@click.argument("run")
@click.option("--out", default="", metavar="FOLDER", help="For the tail, runs and table (default: RUN-longtail).")
@click.option("--steps", **COUNT, default=STEPS, show_default=True, help="Of each fine-tune.")
@click.option("--seeds", **COUNT, default=SEEDS, show_default=True, help="Repeats of each fine-tune.")
@click.option("--gpus", **COUNT, help="Ranks for training and evaluating.")
@teacher
@model_command
@slurm
def longtail(**values: Any) -> None:
    """Mine RUN's hard episodes, fine-tune it on them, and print the ablation table.

    What is already done is skipped. With PREFECT_API_URL set, it is a flow run on that server.
    """
    installation = _pop_installation(values)
    experiment = Experiment(**values, use_teacher=bool(installation.teacher))
    from wildnav_flows.ablation import HEADINGS, run_experiment

    # No server is started for one run, whose record nobody would see.
    if os.environ.get("PREFECT_API_URL"):
        ablation = _as_flow_run(experiment, installation)
    else:
        ablation = run_experiment(experiment, installation, _in_terminal)
    show([Table([each.replace(" ", "\n") for each in HEADINGS], [row.cells() for row in ablation.rows]), Line()])
    console().print(ablation.caption)
    say(f"The table and the runs are in {experiment.folder}.", "bold")


def _in_terminal(name: str, step: Callable[[Say], None]) -> None:
    console(stderr=True).print(name, style="bold")
    step(lambda line: console(stderr=True).print(f"  {line}", soft_wrap=True))


def _as_flow_run(experiment: Experiment, installation: Installation) -> "Ablation":
    _need_prefect()
    from wildnav_flows.longtail import FineTuning, longtail
    from wildnav_flows.serve import check_reachable

    check_reachable()
    installation.export()
    fine_tuning = FineTuning(steps=experiment.steps, seeds=experiment.seeds, gpus=experiment.gpus)
    locations = experiment.dataset, str(experiment.base), str(experiment.folder)
    state = longtail(*locations, fine_tuning, experiment.use_teacher, return_state=True)
    if not state.is_completed():
        raise ChildProcessError(state.message)
    return state.result()


def _pop_installation(values: dict[str, Any]) -> Installation:
    installation = Installation(**{field.name: values.pop(field.name, None) for field in fields(Installation)})
    installation.check()
    return installation


def _need_prefect() -> None:
    if not find_spec("prefect"):
        raise UsageError("Prefect is not installed. Install the flows extra: pip install 'wildnav[flows]'.")


def main() -> None:
    os.environ.update(NO_TELEMETRY)
    # However it is told to end, it first stops what it started.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if os.name != "nt" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))
    commands(windows_expand_args=False)
