"""wildnav build."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from wildnav_data.cli import summary
from wildnav_data.cli.options import Given
from wildnav_data.cli.pose_model import prepare_pose_model
from wildnav_data.cli.terminal import aside, bar, count, progress_bars, waiting
from wildnav_data.dataset.layout import Dataset
from wildnav_data.errors import UsageError
from wildnav_data.pipeline import runs
from wildnav_data.pipeline.cache import Cache
from wildnav_data.pipeline.jobs import Job
from wildnav_data.pipeline.local import LocalWorkers
from wildnav_data.pipeline.plan import Plan, plan_build
from wildnav_data.pipeline.stages import OnProgress
from wildnav_data.pipeline.workers import Workers
from wildnav_data.video.sources import find_sources

if TYPE_CHECKING:
    from wildnav_data.teacher.vlm.client import Client
    from wildnav_data.teacher.vlm.server import Server


def run_build(given: Given) -> int:
    if given.video_values and not given.sources:
        raise UsageError("--city, --platform, --fov, --camera-height and --split describe videos. Name the videos.")
    server = _teacher_server(given)
    sources = [given.fill(source) for source in find_sources(given.sources)]
    dataset = Dataset.open_or_new(given.out) if sources else Dataset.open(given.out)
    cache = Cache.at(given.cache)
    if PurePosixPath(cache.store.root).is_relative_to(dataset.store.root):
        raise UsageError(f"The cache ({cache.store.root}) lies inside the dataset. Give another --cache or --out.")

    with waiting("Identifying the videos"):
        if not given.dry_run:
            runs.recover(dataset, cache)
        plan = plan_build(sources, dataset, cache, given.settings_layers(), given.reprocess)
    if plan.settings.uses_teacher:
        from wildnav_data.cli import teaching
    if given.dry_run:
        if plan.settings.uses_teacher:
            teaching.print_estimate(plan)
        summary.print_plan(plan)
        return 1 if plan.failures else 0

    teacher = teaching.connected(plan, server) if plan.settings.uses_teacher else nullcontext()
    with teacher as client, LocalWorkers(given.workers, given.timeout_s) as workers:
        # Before the dataset is touched, so that a model that cannot run leaves no trace in its settings.
        prepare_pose_model((job.footage for job in plan.jobs if job.footage), workers)
        if any(job.footage for job in plan.jobs):
            with waiting("Preparing the detector (the first time, a download)"):
                runs.prepare_models(plan.settings, workers)
        outcome = _build_with_bars(plan, workers, client)
    summary.print_outcome(plan, outcome, given.out, client.usage if client else None)
    return 1 if outcome.failures else 0


def _teacher_server(given: Given) -> "Server | None":
    if given.teacher is None:
        return None
    from wildnav_data.teacher.vlm.server import Server

    return Server.at(given.teacher, given.teacher_requests, given.teacher_timeout_s, given.teacher_retries)


def _build_with_bars(plan: Plan, workers: Workers, client: "Client | None") -> runs.Outcome:
    with progress_bars() as bars:
        overall = bars.add_task(count(len(plan.jobs), "video"), total=len(plan.jobs), visible=len(plan.jobs) > 1)

        @contextmanager
        def watch(job: Job) -> Iterator[OnProgress]:
            if not aside.is_terminal:
                aside.print(f"Building {job.video.source}", soft_wrap=True)
            try:
                with bar(bars, job.video.source) as on_progress:
                    yield on_progress
            finally:
                bars.advance(overall)

        return runs.build(plan, workers, watch, client)
