"""An inbox: a folder for each city, into which people and programs copy videos at any time."""

import os
import re
import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from io import FileIO
from itertools import chain
from pathlib import Path

from wildnav_data.builder.build import make_plan
from wildnav_data.builder.options import BuildOptions, clean_city
from wildnav_data.builder.plan import Failure, Plan
from wildnav_data.io.paths import Location
from wildnav_data.io.store import Store
from wildnav_data.pipeline.executor import Status
from wildnav_data.video.chapters import previous_chapters
from wildnav_data.video.files import file_version
from wildnav_data.video.sources import MANIFEST_SUFFIXES, VIDEO_SUFFIXES, Source, find_sources, is_visible, list_videos
from wildnav_format.errors import SourceError, UsageError

MANIFESTS = {f"manifest{suffix}" for suffix in MANIFEST_SUFFIXES}
"""In any letter case."""
MEANT_AS_MANIFEST = re.compile(r"manifest.*\.(csv|tsv|xlsx?|ods|numbers)", re.IGNORECASE)
MIN_GAP_BYTES = 65_536
"""Shorter runs of zeros are padding, such as that of a GoPro's metadata."""
FRAME_HEAD_BYTES = 16


@dataclass(slots=True)
class Inbox:
    cities: dict[str, list[Source]] = field(default_factory=dict)
    """The videos that are ready, by their folder's city."""
    waiting: list[Failure] = field(default_factory=list)
    """Only what time alone will mend. The rest fails, or a sweep would stay green without ever building it."""
    failures: list[Failure] = field(default_factory=list)


def read_inbox(location: str, settle_s: float) -> Inbox:
    store, inbox = Store.at(location), Inbox()
    if not store.is_remote and not store.is_folder(""):
        raise UsageError(f"The inbox {location} does not exist. Create it, or mount its drive.")
    for name, version in store.listing().items():
        city = clean_city(name)
        if not (city and is_visible(name)):
            continue
        if version is None:
            try:
                _add_city(inbox, city, store.location(name), _manifest_among(store.listing(name)), settle_s)
            except (UsageError, SourceError, OSError) as error:
                inbox.failures.append(Failure(city, str(error)))
        elif Path(name).suffix.lower() in VIDEO_SUFFIXES or MEANT_AS_MANIFEST.fullmatch(name):
            inbox.failures.append(Failure(city, "it has no city; move it into a city's folder"))
    return inbox


def plan_sweep(options: BuildOptions, inbox: Inbox, status: Status) -> Plan:
    """Makes one plan for all the cities, so that they share the workers.

    A city that would have the plan refused fails alone. It is found by bisection, since each try reads the dataset.
    """
    accepted: list[str] = []
    failures = list(inbox.failures)
    plan, refusal, untried = None, None, [list(inbox.cities)]
    while untried:
        cities = untried.pop()
        try:
            plan = make_plan(options, [source for city in accepted + cities for source in inbox.cities[city]], status)
            accepted += cities
        except UsageError as error:
            refusal = refusal or error
            if half := len(cities) // 2:
                untried += cities[half:], cities[:half]
            else:
                failures.append(Failure(cities[0], str(error)))
    if plan is None:
        assert refusal
        raise refusal
    plan.refused += failures
    return plan


def _manifest_among(names: Iterable[str]) -> str | None:
    """To pass over one would publish its videos without their cameras, splits and licences."""
    meant = list(filter(MEANT_AS_MANIFEST.fullmatch, names))
    found = [name for name in meant if name.lower() in MANIFESTS]
    if meant and len(found) != 1:
        raise UsageError(f"it holds {' and '.join(found or meant)}; save one manifest there, as manifest.csv")
    return found[0] if found else None


