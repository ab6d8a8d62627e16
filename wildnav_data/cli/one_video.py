"""What the commands share that work on one video, outside any dataset."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wildnav_data.cli.terminal import STATUS, bar, progress_bars
from wildnav_data.io.paths import is_url
from wildnav_data.pipeline import runs
from wildnav_data.pipeline.cache import Cache
from wildnav_data.pipeline.given import Given
from wildnav_data.pipeline.jobs import Footage
from wildnav_data.pipeline.preparing import cluster_address, ready_workers
from wildnav_data.pipeline.stages import OnProgress
from wildnav_data.pipeline.workers import SharedFolder, Workers
from wildnav_data.settings import Settings, resolve_settings
from wildnav_data.video.sources import Source, find_sources
from wildnav_format.errors import SourceError, UsageError
from wildnav_sim.policy_client import PolicyError

NO_TEACHER = {"vlm_screen": {"enabled": False}}
"""These commands take no teacher, so a config that is shared with build must not ask for one."""


def one_source(given: Given, command: str) -> Source:
    cluster_address(given)  # a wrong one is refused before the video is read
    sources = find_sources(given.sources)
    if len(sources) != 1:
        raise UsageError(f"{command} takes one video, and {given.sources[0]} holds {len(sources)}. Name one of them.")
    return given.fill(sources[0])


def local_out(out: str, command: str) -> Path:
    if is_url(out):
        raise UsageError(f"{command} writes a file on this machine. Give a path as --out.")
    return Path(out).expanduser().resolve()


def settings_of(given: Given) -> Settings:
    return resolve_settings(*given.settings_layers(), NO_TEACHER)


@contextmanager
def opened(given: Given, source: Source, settings: Settings) -> Iterator[Footage]:
    """A web video can be read only within this. Failures get the video's name."""
    cache = Cache.at(given.cache)
    try:
        with runs.lone_footage(source, settings, cache) as footage:
            yield footage
    except (UsageError, PolicyError):
        raise
    except Exception as error:
        raise SourceError(f"{source.name}: {runs.cause(error)}") from None


@contextmanager
def working_on(given: Given, footage: Footage, *shared: SharedFolder) -> Iterator[tuple[Workers, OnProgress]]:
    """`shared` are the folders that workers need besides the cache."""
    with (
        ready_workers(given, [footage], [SharedFolder("the cache", footage.cache.store), *shared], STATUS) as workers,
        progress_bars() as bars,
        bar(bars, footage.video.source) as on_progress,
    ):
        yield workers, on_progress
