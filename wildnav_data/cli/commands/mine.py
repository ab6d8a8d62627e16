"""The options of mine."""

from typing import Any

import click

from wildnav_data.cli import options


@click.command()
@click.argument("dataset")
@click.argument("predictions")
@click.option("--out", required=True, metavar="TAIL", help="A new folder, or one mined before, whose benchmark stays.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, metavar="S", help="For the sets and the map.")
@click.option("--clusters/--no-clusters", default=True, help="Cluster the hard set (default), which is the slow part.")
@options.teacher
@options.cache
def mine(**given: Any) -> int:
    """Find the rare episodes, the hard ones, and why a policy fails on them.

    PREDICTIONS comes from `wildnav-model eval POLICY DATASET --split mine --split tail_test`. TAIL also gets a frozen
    benchmark and three sets for fine-tuning. With --teacher, its model reviews each hard episode.
    """
    from wildnav_data.cli.mine import run_mine

    return run_mine(**given)


COMMANDS = (mine,)