def _add_city(inbox: Inbox, city: str, folder: Location, manifest: str | None, settle_s: float) -> None:
    named = [folder] if list_videos(folder) else []
    if manifest:
        if not _is_ready(inbox, f"{city}/{manifest}", folder / manifest, settle_s, ", so its city waits"):
            return
        named.append(folder / manifest)
    sources = find_sources(list(map(str, named)))
    previous = previous_chapters(sources)
    for at, found in enumerate(sources):
        # With the folder in its name, a copy in a second city is a duplicate, and does not move the video there.
        source = replace(found, name=found.name if found.address else f"{city}/{found.name}", default_city=city)
        # Published before the chapter that it follows, it would stay a video of its own.
        held_back = (each.source for each in chain(inbox.waiting, inbox.failures))
        if at in previous and f"{city}/{sources[previous[at]].name}" in held_back:
            inbox.waiting.append(Failure(source.name, "it waits for the chapter before it"))
        elif source.is_images and _has_new_images(source.path, settle_s):
            inbox.waiting.append(Failure(source.name, f"it changed in the last {settle_s / 60:g} minutes"))
        elif all(_is_ready(inbox, source.name, path, settle_s) for path in (source.path, source.poses, source.gpx)):
            inbox.cities.setdefault(city, []).append(source)


def _has_new_images(folder: Location, settle_s: float) -> bool:
    """Even on an object store they arrive one by one."""
    changed_s = folder.stat().st_ctime if isinstance(folder, Path) else file_version(folder).mtime_ns / 1e9
    return bool(settle_s) and time.time() - changed_s < settle_s


def _is_ready(inbox: Inbox, name: str, path: Location | None, settle_s: float, consequence: str = "") -> bool:
    """Notes in the inbox why a file is not ready.

    An object store shows a file only once it is whole. Of a file that cannot be read, the build says why.
    """
    if not isinstance(path, Path) or not os.access(path, os.R_OK) or not path.is_file():
        return True
    status = path.stat()
    # Copying tools set an old modification time, and some set the full size first. No write leaves ctime alone.
    if settle_s and time.time() - status.st_ctime < settle_s:
        inbox.waiting.append(Failure(name, f"it changed in the last {settle_s / 60:g} minutes{consequence}"))
    elif status.st_size == 0:
        inbox.failures.append(Failure(name, f"{path.name} is empty{consequence}; copy it again"))
    elif _is_partly_unwritten(path):
        cause = f"part of {path.name} is unwritten, as in a copy that stalled{consequence}"
        inbox.failures.append(Failure(name, f"{cause}; copy it again or, if it is whole, give it to build-city"))
    else:
        return True
    return False


def _is_partly_unwritten(path: Path) -> bool:
    """Detects a copy that stalled after its tool had set the file's full size.

    A hole alone proves nothing: cp, rsync and ZFS store a whole file's own zeros as holes.
    """
    with FileIO(path) as file:
        size = os.fstat(file.fileno()).st_size
        file.seek(max(0, size - MIN_GAP_BYTES))
        if any(file.read()) and not _has_gap(file, size):
            return False
        positions = _frame_positions(path)
        return not positions or not all(_is_written(file, position) for position in positions)


def _has_gap(file: FileIO, size: int) -> bool:
    position = 0
    while hasattr(os, "SEEK_HOLE") and (hole := file.seek(position, os.SEEK_HOLE)) < size:
        try:
            position = file.seek(hole, os.SEEK_DATA)
        except OSError:  # the file ends in this hole
            return size - hole >= MIN_GAP_BYTES
        if position - hole >= MIN_GAP_BYTES:
            return True
    return False


def _frame_positions(path: Path) -> list[int]:
    """Only MP4 and MOV index every frame."""
    from wildnav_data.video.container import open_container

    try:
        with open_container(path) as container:
            streams = container.streams.video if "mov" in container.format.name else ()
            return [entry.pos for stream in streams for entry in stream.index_entries]
    except SourceError:
        return []


def _is_written(file: FileIO, position: int) -> bool:
    file.seek(position)
    return any(file.read(FRAME_HEAD_BYTES))
