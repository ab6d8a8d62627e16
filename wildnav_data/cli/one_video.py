"""What the commands share that work on one video, outside any dataset."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wildnav_data.builder.intake import cause
from wildnav_data.builder.options import BuildOptions
from wildnav_data.builder.single import run_until, single_footage
from wildnav_data.builder.workers import cluster_address
from wildnav_data.cli.terminal import STATUS, progress_bars, stage_bar
from wildnav_data.io.paths import is_url
from wildnav_data.pipeline.cache import Cache
from wildnav_data.pipeline.stage import Footage, Stage
from wildnav_data.settings import Settings, resolve_settings
from wildnav_data.stages.pipelines import with_checked_stages
from wildnav_data.video.sources import Source, find_sources
from wildnav_format.errors import SourceError, UsageError
from wildnav_sim.policy_client import PolicyError

NO_TEACHER = {"vlm_screen": {"enabled": False}}
"""These commands take no teacher, so a config that is shared with build must not ask for one."""


def one_source(given: BuildOptions, command: str) -> Source:
    cluster_address(given)  # a wrong one is refused before the video is read
    sources = find_sources(given.sources)
    if len(sources) != 1:
        raise UsageError(f"{command} takes one video, and {given.sources[0]} holds {len(sources)}. Name one of them.")
    return given.fill(sources[0])


def local_out(out: str, command: str) -> Path:
    if is_url(out):
        raise UsageError(f"{command} writes a file on this machine. Give a path as --out.")
    return Path(out).expanduser().resolve()


def settings_of(given: BuildOptions) -> Settings:
    return with_checked_stages(resolve_settings(*given.settings_layers(), NO_TEACHER))


@contextmanager
def opened(given: BuildOptions, source: Source, settings: Settings) -> Iterator[Footage]:
    """A web video can be read only within this. Failures get the video's name."""
    cache = Cache.at(given.cache)
    try:
        with single_footage(source, settings, cache) as footage:
            yield footage
    except (UsageError, PolicyError):
        raise
    except Exception as error:
        raise SourceError(f"{source.name}: {cause(error)}") from None


def run_stages(given: BuildOptions, footage: Footage, *wanted: type[Stage]) -> Footage:
    with progress_bars() as bars, stage_bar(bars, footage.video.source) as on_progress:
        return run_until(given, footage, wanted, STATUS, on_progress)
