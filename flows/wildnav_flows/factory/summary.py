"""How a build's flow run ends: its artifact, and its colour."""

from collections.abc import Callable, Sequence

import click
from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact
from prefect.states import Completed, Failed, State

from wildnav_data.cli.summary import print_outcome, print_plan
from wildnav_data.cli.terminal import console, count
from wildnav_data.pipeline.building import Outcome
from wildnav_data.pipeline.plan import Plan, Remark
from wildnav_flows import markdown

MOST_ROWS = 100


def built(plan: Plan, outcome: Outcome, dataset: str, waiting: Sequence[Remark] = ()) -> State:
    headline = f"{count(len(outcome.built), 'video')} built, {len(plan.unchanged):,} up to date"
    headline += f", {len(plan.skipped):,} skipped" if plan.skipped else ""
    return conclude(headline, outcome.failures, waiting, _printed(lambda: print_outcome(plan, outcome, dataset)))


def planned(plan: Plan) -> State:
    headline = f"A dry run: {count(len(plan.jobs), 'video')} to do, {len(plan.unchanged):,} up to date"
    return conclude(headline, plan.failures, (), _printed(lambda: print_plan(plan)))


def conclude(headline: str, failures: Sequence[Remark], waiting: Sequence[Remark], printed: str = "") -> State:
    headline += f", {len(waiting):,} left for the next sweep" if waiting else ""
    headline += f", {len(failures):,} failed." if failures else "."
    parts = [f"**{headline}**", *_section("Failed", failures), *_section("Left for the next sweep", waiting)]
    if printed:
        parts += ["### Summary", markdown.verbatim(printed)]
    create_markdown_artifact("\n\n".join(parts), key="summary", description=headline)
    for failure in failures[:MOST_ROWS]:
        get_run_logger().error("%s: %s", failure.source, failure.text)
    return (Failed if failures else Completed)(message=headline)


def _section(title: str, remarks: Sequence[Remark]) -> list[str]:
    if not remarks:
        return []
    rows = sorted((remark.source, remark.text) for remark in remarks)
    more = [f"And {len(rows) - MOST_ROWS:,} more."] if len(rows) > MOST_ROWS else []
    return [f"### {title}", markdown.table(["Source", "Why"], rows[:MOST_ROWS]), *more]


def _printed(printing: Callable[[], None]) -> str:
    """What `wildnav build` would show, without its colours."""
    with console.capture() as captured:
        printing()
    return click.unstyle(captured.get())
