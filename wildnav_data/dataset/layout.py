"""Where each file of a dataset lies, and reading what is there."""

import io
import json
import posixpath
import re
from contextlib import suppress
from dataclasses import dataclass

import msgspec
import pyarrow as pa

from wildnav_data.dataset.description import Description
from wildnav_data.dataset.index import read_each
from wildnav_data.dataset.intent import Intent, Origin
from wildnav_data.dataset.parquet import read_rows
from wildnav_data.io.paths import FileVersion
from wildnav_data.io.store import LITTER, Lease, Store, thread_map
from wildnav_format.errors import UsageError
from wildnav_format.schema import FORMAT, FORMAT_VERSION, TABLES, VideoRecord

DESCRIPTION = "dataset.json"
STAGING = ".staging"
REMOVED = "removed"
ORIGINS = "origins"
_TABLE_FILE = re.compile(r"(episodes/\w+|frames|spans|videos)/[0-9a-f]{16}\.parquet")
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_MAX_POINTER_BYTES = 200


def table_path(table: str, video_id: str, split: str | None = None) -> str:
    return "/".join(filter(None, [table, split, f"{video_id}.parquet"]))


def tombstone_path(video_id: str) -> str:
    return f"{REMOVED}/{video_id}.txt"


def origin_path(video_id: str) -> str:
    return f"{ORIGINS}/{video_id}.json"


def video_id_of(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]


