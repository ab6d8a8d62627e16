"""wildnav export."""

from functools import partial
from pathlib import Path

from wildnav_data.cli.terminal import bar, count, progress_bars, say
from wildnav_format.vocabulary import SPLITS


def run_export(format_name: str, location: str, out: Path, splits: tuple[str, ...]) -> int:
    from wildnav_data.exchange.exporting.export import export
    from wildnav_format.snapshot import Snapshot

    snapshot = Snapshot.open(location)
    with progress_bars() as bars, bar(bars, format_name) as on_progress:
        totals = export(format_name, snapshot, out, splits or SPLITS, partial(on_progress, "exporting"))
    for split in filter(totals.__contains__, SPLITS):
        say(f"{split}: {count(totals[split].episodes, 'episode')}")
    if format_name != "socialnav" and "train" in totals and "val" not in totals:
        say("There is no val split, so give the training something else to validate on.", "yellow")
    if (description := snapshot.description) and description.values["perceive.keep_faces"]:
        say("Heads are not blurred in these pictures (--keep-faces).", "yellow")
    say(f"Wrote {out}. Its episodes.csv leads from trajectories back to episode ids.", "bold")
    return 0
