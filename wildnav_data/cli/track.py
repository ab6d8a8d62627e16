"""wildnav track."""

from wildnav_data.builder.options import BuildOptions
from wildnav_data.builder.single import is_replaceable, write_poses
from wildnav_data.cli.one_video import local_out, one_source, opened, run_stages, settings_of
from wildnav_data.cli.terminal import say
from wildnav_data.stages.screen import Screen, Screened
from wildnav_format.errors import UsageError


def run_track(given: BuildOptions) -> int:
    out, source = local_out(given.out, "track"), one_source(given, "track")
    if not is_replaceable(out):
        raise UsageError(f"{out} exists, and `wildnav track` did not write it. Give another --out.")
    with opened(given, source, settings_of(given)) as footage:
        footage = run_stages(given, footage, Screen)
        tracked_s, duration_s = write_poses(footage.load(Screen, Screened).segments, out), footage.info.duration_s
    say(f"Tracked {tracked_s:.1f} s of {duration_s:.1f} s. The poses are in {given.out}")
    if not tracked_s:
        say("No part of it could be trusted. `wildnav build` gives the reason for each second.", "yellow")
    return 0
