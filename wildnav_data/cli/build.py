"""wildnav build, and the imports."""

from collections.abc import Sequence

from wildnav_data.builder.build import Attempt, Build, make_plan
from wildnav_data.builder.options import BuildOptions
from wildnav_data.cli import summary
from wildnav_data.cli.terminal import STATUS, aside, count, progress_bars, stage_bar
from wildnav_data.exchange.importing.recording import Recording
from wildnav_data.pipeline.job import Job
from wildnav_format.schema import VideoRecord


def run_build(options: BuildOptions, recordings: Sequence[Recording] = ()) -> int:
    plan = make_plan(options, status=STATUS, recordings=recordings)
    if options.dry_run:
        summary.print_plan(plan)
        return 1 if plan.failures else 0

    with progress_bars() as bars:
        total = len(plan.jobs) + len(plan.pending)
        overall = bars.add_task(count(total, "source"), total=total, visible=total > 1)

        def with_bar(job: Job, attempt: Attempt) -> VideoRecord:
            if not aside.is_terminal:
                aside.print(f"Building {job.video.source}", soft_wrap=True)
            try:
                with stage_bar(bars, job.video.source) as on_progress:
                    return attempt(on_progress)
            finally:
                bars.advance(overall)

        outcome = Build(options, plan, STATUS).run(with_bar)
    summary.print_outcome(plan, outcome, options.out)
    return 1 if outcome.failures else 0
