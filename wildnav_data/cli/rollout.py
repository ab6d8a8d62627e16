"""wildnav rollout."""

import contextlib
import itertools
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from wildnav_data.cli.terminal import Table, count, progress_bars, say, show
from wildnav_format.errors import UsageError

if TYPE_CHECKING:
    from wildnav_sim.rollout.evaluate import Score

FROZEN_STREETS = 100
MAX_STREETS = 10_000
DEFAULT_WORKERS = 4
"""More would only queue at the server."""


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
def rollout(policy_url: str, out: str | None, **values: Any) -> int:
    """Let a served policy steer through rendered streets, beside straight-to-goal and the renderer's own walker.

    POLICY_URL is what `wildnav-model serve` prints.
    """
    from wildnav_data.io.output import OutputFolder
    from wildnav_data.io.store import Store
    from wildnav_data.pipeline.local import available_cores
    from wildnav_sim.policy_client import PolicyClient

    with PolicyClient(policy_url) as client:
        info = client.check_listening()
        if info.goal == "paper":
            raise UsageError(
                f"The policy at {client.url} learnt goals that lie five seconds ahead, and would sprint for one at the "
                "end of a street. Train it on a dataset with `far` goals."
            )
        from wildnav_sim.rollout.evaluate import FAILURES, POLICY, RESULTS, RolloutOptions, roll_out

        values["platform"] = values["platform"] or _platform(info.platforms)
        values["workers"] = values["workers"] or min(available_cores(), DEFAULT_WORKERS)
        options = RolloutOptions(**values)
        folder = _local_folder(out) if out else _numbered_folder()
        try:
            with OutputFolder(Store.at(str(folder))).replacing() as staged, progress_bars() as bars:
                task = bars.add_task("Walking the streets", total=options.streets)
                rollouts = roll_out(client, options, staged, lambda: bars.advance(task))
        finally:
            with contextlib.suppress(OSError):
                folder.rmdir()  # only if it stayed empty
    say(f"{count(options.streets, 'street')} of seed {options.seed}, on the platform {options.platform}:")
    show([_table(rollouts.scores)])
    failures = Counter(t.outcome for t in rollouts.trials if t.pilot == POLICY and t.outcome != "arrived")
    if failures:
        kinds = ", ".join(f"{outcome} {number}" for outcome, number in failures.most_common())
        say(f"The policy's failures: {kinds}." + f" Videos: {folder / FAILURES}" * options.videos)
    say(f"Every trial: {folder / RESULTS}")
    return 0


def _platform(trained_on: tuple[str, ...]) -> str:
    on_the_pavement = [platform for platform in trained_on or ["walk"] if platform != "drive"]
    if len(on_the_pavement) != 1:
        raise UsageError(
            f"The policy learnt {' and '.join(trained_on)}. Try it as --platform walk or --platform robot."
        )
    return on_the_pavement[0]


def _local_folder(out: str) -> Path:
    if "://" in out:
        raise UsageError("--out must be a folder on this machine, not a URL.")
    return Path(out).expanduser()


def _numbered_folder() -> Path:
    folder = next(path for number in itertools.count(1) if not (path := Path(f"rollout-{number}")).exists())
    folder.mkdir()
    return folder


def _table(scores: list["Score"]) -> Table:
    rows, last = [], None
    for score in scores:
        shares = f"{score.success:.0%}", f"{score.collisions:.0%}"
        scenario, last = "" if score.scenario == last else score.scenario, score.scenario
        rows.append(
            (scenario, score.pilot, str(score.streets), *shares, f"{score.off_walkway_s:.1f} s", f"{score.spl:.2f}")
        )
    return Table(("Scenario", "Pilot", "Streets", "Success", "Collisions", "Off walkway", "SPL"), rows, text_columns=2)
