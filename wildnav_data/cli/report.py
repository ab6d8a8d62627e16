"""wildnav report, and demo, which ends in one."""

from collections.abc import Sequence
from pathlib import Path

import click

from wildnav_data.builder.options import BuildOptions
from wildnav_data.cli.build import run_build, verify
from wildnav_data.cli.options import FOLDER
from wildnav_data.cli.simulate import render
from wildnav_data.cli.terminal import count, say, waiting
from wildnav_data.io.paths import locate
from wildnav_data.video.sources import find_sources
from wildnav_format.errors import UsageError

SAMPLE_SIZE = 1000
DEMO_MINUTES, DEMO_SEED = 1, 0


@click.command()
@click.argument("dataset")
@click.option("--out", required=True, metavar="FOLDER", help="A new or empty folder, or an earlier report.")
@click.option("--predictions", multiple=True, metavar="FILE", help="From wildnav-model eval. May be repeated.")
@click.option("--tail", metavar="TAIL", help="A folder from wildnav mine.")
@click.option(
    "--sample",
    default=SAMPLE_SIZE,
    type=click.IntRange(1, 100_000),
    metavar="N",
    show_default=True,
    help="Episodes to hold with their images. The figures cover them all.",
)
def report(dataset: str, out: str, predictions: Sequence[str], tail: str | None, sample: int) -> int:
    """Write a page about a dataset, which opens from disk: FOLDER/index.html."""
    from wildnav_data.report.writing import write_report

    folder = locate(out)
    if not out or not isinstance(folder, Path) or folder.is_file():
        raise UsageError(f"'{out}' is not a local folder. Give --out a folder on this machine.")
    with waiting("Writing the report"):
        written = write_report(dataset, folder, predictions, tail, sample)
    sampled = f", with images of {written.sampled:,}" if written.sampled < written.episodes else ""
    say(f"The report covers {count(written.videos, 'video')} and {count(written.episodes, 'episode')}{sampled}.")
    say(f"Open it in a browser: {written.index.resolve().as_uri()}", "bold")
    return 0


@click.command()
@click.option("--out", default="demo", type=FOLDER, metavar="FOLDER", show_default=True)
@click.option("--no-detect", is_flag=True, help="Skip the detector and the scene model (1 GB to download).")
@click.pass_context
def demo(context: click.Context, out: Path, no_detect: bool) -> int:
    """Render a walk, build a dataset from it, and write its report."""
    from wildnav_data.dataset.dataset import Dataset
    from wildnav_data.report.folder import report_folder

    manifest, location, pages = out / "walk" / "manifest.csv", out / "dataset", out / "report"
    # Other people's files in either folder are refused now, and not after minutes of work.
    dataset, walks = Dataset.open_or_new(str(location)), find_sources([str(manifest)]) if manifest.is_file() else []
    if {record.source for record in dataset.records().values()} - {walk.name for walk in walks}:
        raise UsageError(f"{location} holds other videos, whose settings the demo would change. Give another --out.")
    report_folder(pages).check()
    if not walks or not all(walk.path.is_file() for walk in walks):
        say(f"Rendering a walk of {DEMO_MINUTES} min")
        render(manifest.parent, DEMO_MINUTES, DEMO_SEED)
    options = BuildOptions((str(manifest),), str(location), detect=not no_detect, keep_faces=no_detect, reprocess=True)
    if status := run_build(options) or context.invoke(verify, location=str(location)):
        return status
    episodes = (location / "episodes").as_posix()
    say(f"\nThe walk and its true poses: {manifest.parent}\nThe dataset: {location}")
    say("\nTry this in Python:\n  import pyarrow.parquet as pq")
    say(f"  pq.read_table({episodes!r}).group_by('meta_action').aggregate([('t', 'count')])\n")
    return context.invoke(report, dataset=str(location), out=str(pages), predictions=(), tail=None)
