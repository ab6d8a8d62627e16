"""The commands and their options. Each imports its work when it is called, so that --help stays quick."""

import atexit
import gc
import io
import os
import sys
from pathlib import Path
from typing import Any

import click

from wildnav_data.cli import options
from wildnav_data.episodes.vocabulary import SPLITS
from wildnav_data.errors import SourceError, UsageError


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            # A file's name may hold letters that the terminal's encoding lacks.
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            context.exit(super().invoke(context) or 0)
        except BrokenPipeError:
            raise
        except (UsageError, SourceError, OSError) as error:
            click.echo(f"Error: {error}", err=True)
            context.exit(2 if isinstance(error, UsageError) else 1)
        except KeyboardInterrupt:
            click.echo("Interrupted. Nothing is lost; run the same command again to go on.", err=True)
            context.exit(130)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="wildnav")
def commands() -> None:
    """Turn first-person walking video into a Parquet dataset of navigation episodes in metres."""


def main() -> None:
    # This process does no linear algebra, and idle BLAS threads spin while NumPy is imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Searching every library for garbage at exit is a tenth of a rerun that has nothing to do.
    atexit.register(gc.freeze)
    # On Windows click would otherwise read "walk [1].mp4" as a pattern.
    commands(windows_expand_args=False)


@commands.command()
@click.argument("sources", nargs=-1, metavar="[SOURCE]...")
@click.option("--out", required=True, metavar="DATASET", help="The dataset's folder, new or already built.")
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

    A SOURCE is a video, a folder or a CSV manifest. With none, the dataset is relabelled from its own files.
    Whatever is not given comes from the dataset, and work that is already done is not repeated.
    """
    from wildnav_data.cli.build import run_build

    return run_build(options.Given(**given))


@commands.command()
@click.argument("sources", nargs=1, metavar="VIDEO", callback=lambda _context, _option, video: (video,))
@click.option("--out", required=True, metavar="POSES.csv", help="Gets the columns t,x,y,yaw,segment.")
@options.camera
@click.option("--detect/--no-detect", default=None, help="Use pedestrians for the scale (default).")
@options.running
def track(**given: Any) -> int:
    """Write a video's trajectory, as build finds it, in metres and radians."""
    from wildnav_data.cli.track import run_track

    return run_track(options.Given(**given))


@commands.command()
@click.argument("dataset")
def verify(dataset: str) -> int:
    """Check every invariant of a dataset."""
    from wildnav_data.cli.upkeep import run_verify

    return run_verify(dataset)


@commands.command()
@click.argument("dataset")
@click.argument("video", metavar="VIDEO_ID|SOURCE")
@options.cache
def remove(dataset: str, video: str, cache: str | None) -> int:
    """Take a video out of a dataset and the cache, and keep it out of later builds."""
    from wildnav_data.cli.upkeep import run_remove

    return run_remove(dataset, video, cache)


@commands.command()
@click.option("--out", required=True, type=options.FOLDER, metavar="FOLDER", help="Where the videos go.")
@click.option("--minutes", required=True, type=float, metavar="N", help="Of video in all.")
@click.option("--seed", default=0, type=click.IntRange(0, 2**32), metavar="S", help="The same seed, the same walks.")
def simulate(out: Path, minutes: float, seed: int) -> int:
    """Render walks with their true poses, and a manifest.csv for build."""
    from wildnav_data.cli.rendering import run_simulate

    return run_simulate(out, minutes, seed)


@commands.command()
@click.option("--out", default="demo", type=options.FOLDER, metavar="FOLDER", show_default=True)
@click.option("--no-detect", is_flag=True, help="Skip the detector, and so its download.")
def demo(out: Path, no_detect: bool) -> int:
    """Render a walk, build a dataset from it, and draw some of its episodes."""
    from wildnav_data.cli.rendering import run_demo

    return run_demo(out, detect=not no_detect)
