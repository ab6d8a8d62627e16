"""wildnav build, verify and remove."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from wildnav_data.builder.options import BuildOptions
from wildnav_data.cli.options import cache_option, camera_options, clean_name, running_options, teacher_options
from wildnav_data.cli.terminal import STATUS, console, count, progress_bars, say, show, stage_bar, waiting
from wildnav_format.vocabulary import SPLITS

if TYPE_CHECKING:
    from wildnav_data.exchange.importing.recording import Recording


@click.command()
@click.argument("sources", nargs=-1, metavar="[SOURCE]...")
@click.option("--out", required=True, metavar="DATASET", help="A folder or s3://..., new or already built.")
@click.option("--city", metavar="NAME", callback=clean_name, help="Where the videos were filmed.")
@camera_options
@click.option("--split", type=click.Choice(SPLITS), help="Put all these videos' episodes in one split.")
@click.option("--goal", type=click.Choice(["far", "paper"]), help="6 to 50 s ahead (default), or the fifth waypoint.")
@click.option("--detect/--no-detect", default=None, help="Detect objects and scenes (default). Blurring needs it.")
@click.option("--keep-faces/--blur-faces", default=None, help="Publish heads as they are, or blur them (default).")
@teacher_options
@running_options
@click.option("--reprocess", is_flag=True, help="Allow new goals, splits, blurring or teacher, and renew old rows.")
@click.option("--dry-run", is_flag=True, help="Say what would be done, and leave the dataset as it is.")
def build(**values: Any) -> int:
    """Add videos to a dataset, or bring it up to date.

    A SOURCE is a video, a folder of videos or of numbered images, or a CSV manifest, here or at s3://..., or the URL
    of a web video or playlist. With none, the dataset is relabelled from its own files. Whatever is not given
    comes from the dataset, and work that is already done is not repeated.
    """
    return run_build(BuildOptions(**values))


def run_build(options: BuildOptions, recordings: Sequence["Recording"] = ()) -> int:
    from wildnav_data.builder.build import Attempt, Build, make_plan
    from wildnav_data.cli import summary
    from wildnav_data.pipeline.job import Job
    from wildnav_format.schema import VideoRecord

    plan = make_plan(options, status=STATUS, recordings=recordings)
    if options.dry_run:
        show(summary.of_plan(plan))
        return 1 if plan.failures else 0

    with progress_bars() as bars:
        overall = bars.add_task("", visible=False)

        def on_count(done: int, total: int) -> None:
            label = f"{done:,} of {count(total, 'source')}"
            bars.update(overall, description=label, completed=done, total=total, visible=total > 1)

        def with_bar(job: Job, attempt: Attempt) -> VideoRecord:
            if not console(stderr=True).is_terminal:
                console(stderr=True).print(f"Building {job.video.source}", soft_wrap=True)
            with stage_bar(bars, job.video.source) as on_progress:
                return attempt(on_progress)

        outcome = Build(options, plan, STATUS).run(with_bar, on_count=on_count)
    show(summary.of_outcome(plan, outcome, options.out))
    return 1 if outcome.failures else 0


@click.command()
@click.argument("location", metavar="DATASET")
def verify(location: str) -> int:
    """Check every invariant of a dataset."""
    from wildnav_data.builder import verification
    from wildnav_data.dataset.dataset import Dataset

    dataset = Dataset.open(location)
    with waiting("Verifying"):
        findings = verification.verify(dataset)
    for notice in findings.notices:
        say(f"Note: {notice}", "yellow")
    for fault in findings.faults:
        say(f"Fault: {fault}", "red")
    verdict = count(len(findings.faults), "fault") if findings.faults else "every invariant holds"
    say(f"{count(findings.videos, 'video')}, {count(findings.episodes, 'episode')}: {verdict}.")
    return 1 if findings.faults else 0


@click.command()
@click.argument("location", metavar="DATASET")
@click.argument("video", metavar="VIDEO_ID|SOURCE")
@cache_option
def remove(location: str, video: str, **values: Any) -> int:
    """Take a video out of a dataset and the cache, and keep it out of later builds."""
    from wildnav_data.builder import removal
    from wildnav_data.dataset.dataset import LOST, Dataset, lost_ids
    from wildnav_data.dedup.store import fingerprint_path
    from wildnav_data.pipeline.cache import Cache
    from wildnav_format.dataset import tombstone_path

    dataset, cache = Dataset.open(location), Cache.at(values["cache"])
    lost = lost_ids(dataset, dataset.files())
    video_id, source, was_cached, originals = removal.remove(dataset, cache, video)
    say(f"Removed {source} ({video_id}) from {location}")
    if was_cached:
        say(f"Its images and results are also gone from the cache, {cache.store.root}")
    else:
        say(f"Nothing of it was in the cache {cache.store.root}; if it was built with another, give that as --cache.")
    copies = "and its copies" if dataset.store.is_file(fingerprint_path(video_id)) else "but will not know its copies"
    say(f"Builds will skip it, {copies}. To allow it again, delete {tombstone_path(video_id)} in the dataset.")
    for other, record in dataset.records().items():
        if other in originals.get(video_id, ()):
            say(f"It repeated {record.source} ({other}), so that footage is still published.", "yellow")
        elif video_id in originals.get(other, ()):
            say(f"{record.source} ({other}) repeats it, and keeps only a blurred thumbnail of that.", "yellow")
    for other in sorted(lost - {video_id}):
        say(f"{other}: {LOST}.", "yellow")
    return 0
