"""An inbox: a folder for each city, into which people and programs copy videos at any time."""

import os
import re
import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from wildnav_data.builder.options import clean_city
from wildnav_data.builder.plan import Failure
from wildnav_data.io.paths import Location
from wildnav_data.io.store import Store
from wildnav_data.video.sources import MANIFEST_SUFFIXES, VIDEO_SUFFIXES, Source, find_sources, is_visible, list_videos
from wildnav_flows.factory.unwritten import is_partly_unwritten
from wildnav_format.errors import SourceError, UsageError

MANIFESTS = {f"manifest{suffix}" for suffix in MANIFEST_SUFFIXES}
"""In any letter case."""
MEANT_AS_MANIFEST = re.compile(r"manifest.*\.(csv|tsv|xlsx?|ods|numbers)", re.IGNORECASE)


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
    for name, stamp in store.listing().items():
        city = clean_city(name)
        if not (city and is_visible(name)):
            continue
        if stamp is None:
            try:
                _add_city(inbox, city, store.location(name), _manifest_among(store.listing(name)), settle_s)
            except (UsageError, SourceError, OSError) as error:
                inbox.failures.append(Failure(city, str(error)))
        elif Path(name).suffix.lower() in VIDEO_SUFFIXES or MEANT_AS_MANIFEST.fullmatch(name):
            inbox.failures.append(Failure(city, "it has no city; move it into a city's folder"))
    return inbox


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
    for found in find_sources(list(map(str, named))):
        # With the folder in its name, a copy in a second city is a duplicate, and does not move the video there.
        source = replace(found, name=found.name if found.address else f"{city}/{found.name}", default_city=city)
        if all(_is_ready(inbox, source.name, path, settle_s) for path in (source.path, source.poses)):
            inbox.cities.setdefault(city, []).append(source)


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
    elif is_partly_unwritten(path):
        cause = f"part of {path.name} is unwritten, as in a copy that stalled{consequence}"
        inbox.failures.append(Failure(name, f"{cause}; copy it again or, if it is whole, give it to build-city"))
    else:
        return True
    return False
