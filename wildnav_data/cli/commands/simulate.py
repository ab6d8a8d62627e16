"""The options of simulate."""

from pathlib import Path
from typing import Any, get_args

import click

from wildnav_data.cli import options
from wildnav_format.platforms import Platform
from wildnav_format.vocabulary import SPLITS


@click.command()
@click.option("--out", required=True, metavar="FOLDER", help="Where the videos go, or the dataset.")
@click.option("--minutes", required=True, type=float, metavar="N", help="Of walking in all.")
@click.option("--seed", default=0, type=click.IntRange(0, 2**32), metavar="S", help="The same seed, the same walks.")
@click.option("--platform", default="walk", type=click.Choice(get_args(Platform)), help="What carries the camera.")
@click.option("--split", type=click.Choice(SPLITS), help="Put all these walks in one split. Give each its own seed.")
@click.option("--whims", is_flag=True, help="Add stops, changes of pace and turning back, which have no visible cause.")
@click.option("--recoveries", is_flag=True, help="Veer off and come back, in busy streets: to train for `rollout`.")
@click.option("--dataset", is_flag=True, help="Add the walks to a dataset with their true poses and boxes; no video.")
@click.option("--keep-faces", is_flag=True, default=None, help="With --dataset: leave heads as a robot would see them.")
@options.cache
@click.option("--workers", type=click.IntRange(1, 1024), metavar="N", help="With --dataset (default: one a core).")
def simulate(out: str, minutes: float, seed: int, platform: Platform, dataset: bool, **given: Any) -> int:
    """Render walks with their true poses: as videos and a manifest.csv for build, or straight into a dataset."""
    from wildnav_data.cli.simulate import run_into_dataset, run_simulate
    from wildnav_sim.spec import WalkStyle

    whims, recoveries = given.pop("whims"), given.pop("recoveries")
    if whims and recoveries:
        raise click.UsageError("Give --whims or --recoveries, not both.")
    style: WalkStyle = "whims" if whims else "recoveries" if recoveries else "steady"
    if dataset:
        return run_into_dataset(
            options.BuildOptions(sources=(), out=out, platform=platform, **given), minutes, seed, style
        )
    if given["cache"] or given["workers"] or given["keep_faces"]:
        raise click.UsageError("--keep-faces, --cache and --workers go with --dataset.")
    return run_simulate(Path(out), minutes, seed, platform, given["split"], style)


COMMANDS = (simulate,)