@dataclass(frozen=True, slots=True)
class Dataset:
    store: Store
    intent: Intent | None = None
    """Of the run that planned to write here."""

    @classmethod
    def open(cls, location: str) -> "Dataset":
        dataset = cls.open_or_new(location)
        # A first build that was killed at once leaves only the staging folder: a dataset with nothing in it.
        if dataset.description() is None and not dataset.store.exists(STAGING):
            raise UsageError(f"{location} is not a dataset: it has no {DESCRIPTION}. `wildnav build` makes one.")
        return dataset

    @classmethod
    def open_or_new(cls, location: str) -> "Dataset":
        """Writes nothing. Refuses a folder in which writing could harm something else."""
        dataset = cls(Store.at(location))
        others = sorted(dataset.store.sizes().keys() - LITTER - {STAGING})
        if dataset.description() is None and others:
            if dataset.files():
                raise UsageError(
                    f"{location} is incomplete, as if copied in part: {DESCRIPTION} is missing. Copy it again."
                )
            raise UsageError(
                f"{location} is not a dataset, and holds other files ({others[0]}). Give a new or empty folder."
            )
        # A build would take pointers for damage, and replace or delete them.
        for folder in (name for name in (*TABLES, "signatures", "hashes", REMOVED) if name in others):
            for name, stamp in dataset.store.files(folder).items():
                if stamp.size <= _MAX_POINTER_BYTES and not name.endswith(".txt"):
                    with suppress(FileNotFoundError):  # another run has just moved it
                        dataset._read_content(f"{folder}/{name}")
        return dataset

    def lease(self) -> Lease:
        """Held to change the settings or the card, and for the moment in which a draft becomes binding."""
        return self.store.lease(f"{STAGING}/card.lock")

    def description(self) -> Description | None:
        if not self.store.is_file(DESCRIPTION):
            return None
        where = f"{self.store.root}/{DESCRIPTION}"
        try:
            found = json.loads(self._read_content(DESCRIPTION))
            if not isinstance(found, dict) or found.get("format") != FORMAT:
                raise UsageError(f"{where} belongs to another program. Give a new or empty folder.")
            if found.get("format_version") != FORMAT_VERSION:
                raise UsageError(
                    f"{where} has format version {found.get('format_version')}, and this wildnav knows only "
                    f"{FORMAT_VERSION}. Upgrade wildnav."
                )
            return msgspec.convert(found, Description)
        except (ValueError, msgspec.ValidationError) as error:
            raise UsageError(f"{where} cannot be read ({error}). Restore it, or build into a new folder.") from None

    def _read_content(self, path: str) -> bytes:
        if (data := self.store.read(path)).startswith(_LFS_POINTER):
            raise UsageError(
                f"{self.store.root} was cloned without its data: {path} is only a Git LFS pointer. "
                "Install Git LFS, and run `git lfs pull` in the clone."
            )
        return data

    def episode_folders(self) -> list[str]:
        return [f"episodes/{split}" for split, stamp in self.store.listing("episodes").items() if stamp is None]

    def files(self) -> dict[str, int]:
        """The tables' files, with their sizes in bytes."""
        return {path: size for path, size in self._entries().items() if _TABLE_FILE.fullmatch(path)}

    def files_of(self, video_id: str) -> dict[str, int]:
        """The same for one video, without listing the others."""
        sizes = {}
        for folder in [*self.episode_folders(), *(table for table in TABLES if table != "episodes")]:
            with suppress(FileNotFoundError):
                path = table_path(folder, video_id)
                sizes[path] = self.store.location(path).stat().st_size
        return sizes

    def strays(self) -> list[str]:
        """Whatever else lies in the tables' folders."""
        return sorted(self._entries().keys() - self.files().keys() - set(self.episode_folders()))

    def _entries(self) -> dict[str, int]:
        return {
            f"{folder}/{name}": size
            for folder in [*self.episode_folders(), *TABLES]
            for name, size in self.store.sizes(folder).items()
            if name not in LITTER
        }

    def episode_files(self, video_id: str) -> list[str]:
        paths = (f"{folder}/{video_id}.parquet" for folder in self.episode_folders())
        return [path for path in paths if self.store.is_file(path)]

    def record(self, video_id: str) -> VideoRecord | None:
        try:
            return self.read_record(table_path("videos", video_id))
        except FileNotFoundError:
            return None

    def published_ids(self) -> set[str]:
        return set(map(video_id_of, self._record_files()))

    def records(self, remember: bool = False) -> dict[str, VideoRecord]:
        """The published videos, by id. To `remember` them is to write the index."""
        found = read_each(self.store, f"{STAGING}/videos", self._record_files(), VideoRecord, self._record, remember)
        return {video_id_of(path): record for path, record in found.items()}

    def origins(self, remember: bool = False) -> dict[str, Origin]:
        def parse(_path: str, data: bytes) -> Origin | None:
            try:
                return msgspec.json.decode(data, type=Origin)
            except msgspec.DecodeError:
                return None

        stamps = {f"{ORIGINS}/{name}": stamp for name, stamp in self.store.listing(ORIGINS).items() if stamp}
        found = read_each(self.store, f"{STAGING}/{ORIGINS}", stamps, Origin, parse, remember)
        return {video_id_of(path): origin for path, origin in found.items()}

    def read_record(self, path: str) -> VideoRecord:
        return self._record(path, self.store.read(path))

    def _record_files(self) -> dict[str, FileVersion]:
        stamps = {f"videos/{name}": stamp for name, stamp in self.store.listing("videos").items()}
        return {path: stamp for path, stamp in stamps.items() if stamp and _TABLE_FILE.fullmatch(path)}

    def _record(self, path: str, data: bytes) -> VideoRecord:
        try:
            (row,) = read_rows(io.BytesIO(data))
            return msgspec.convert(row, VideoRecord)
        except (pa.ArrowException, OSError, ValueError, msgspec.ValidationError) as error:
            raise UsageError(
                f"{self.store.root}/{path} is not one video's row ({error}). "
                "Copy it again, or delete it and build that video again."
            ) from None

    def removed_ids(self) -> set[str]:
        return {video_id_of(name) for name in self.store.sizes(REMOVED) if name.endswith(".txt")}

    def removed_sources(self) -> dict[str, str]:
        ids = sorted(self.removed_ids())
        sources = thread_map(lambda key: self.store.read(tombstone_path(key)).decode(errors="replace"), ids)
        return dict(zip(ids, sources, strict=True))
