"""The options of report and demo."""

from pathlib import Path

import click

from wildnav_data.cli import options


@click.command()
@click.option("--out", default="demo", type=options.FOLDER, metavar="FOLDER", show_default=True)
@click.option("--no-detect", is_flag=True, help="Skip the detector, and so its download.")
def demo(out: Path, no_detect: bool) -> int:
    """Render a walk, build a dataset from it, and draw some of its episodes."""
    from wildnav_data.cli.demo import run_demo

    return run_demo(out, detect=not no_detect)


COMMANDS = (demo,)
