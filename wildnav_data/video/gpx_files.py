"""Find the GPX file beside each video: walk.gpx for walk.mp4, or for a folder of images called walk."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import PurePosixPath
from typing import TypeVar

from wildnav_data.io.paths import Location, RemotePath
from wildnav_format.errors import StoreError
from wildnav_format.folder import thread_map

T = TypeVar("T")

SUFFIXES = (".gpx", ".GPX")
WORTH_A_LISTING = 4
"""Videos of one folder on a store. For fewer, each name is asked for, since the folder may hold a million others."""


def gpx_files(stems: Mapping[Location, str]) -> dict[Location, Location]:
    """`stems` has each video's name without its suffix."""

    def matched(folder: Location, videos: list[Location]) -> Iterator[tuple[Location, Location]]:
        listing = _listing(folder, videos) if isinstance(folder, RemotePath) else None
        for video in videos:
            for gpx in (folder / (stems[video] + suffix) for suffix in SUFFIXES):
                # A key that may not list is also refused a file that does not exist.
                with suppress(StoreError, OSError):
                    if gpx.is_file() if listing is None else gpx.name in listing:
                        yield video, gpx
                        break

    return dict(_by_folder(stems, matched))


def unmatched_gpx_files(found: Mapping[Location, Location | None], video_suffixes: Collection[str]) -> list[str]:
    """The names of those that have no video's name, and lie beside a video for which none was `found`."""

    def unmatched(folder: Location, videos: list[Location]) -> list[str]:
        read = [gpx.name.casefold() for video in videos if (gpx := found[video])]  # some drives ignore the case
        names = _listing(folder, videos) if len(read) < len(videos) else None
        paths = [PurePosixPath(name) for name in names or () if not name.startswith(".")]
        taken = {path.stem for path in paths if path.suffix.lower() in video_suffixes}
        logs = (path for path in paths if path.suffix.lower() in SUFFIXES and path.stem not in taken)
        return [path.name for path in logs if path.name.casefold() not in read]

    return sorted(_by_folder(found, unmatched))


def _by_folder(videos: Iterable[Location], find: Callable[[Location, list[Location]], Iterable[T]]) -> list[T]:
    folders = defaultdict(list)
    for video in videos:
        folders[video.parent].append(video)
    return [each for found in thread_map(lambda pair: list(find(*pair)), list(folders.items())) for each in found]


def _listing(folder: Location, videos: list[Location]) -> Collection[str] | None:
    with suppress(StoreError, OSError):  # a key may be allowed to read and not to list
        if not isinstance(folder, RemotePath):
            return [path.name for path in folder.iterdir()]
        if len(videos) >= WORTH_A_LISTING or any(map(_was_listed, videos)):
            return folder.files.listing(folder.url)
    return None


def _was_listed(video: Location) -> bool:
    return isinstance(video, RemotePath) and video.listed is not None
