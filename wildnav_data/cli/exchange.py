"""wildnav import and export."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from wildnav_data.cli import summary
from wildnav_data.cli.build import run_with_bars
from wildnav_data.cli.terminal import STATUS, bar, count, progress_bars, say, waiting
from wildnav_data.exchange.importing.footage import RecordingFootage
from wildnav_data.exchange.importing.originals import importing
from wildnav_data.exchange.importing.planning import plan_import
from wildnav_data.exchange.importing.recording import Recording
from wildnav_data.exchange.importing.stages import import_recording, with_duplicates
from wildnav_data.pipeline.building import Attempt, open_build
from wildnav_data.pipeline.given import Given
from wildnav_data.pipeline.jobs import Job
from wildnav_format.vocabulary import SPLITS


def run_import(given: Given, recordings: Sequence[Recording]) -> int:
    with waiting("Identifying the recordings"):
        plan = plan_import(given, recordings)
    if given.dry_run:
        summary.print_plan(plan)
        return 1 if plan.failures else 0

    footages = {job.video.video_id: job.footage for job in plan.jobs if isinstance(job.footage, RecordingFootage)}
    # A build prepares the detector for any footage that it is shown, and rendered walks need none.
    needs_detector = any(footage.needs_detector for footage in footages.values())
    shown = plan if needs_detector else replace(plan, jobs=[replace(job, footage=None) for job in plan.jobs])
    with open_build(given, shown, STATUS) as build, ExitStack() as stack:
        searched: dict[str, RecordingFootage | Exception] = {}
        if copyable := [footage for footage in footages.values() if footage.can_be_copied]:
            with waiting("Waiting for another import into this dataset"):
                stack.enter_context(importing(plan.dataset))
            with progress_bars() as bars, bar(bars, count(len(copyable), "recording")) as on_progress:
                searched = with_duplicates(plan.dataset, copyable, build.workers, on_progress)

        def attempt_of(job: Job, relabel: Attempt) -> Attempt:
            footage = searched.get(job.video.video_id) or footages.get(job.video.video_id)
            if isinstance(footage, Exception):
                raise footage
            return (
                partial(import_recording, replace(job, footage=footage), footage, build.workers) if footage else relabel
            )

        outcome = run_with_bars(build, plan, attempt_of)
    summary.print_outcome(plan, outcome, given.out)
    return 1 if outcome.failures else 0


def run_export(format_name: str, location: str, out: Path, splits: tuple[str, ...]) -> int:
    from wildnav_data.exchange.exporting.export import export
    from wildnav_format.snapshot import Snapshot

    snapshot = Snapshot.open(location)
    with progress_bars() as bars, bar(bars, format_name) as on_progress:
        totals = export(format_name, snapshot, out, splits or SPLITS, partial(on_progress, "exporting"))
    for split in filter(totals.__contains__, SPLITS):
        say(f"{split}: {count(totals[split].episodes, 'episode')}")
    if format_name != "socialnav" and "train" in totals and "val" not in totals:
        say("There is no val split, so give the training something else to validate on.", "yellow")
    if (description := snapshot.description) and description.values["perceive.keep_faces"]:
        say("Heads are not blurred in these pictures (--keep-faces).", "yellow")
    say(f"Wrote {out}. Its episodes.csv leads from trajectories back to episode ids.", "bold")
    return 0
