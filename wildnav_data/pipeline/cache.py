"""The stage cache, which holds results by video, stage and fingerprint, and the ids of the files that it has read."""

import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from wildnav_data.io.entry import Entry, fingerprint
from wildnav_data.io.leases import Lease
from wildnav_data.io.paths import Location, RemotePath, canonical
from wildnav_data.io.store import Store
from wildnav_data.video.files import file_version
from wildnav_data.video.identity import content_id
from wildnav_format.errors import SourceError, StoreError
from wildnav_format.folder import thread_map
from wildnav_format.remote import FileVersion

WORTH_A_LISTING = 8
"""Files of one folder. Fewer are asked for one by one, since the folder may hold a million others."""
READS_AT_ONCE = 8
UNBLURRED = "unblurred"
"""Holds a folder for each dataset that keeps faces, with a note for each video that a run began."""


@dataclass(frozen=True, slots=True)
class Cache:
    store: Store

    @classmethod
    def at(cls, location: str | None) -> "Cache":
        return cls(Store.at(location or os.environ.get("WILDNAV_CACHE") or str(_user_cache())))

    def entry(self, video_id: str, name: str) -> Entry:
        return Entry(self.store, f"stages/{video_id}/{name}")

    def holds(self, video_id: str) -> bool:
        return self.store.is_folder(f"stages/{video_id}")

    def forget(self, video_id: str) -> None:
        """Deletes all that was made from a video, under any settings."""
        self.store.delete(f"stages/{video_id}")
        for folder in (name for name, is_file in self.store.listing(UNBLURRED).items() if not is_file):
            self.store.delete_file(f"{UNBLURRED}/{folder}/{video_id}")

    def identify(self, path: Location) -> tuple[str, FileVersion]:
        """A file's content id, which is read from the file only when the file is new or has changed."""
        now = file_version(path)
        entry = self._id_entry(path, now)
        if (video_id := entry.find(str)) is None:
            video_id = content_id(path)
            if file_version(path) != now:
                raise SourceError("the file changed while it was being read; build it again once it is complete")
            entry.save(video_id)
        return video_id, now

    def known_ids(self, paths: list[Location]) -> dict[Location, tuple[str | None, FileVersion] | SourceError]:
        """Reads no file, and makes few requests of a store. A file that cannot be opened gets its error."""
        versions = _listed_versions(paths)
        # Each id has its own entry, which outlives an interrupted run. On a store, a folder's are also kept together.
        folders = Counter(path.parent for path in paths) if self.store.is_remote else Counter()
        memos = {
            folder: Entry(self.store, f"ids/folder-{fingerprint(ascii(canonical(folder)))}")
            for folder, count in folders.items()
            if count >= WORTH_A_LISTING
        }
        before = {folder: memo.find(dict[str, str]) or {} for folder, memo in memos.items()}
        after = {folder: dict(ids) for folder, ids in before.items()}

        def look_up(path: Location) -> tuple[str | None, FileVersion] | SourceError:
            try:
                now, ids = versions.get(path) or file_version(path), after.get(path.parent, {})
                if video_id := ids.get(key := _file_key(path, now)) or self._id_entry(path, now).find(str):
                    ids[key] = video_id
                return video_id, now
            except SourceError as error:
                return error

        is_remote = self.store.is_remote or any(isinstance(path, RemotePath) for path in paths)
        found = dict(zip(paths, thread_map(look_up, paths, READS_AT_ONCE if is_remote else 1), strict=True))
        for folder, ids in after.items():
            if ids != before[folder]:
                memos[folder].save(ids)
        return found

    def lease(self, name: str, wait: bool = True) -> Lease:
        return self.store.lease(f"{name}.lock", wait)

    def _id_entry(self, path: Location, version: FileVersion) -> Entry:
        return Entry(self.store, f"ids/{_file_key(path, version)}")


def models_folder() -> Path:
    """Apart from the stage cache: a model is converted once for a machine, however many caches it has."""
    return Path(os.environ.get("WILDNAV_MODELS") or _user_cache() / "models")


def machine_store(name: str) -> Store:
    """For what each machine does or keeps for itself. A lease in a shared cache would make a cluster take turns."""
    return Store.at(str(models_folder() / name))


def _user_cache() -> Path:
    return platformdirs.user_cache_path("wildnav", appauthor=False)


def _file_key(path: Location, version: FileVersion) -> str:
    return fingerprint(os.fsencode(canonical(path)), version.size, version.version)


def _listed_versions(paths: list[Location]) -> dict[Location, FileVersion | None]:
    remote = [path for path in paths if isinstance(path, RemotePath)]
    versions: dict[Location, FileVersion | None] = {path: path.listed for path in remote}
    for folder, count in Counter(path.parent for path in remote if not path.listed).items():
        if count >= WORTH_A_LISTING:
            try:
                listing = folder.files.listing(folder.url)
            except StoreError:  # a key may be allowed to read and not to list
                continue
            versions |= {RemotePath(f"{folder}/{name}"): each for name, each in listing.items()}
    return versions
