"""wildnav rollout."""

import contextlib
import itertools
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.table import Column, Table

from wildnav_data.cli.terminal import console, count, progress_bars, say
from wildnav_data.io.output import OutputFolder
from wildnav_data.io.store import Store
from wildnav_data.pipeline.local import available_cores
from wildnav_format.errors import UsageError
from wildnav_sim.policy_client import PolicyClient

if TYPE_CHECKING:
    from wildnav_sim.rollout.evaluate import Score

DEFAULT_WORKERS = 4
"""More would only queue at the server."""


def run_rollout(policy_url: str, out: str | None, given: dict[str, Any]) -> int:
    with PolicyClient(policy_url) as client:
        info = client.check_listening()
        if info.goal == "paper":
            raise UsageError(
                f"The policy at {client.url} learnt goals that lie five seconds ahead, and would sprint for one at the "
                "end of a street. Train it on a dataset with `far` goals."
            )
        from wildnav_sim.rollout.evaluate import FAILURES, POLICY, RESULTS, RolloutOptions, roll_out

        given["platform"] = given["platform"] or _platform(info.platforms)
        given["workers"] = given["workers"] or min(available_cores(), DEFAULT_WORKERS)
        options = RolloutOptions(**given)
        folder = _given_folder(out) if out else _numbered_folder()
        try:
            with OutputFolder(Store.at(str(folder))).replacing() as staged, progress_bars() as bars:
                task = bars.add_task("Walking the streets", total=options.streets)
                rollouts = roll_out(client, options, staged, lambda: bars.advance(task))
        finally:
            with contextlib.suppress(OSError):
                folder.rmdir()  # only if it stayed empty
    say(f"{count(options.streets, 'street')} of seed {options.seed}, on the platform {options.platform}:")
    console.print(_table(rollouts.scores))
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


def _given_folder(out: str) -> Path:
    if "://" in out:
        raise UsageError("--out must be a folder on this machine, not a URL.")
    return Path(out).expanduser()


def _numbered_folder() -> Path:
    folder = next(path for number in itertools.count(1) if not (path := Path(f"rollout-{number}")).exists())
    folder.mkdir()
    return folder


def _table(scores: list["Score"]) -> Table:
    figures = (Column(name, justify="right") for name in ("Streets", "Success", "Collisions", "Off walkway", "SPL"))
    table = Table("Scenario", "Pilot", *figures, box=None, pad_edge=False)
    last = None
    for score in scores:
        shares = f"{score.success:.0%}", f"{score.collisions:.0%}"
        scenario, last = "" if score.scenario == last else score.scenario, score.scenario
        table.add_row(
            scenario, score.pilot, str(score.streets), *shares, f"{score.off_walkway_s:.1f} s", f"{score.spl:.2f}"
        )
    return table
