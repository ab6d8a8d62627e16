"""The options of report and demo."""

from pathlib import Path

import click

from wildnav_data.cli import options

SAMPLE_SIZE = 1000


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
def report(dataset: str, out: str, predictions: tuple[str, ...], tail: str | None, sample: int) -> int:
    """Write a page about a dataset, which opens from disk: FOLDER/index.html."""
    from wildnav_data.cli.report import run_report

    return run_report(dataset, out, predictions, tail, sample)


@click.command()
@click.option("--out", default="demo", type=options.FOLDER, metavar="FOLDER", show_default=True)
@click.option("--no-detect", is_flag=True, help="Skip the detector, and so its download.")
def demo(out: Path, no_detect: bool) -> int:
    """Render a walk, build a dataset from it, and write its report."""
    from wildnav_data.cli.demo import run_demo

    return run_demo(out, detect=not no_detect, sample_size=SAMPLE_SIZE)


COMMANDS = (demo, report)
