"""The options of rollout."""

from typing import Any

import click

FROZEN_STREETS = 100
MAX_STREETS = 10_000


@click.command()
@click.argument("policy_url")
@click.option("--out", metavar="FOLDER", help="New or empty (default: rollout-1, rollout-2, ...).")
@click.option(
    "--streets",
    default=FROZEN_STREETS,
    type=click.IntRange(1, MAX_STREETS),
    metavar="N",
    help=f"The first so many (default: {FROZEN_STREETS}).",
)
@click.option(
    "--seed", default=0, type=click.IntRange(0, 2**32), metavar="S", help="0 is the benchmark; tune on others."
)
@click.option("--platform", type=click.Choice(["walk", "robot"]), help="Default: the one that it learnt.")
@click.option("--rate", "rate_hz", default=2, type=click.Choice([1, 2, 4, 5, 10]), help="Plans a second (default: 2).")
@click.option("--workers", type=click.IntRange(1, 64), metavar="N", help="Streets at once (default: one a core, to 4).")
@click.option("--videos/--no-videos", default=True, help="Film each failure (default).")
def rollout(policy_url: str, out: str | None, **given: Any) -> int:
    """Let a served policy steer through rendered streets, beside straight-to-goal and the renderer's own walker.

    POLICY_URL is what `wildnav-model serve` prints.
    """
    from wildnav_data.cli.rollout import run_rollout

    return run_rollout(policy_url, out, given)


COMMANDS = (rollout,)
