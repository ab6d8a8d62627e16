"""How a build's flow run ends: its artifact, and its colour."""

from collections.abc import Sequence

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
    details = markdown.printed(console, lambda: print_outcome(plan, outcome, dataset))
    return conclude(headline, outcome.failures, waiting, details)


def planned(plan: Plan) -> State:
    headline = f"A dry run: {count(len(plan.jobs), 'video')} to do, {len(plan.unchanged):,} up to date"
    return conclude(headline, plan.failures, (), markdown.printed(console, lambda: print_plan(plan)))


def conclude(
    headline: str, failures: Sequence[Remark], waiting: Sequence[Remark], details: Sequence[str] = ()
) -> State:
    headline += f", {len(waiting):,} left for the next sweep" if waiting else ""
    headline += f", {len(failures):,} failed." if failures else "."
    parts = [f"**{headline}**", *_section("Failed", failures), *_section("Left for the next sweep", waiting)]
    if details:
        tabled = {markdown.paragraph(f"Failed {failure.source}: {failure.text}") for failure in failures}
        blocks = [block for block in details if block not in tabled]
        # A reprocessed dataset has a line for each of its videos. The totals come last.
        kept = [*blocks[:MOST_ROWS], "…", blocks[-1]] if len(blocks) > MOST_ROWS + 1 else blocks
        parts += ["### Summary", *kept]
    create_markdown_artifact("\n\n".join(parts), key="summary", description="What was built, and what was not")
    for failure in failures[:MOST_ROWS]:
        get_run_logger().error("%s: %s", failure.source, failure.text)
    return (Failed if failures else Completed)(message=headline)


def _section(title: str, remarks: Sequence[Remark]) -> list[str]:
    if not remarks:
        return []
    rows = sorted((remark.source, remark.text) for remark in remarks)
    more = [f"And {len(rows) - MOST_ROWS:,} more."] if len(rows) > MOST_ROWS else []
    return [f"### {title}", markdown.table(["Source", "Why"], rows[:MOST_ROWS]), *more]
