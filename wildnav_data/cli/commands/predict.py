"""The options of predict."""

from typing import Any

import click

from wildnav_data.cli import options

FARTHEST_GOAL_M = 1000


@click.command()
@click.argument("policy_url")
@click.argument("sources", nargs=1, metavar="VIDEO", callback=lambda _context, _option, video: (video,))
@click.option("--out", default="", metavar="FILE.mp4", help="Default: NAME.plans.mp4, in the current folder.")
@options.camera
@click.option(
    "--goal",
    type=click.Choice(["far", "paper"]),
    help="6 to 50 s ahead, or the fifth waypoint (default: as the policy learnt, or else far).",
)
@click.option(
    "--goal-at",
    "goal_at_m",
    type=options.Range(-FARTHEST_GOAL_M, FARTHEST_GOAL_M),
    nargs=2,
    metavar="X Y",
    help="Instead, always so many metres forward and left of the camera.",
)
@click.option(
    "--fps", type=click.IntRange(1, 60), metavar="N", help="Pictures a second (default: 1, or 10 with --keep-faces)."
)
@click.option("--detect/--no-detect", default=None, help="Use pedestrians for the scale (default). Blurring needs it.")
@click.option("--keep-faces/--blur-faces", default=None, help="Show heads as they are, or blur them (default).")
@options.running
def predict(policy_url: str, goal_at_m: tuple[float, float] | None, fps: int | None, **given: Any) -> int:
    """Draw a served policy's plans on a video, beside the path that was walked.

    POLICY_URL is what `wildnav-model serve` prints. The video is tracked as by build, with the same cache.
    """
    if goal_at_m and given["goal"]:
        raise click.UsageError("--goal and --goal-at both say where the goal is. Give one of them.")
    from wildnav_data.cli.predict import run_predict

    return run_predict(policy_url, options.BuildOptions(**given), goal_at_m, fps)


COMMANDS = (predict,)
