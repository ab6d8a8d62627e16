"""wildnav build."""

from wildnav_data.cli import summary
from wildnav_data.cli.terminal import STATUS, aside, bar, count, progress_bars
from wildnav_data.dataset.schema import VideoRecord
from wildnav_data.pipeline.building import Attempt, make_plan, open_build
from wildnav_data.pipeline.given import Given
from wildnav_data.pipeline.jobs import Job


def run_build(given: Given) -> int:
    plan = make_plan(given, status=STATUS)
    if given.dry_run:
        summary.print_plan(plan)
        return 1 if plan.failures else 0

    with open_build(given, plan, STATUS) as build, progress_bars() as bars:
        overall = bars.add_task(count(len(plan.jobs), "video"), total=len(plan.jobs), visible=len(plan.jobs) > 1)

        def with_bar(job: Job, attempt: Attempt) -> VideoRecord:
            if not aside.is_terminal:
                aside.print(f"Building {job.video.source}", soft_wrap=True)
            try:
                with bar(bars, job.video.source) as on_progress:
                    return attempt(on_progress)
            finally:
                bars.advance(overall)

        outcome = build.run(with_bar)
    summary.print_outcome(plan, outcome, given.out)
    return 1 if outcome.failures else 0
