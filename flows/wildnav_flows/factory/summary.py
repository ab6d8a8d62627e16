"""How a build's flow run ends: its artifact, and its colour."""

import re
from collections.abc import Sequence
from dataclasses import replace

from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact
from prefect.states import Completed, Failed, State

from wildnav_data.builder.build import Outcome
from wildnav_data.builder.plan import Failure, Plan
from wildnav_data.cli.summary import print_outcome, print_plan
from wildnav_data.cli.terminal import console, count
from wildnav_data.screen.spans import REASONS
from wildnav_flows import markdown
from wildnav_flows.markdown import MAX_ROWS
from wildnav_flows.progress import SUMMARY, in_form_words


def built(plan: Plan, outcome: Outcome, dataset: str, left: Sequence[Failure], waiting: Sequence[Failure]) -> State:
    """`left` are videos that stay on old settings."""
    headline = f"{count(len(outcome.built), 'video')} built, {len(plan.unchanged):,} up to date"
    headline += f", {len(plan.skipped):,} skipped" if plan.skipped else ""
    # The command's figures would take in the older videos, and its last line repeats the headline.
    own = replace(plan, unchanged=[]), replace(outcome, failures=[])
    *blocks, _ = markdown.printed(console, lambda: print_outcome(*own, dataset), _in_words)
    records = plan.dataset.records().values()
    episodes = sum(sum(record.episodes_by_split.values()) for record in records)
    totals = f"{dataset} holds {count(len(records), 'video')} and {count(episodes, 'episode')}."
    older = sorted((record.source, record.city) for record in plan.unchanged)
    details = [
        *_titled("This run", blocks),
        *markdown.section("Built earlier, and up to date", ["Video", "City"], older),
        markdown.paragraph(totals),
    ]
    return conclude(headline, [*outcome.failures, *left], waiting, details)


def planned(plan: Plan, left: Sequence[Failure]) -> State:
    to_do = count(len(plan.jobs) + len(plan.downloads), "video")
    *blocks, _ = markdown.printed(console, lambda: print_plan(replace(plan, failures=[])), _in_words)
    headline = f"A dry run: {to_do} to do, {len(plan.unchanged):,} up to date"
    return conclude(headline, [*plan.failures, *left], (), [*_titled("The plan", blocks), "Nothing was written."])


def conclude(
    headline: str, failures: Sequence[Failure], waiting: Sequence[Failure], details: Sequence[str] = ()
) -> State:
    headline += f", {len(waiting):,} left for the next sweep" if waiting else ""
    headline += f", {len(failures):,} failed." if failures else "."
    parts = [
        f"**{headline}**",
        *markdown.section("Failed", ["Source", "Why"], _rows(failures)),
        *markdown.section("Left for the next sweep", ["Source", "Why"], _rows(waiting)),
        *details,
    ]
    create_markdown_artifact("\n\n".join(parts), **SUMMARY)
    for source, cause in _rows(failures)[:MAX_ROWS]:
        get_run_logger().error("%s: %s", source, cause)
    return (Failed if failures else Completed)(message=headline)


def _rows(remarks: Sequence[Failure]) -> list[tuple[str, str]]:
    return sorted((remark.source, in_form_words(remark.text)) for remark in remarks)


def _titled(title: str, blocks: list[str]) -> list[str]:
    """A reprocessed dataset has a line for each of its videos."""
    more = [f"And {count(len(blocks) - MAX_ROWS, 'line')} more."] if len(blocks) > MAX_ROWS else []
    return [f"### {title}", *blocks[:MAX_ROWS], *more] if blocks else []


def _in_words(line: str) -> str:
    """The command indents each reason for dropping footage, and gives its code."""
    if (found := re.fullmatch(r"  (\w+)(?: \((.*?)\): (.*))?", line)) and (reason := REASONS.get(found[1])):
        line = f"Dropped {found[2]}, because {found[3]}" if found[2] else f"  {reason.meaning}"
    return in_form_words(line)
