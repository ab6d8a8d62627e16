"""Find the GPX file beside each video: walk.gpx for walk.mp4."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from wildnav_data.io.paths import Location, RemotePath
from wildnav_format.errors import StoreError
from wildnav_format.folder import thread_map

SUFFIXES = (".gpx", ".GPX")
WORTH_A_LISTING = 4
"""Videos of one folder on a store. For fewer, each name is asked for, since the folder may hold a million others."""


def gpx_files(videos: Iterable[Location]) -> dict[Location, Location]:
    folders = defaultdict(list)
    for video in videos:
        folders[video.parent].append(video)
    found = thread_map(lambda folder: _in_folder(folder, folders[folder]), list(folders))
    return {video: gpx for pairs in found for video, gpx in pairs}


def _in_folder(folder: Location, videos: list[Location]) -> list[tuple[Location, Location]]:
    listing = None
    if isinstance(folder, RemotePath) and (len(videos) >= WORTH_A_LISTING or any(map(_was_listed, videos))):
        with suppress(StoreError):  # a key may be allowed to read and not to list
            listing = folder.files.listing(folder.url)
    pairs = []
    for video in videos:
        for gpx in (folder / (video.name.removesuffix(video.suffix) + suffix) for suffix in SUFFIXES):
            # Such a key is also refused a file that does not exist.
            with suppress(StoreError, OSError):
                if gpx.is_file() if listing is None else gpx.name in listing:
                    pairs.append((video, gpx))
                    break
    return pairs


def _was_listed(video: Location) -> bool:
    return isinstance(video, RemotePath) and video.listed is not None
