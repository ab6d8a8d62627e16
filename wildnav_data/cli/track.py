"""wildnav track."""

from pathlib import Path

from wildnav_data.cli.terminal import STATUS, bar, progress_bars, say
from wildnav_data.errors import SourceError, UsageError
from wildnav_data.locations import is_url
from wildnav_data.pipeline import runs
from wildnav_data.pipeline.cache import Cache
from wildnav_data.pipeline.given import Given
from wildnav_data.pipeline.plan import footage_of
from wildnav_data.pipeline.preparing import cluster_address, ready_workers
from wildnav_data.pipeline.workers import SharedFolder
from wildnav_data.settings import resolve_settings
from wildnav_data.storage import Store
from wildnav_data.video.sources import find_sources

NO_TEACHER = {"vlm_screen": {"enabled": False}}
"""track makes no pictures to screen, so a config that is shared with build must not ask for that."""


def run_track(given: Given) -> int:
    if is_url(given.out):
        raise UsageError("track writes a file on this machine. Give a path as --out.")
    cluster_address(given)  # a wrong one is refused before the video is read
    sources = find_sources(given.sources)
    if len(sources) != 1:
        raise UsageError(f"track takes one video, and {given.sources[0]} holds {len(sources)}. Name one of them.")
    source = given.fill(sources[0])
    out = Path(given.out).expanduser().resolve()
    _refuse_to_overwrite(out)
    settings, cache = resolve_settings(*given.settings_layers(), NO_TEACHER), Cache.at(given.cache)
    folders = [SharedFolder("the cache", cache.store), SharedFolder("the folder of --out", Store.at(str(out.parent)))]

    try:
        footage = footage_of(source, settings, cache)
        with (
            ready_workers(given, [footage], folders, STATUS) as workers,
            progress_bars() as bars,
            bar(bars, source.name) as on_progress,
        ):
            tracked_s, duration_s = runs.track(footage, workers, on_progress, out)
    except UsageError:
        raise
    except Exception as error:
        raise SourceError(f"{source.name}: {runs.cause(error)}") from None
    say(f"Tracked {tracked_s:.1f} s of {duration_s:.1f} s. The poses are in {given.out}")
    if not tracked_s:
        say("No part of it could be trusted. `wildnav build` gives the reason for each second.", "yellow")
    return 0


def _refuse_to_overwrite(out: Path) -> None:
    """Swapped arguments must not cost a video."""
    if out.is_dir() or (out.is_file() and out.stat().st_size and out.suffix.lower() != ".csv"):
        raise UsageError(f"{out} exists and is not a CSV file. Give another --out.")
    if out.exists() and not out.is_file():
        raise UsageError(f"{out} is not a regular file. Give another --out.")
