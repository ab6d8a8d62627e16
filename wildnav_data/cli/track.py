"""wildnav track."""

from wildnav_data.cli.one_video import local_out, one_source, opened, settings_of, working_on
from wildnav_data.cli.terminal import say
from wildnav_data.io.store import Store
from wildnav_data.pipeline import runs
from wildnav_data.pipeline.given import Given
from wildnav_data.pipeline.work.trajectory_file import is_replaceable
from wildnav_data.pipeline.workers import SharedFolder
from wildnav_format.errors import UsageError


def run_track(given: Given) -> int:
    out, source = local_out(given.out, "track"), one_source(given, "track")
    if not is_replaceable(out):
        raise UsageError(f"{out} exists, and `wildnav track` did not write it. Give another --out.")
    folder = SharedFolder("the folder of --out", Store.at(str(out.parent)))
    with (
        opened(given, source, settings_of(given)) as footage,
        working_on(given, footage, folder) as (workers, on_progress),
    ):
        tracked_s, duration_s = runs.track(footage, workers, on_progress, out)
    say(f"Tracked {tracked_s:.1f} s of {duration_s:.1f} s. The poses are in {given.out}")
    if not tracked_s:
        say("No part of it could be trusted. `wildnav build` gives the reason for each second.", "yellow")
    return 0
