"""wildnav-flows longtail."""

import os
from collections.abc import Callable

from rich.table import Table

from wildnav_data.cli.terminal import aside, console, say
from wildnav_flows.installation import Installation
from wildnav_flows.longtail.experiment import Experiment
from wildnav_flows.longtail.loop import run_experiment
from wildnav_flows.longtail.table import HEADINGS, Ablation
from wildnav_flows.processes import Say


def run_longtail(experiment: Experiment, installation: Installation) -> None:
    """A server is not started for one run, whose record nobody would see."""
    if os.environ.get("PREFECT_API_URL"):
        ablation = _as_flow_run(experiment, installation)
    else:
        ablation = run_experiment(experiment, installation, _in_terminal)
    table = Table(box=None, pad_edge=False)
    for heading in HEADINGS:
        table.add_column(heading.replace(" ", "\n"), justify="right" if table.columns else "left", overflow="fold")
    for row in ablation.rows:
        table.add_row(*row.cells())
    console.print(table)
    say()
    console.print(ablation.caption)
    say(f"The table and the runs are in {experiment.folder}.", "bold")


def _in_terminal(name: str, step: Callable[[Say], None]) -> None:
    aside.print(name, style="bold")
    step(lambda line: aside.print(f"  {line}", soft_wrap=True))


def _as_flow_run(experiment: Experiment, installation: Installation) -> Ablation:
    from wildnav_flows.longtail.flow import FineTuning, longtail
    from wildnav_flows.serving.server import check_reachable

    check_reachable()
    installation.export()
    fine_tuning = FineTuning(steps=experiment.steps, seeds=experiment.seeds, gpus=experiment.gpus)
    locations = experiment.dataset, str(experiment.base), str(experiment.folder)
    state = longtail(*locations, fine_tuning, experiment.use_teacher, return_state=True)
    if not state.is_completed():
        raise ChildProcessError(state.message)
    return state.result()
