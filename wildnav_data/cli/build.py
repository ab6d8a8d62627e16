"""wildnav build."""

from collections.abc import Callable

from wildnav_data.cli import summary
from wildnav_data.cli.terminal import STATUS, aside, bar, count, progress_bars
from wildnav_data.pipeline.building import Attempt, Build, Outcome, make_plan, open_build
from wildnav_data.pipeline.given import Given
from wildnav_data.pipeline.jobs import Job
from wildnav_data.pipeline.plan import Plan
from wildnav_format.schema import VideoRecord


def run_build(given: Given) -> int:
    plan = make_plan(given, status=STATUS)
    if given.dry_run:
        summary.print_plan(plan)
        return 1 if plan.failures else 0

    with open_build(given, plan, STATUS) as build:
        outcome = run_with_bars(build, plan)
    summary.print_outcome(plan, outcome, given.out)
    return 1 if outcome.failures else 0


def run_with_bars(
    build: Build, plan: Plan, attempt_of: Callable[[Job, Attempt], Attempt] = lambda _, usual: usual
) -> Outcome:
    with progress_bars() as bars:
        overall = bars.add_task(count(len(plan.jobs), "video"), total=len(plan.jobs), visible=len(plan.jobs) > 1)

        def with_bar(job: Job, attempt: Attempt) -> VideoRecord:
            if not aside.is_terminal:
                aside.print(f"Building {job.video.source}", soft_wrap=True)
            try:
                with bar(bars, job.video.source) as on_progress:
                    return attempt_of(job, attempt)(on_progress)
            finally:
                bars.advance(overall)

        return build.run(with_bar)
