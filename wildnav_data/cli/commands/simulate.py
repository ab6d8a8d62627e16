"""The options of simulate."""

from pathlib import Path

import click

from wildnav_data.cli import options


@click.command()
@click.option("--out", required=True, type=options.FOLDER, metavar="FOLDER", help="Where the videos go.")
@click.option("--minutes", required=True, type=float, metavar="N", help="Of video in all.")
@click.option("--seed", default=0, type=click.IntRange(0, 2**32), metavar="S", help="The same seed, the same walks.")
def simulate(out: Path, minutes: float, seed: int) -> int:
    """Render walks with their true poses, and a manifest.csv for build."""
    from wildnav_data.cli.simulate import run_simulate

    return run_simulate(out, minutes, seed)


COMMANDS = (simulate,)
