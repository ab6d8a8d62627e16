"""The content ids of many files, with few requests where they or the cache lie on a store."""

from collections import Counter

from wildnav_data.io.paths import Location, RemotePath, canonical
from wildnav_data.pipeline.cache import Cache, Entry, file_key, fingerprint
from wildnav_data.video.files import file_version
from wildnav_format.errors import SourceError, StoreError
from wildnav_format.folder import thread_map
from wildnav_format.remote import FileVersion

Identity = tuple[str, FileVersion]

WORTH_A_LISTING = 8
"""Files of one folder. Fewer are asked for one by one, since the folder may hold a million others."""
READS_AT_ONCE = 8


def identify_all(paths: list[Location], cache: Cache) -> dict[Location, Identity | SourceError]:
    """A file that cannot be read gets its error."""
    stamps = _listed(paths)
    # Each id has its own entry, which outlives an interrupted run. On a store, a folder's are also kept together.
    folders = Counter(path.parent for path in paths) if cache.store.is_remote else Counter()
    memos = {
        folder: Entry(cache.store, f"ids/folder-{fingerprint(ascii(canonical(folder)))}")
        for folder, count in folders.items()
        if count >= WORTH_A_LISTING
    }
    known = {folder: memo.find(dict[str, str]) or {} for folder, memo in memos.items()}

    def identify(path: Location) -> Identity | SourceError:
        try:
            now = stamps.get(path) or file_version(path)
            video_id = known.get(path.parent, {}).get(file_key(path, now))
            return (video_id, now) if video_id else cache.identify(path, now)
        except SourceError as error:
            return error

    # A local disk is slowed by reads that take turns.
    is_remote = cache.store.is_remote or any(isinstance(path, RemotePath) for path in paths)
    found = dict(zip(paths, thread_map(identify, paths, READS_AT_ONCE if is_remote else 1), strict=True))
    learned: dict[Location, dict[str, str]] = {folder: {} for folder in memos}
    for path, identity in found.items():
        if path.parent in memos and not isinstance(identity, SourceError):
            learned[path.parent][file_key(path, identity[1])] = identity[0]
    for folder, ids in learned.items():
        if not ids.keys() <= known[folder].keys():
            memos[folder].save(known[folder] | ids)
    return found


def _listed(paths: list[Location]) -> dict[Location, FileVersion | None]:
    remote = [path for path in paths if isinstance(path, RemotePath)]
    stamps: dict[Location, FileVersion | None] = {path: path.listed for path in remote}
    for folder, count in Counter(path.parent for path in remote if not path.listed).items():
        if count >= WORTH_A_LISTING:
            try:
                listing = folder.files.listing(folder.url)
            except StoreError:  # a key may be allowed to read and not to list
                continue
            stamps |= {RemotePath(f"{folder}/{name}"): each for name, each in listing.items()}
    return stamps
