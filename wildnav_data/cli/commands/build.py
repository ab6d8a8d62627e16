"""The options of build, track, verify and remove."""

from typing import Any

import click

from wildnav_data.cli import options
from wildnav_format.vocabulary import SPLITS


@click.command()
@click.argument("sources", nargs=-1, metavar="[SOURCE]...")
@click.option("--out", required=True, metavar="DATASET", help="A folder or s3://..., new or already built.")
@click.option("--city", metavar="NAME", callback=options.clean_name, help="Where the videos were filmed.")
@options.camera
@click.option("--split", type=click.Choice(SPLITS), help="Put all these videos' episodes in one split.")
@click.option("--goal", type=click.Choice(["far", "paper"]), help="6 to 50 s ahead (default), or the fifth waypoint.")
@click.option("--detect/--no-detect", default=None, help="Detect objects (default). Blurring needs it.")
@click.option("--keep-faces/--blur-faces", default=None, help="Publish heads as they are, or blur them (default).")
@options.teacher
@options.running
@click.option("--reprocess", is_flag=True, help="Allow changing the goals, splits, label rules, blurring or teacher.")
@click.option("--dry-run", is_flag=True, help="Say what would be done, and leave the dataset as it is.")
def build(**given: Any) -> int:
    """Add videos to a dataset, or bring it up to date.

    A SOURCE is a video, a folder or a CSV manifest, here or at s3://..., or the URL of a web video or playlist.
    With none, the dataset is relabelled from its own files. Whatever is not given comes from the dataset,
    and work that is already done is not repeated.
    """
    from wildnav_data.cli.build import run_build

    return run_build(options.BuildOptions(**given))


@click.command()
@click.argument("sources", nargs=1, metavar="VIDEO", callback=lambda _context, _option, video: (video,))
@click.option("--out", required=True, metavar="POSES.csv", help="Gets the columns t,x,y,yaw,segment.")
@options.camera
@click.option("--detect/--no-detect", default=None, help="Use pedestrians for the scale (default).")
@options.running
def track(**given: Any) -> int:
    """Write a video's trajectory, as build finds it, in metres and radians."""
    from wildnav_data.cli.track import run_track

    return run_track(options.BuildOptions(**given))


@click.command()
@click.argument("dataset")
def verify(dataset: str) -> int:
    """Check every invariant of a dataset."""
    from wildnav_data.cli.upkeep import run_verify

    return run_verify(dataset)


@click.command()
@click.argument("dataset")
@click.argument("video", metavar="VIDEO_ID|SOURCE")
@options.cache
def remove(dataset: str, video: str, cache: str | None) -> int:
    """Take a video out of a dataset and the cache, and keep it out of later builds."""
    from wildnav_data.cli.upkeep import run_remove

    return run_remove(dataset, video, cache)


COMMANDS = (build, track, verify, remove)
