"""Where each file of a dataset lies, and reading what is there now. `snapshot` decides what the dataset holds."""

import hashlib
import io
import json
import posixpath
import re
import zlib
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

import msgspec
import pyarrow as pa

from wildnav_format.description import Description
from wildnav_format.errors import StoreError, UsageError
from wildnav_format.folder import LITTER, REQUESTS_AT_ONCE, Folder, thread_map
from wildnav_format.format_1 import migrated_from, upgraded_row
from wildnav_format.parquet import read_rows
from wildnav_format.remote import FileVersion
from wildnav_format.schema import CUSTOM_NAME, CUSTOM_TABLES, FORMAT, FORMAT_VERSION, TABLES, TableFile, VideoRecord

DESCRIPTION = "dataset.json"
CARD = "README.md"
STAGING = ".staging"
REMOVED = "removed"
LFS_POINTER = b"version https://git-lfs.github.com/spec/"
MAX_POINTER_BYTES = 200

_FLAT_TABLES = [table for table in TABLES if table != "episodes"]
_FOLDERS = "|".join([r"episodes/\w+", *_FLAT_TABLES, f"{CUSTOM_TABLES}/{CUSTOM_NAME}"])
_TABLE_FILE = re.compile(rf"({_FOLDERS})/[0-9a-f]{{16}}\.parquet")
_CARD_ROW = re.compile(r"^\| (?:[^|\\\n]|\\.)* \| ([0-9a-f]{16}) \|", re.MULTILINE)

T = TypeVar("T", bound=msgspec.Struct)
SaveIndex = Callable[[str, bytes], None]
"""Takes an index's path and its new contents."""


def table_path(table: str, video_id: str, split: str | None = None) -> str:
    return "/".join(filter(None, [table, split, f"{video_id}.parquet"]))


def withdrawal_path(video_id: str) -> str:
    """Marks a video that a run has taken back, to publish it again as a copy of another."""
    return f"{STAGING}/{video_id}.withdrawn"


def tombstone_path(video_id: str) -> str:
    return f"{REMOVED}/{video_id}.txt"


def video_id_of(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]


def digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:16]


@dataclass(frozen=True, slots=True)
class DatasetReader:
    """A dataset's files as they are at each call. It never writes."""

    store: Folder

    def check_exists(self) -> None:
        # A first build that was killed at once leaves only the staging folder: a dataset with nothing in it.
        if self.description() is None:
            self._refuse_lost_description()
            if not self.store.exists(STAGING):
                raise UsageError(f"{self.store} is not a dataset: it has no {DESCRIPTION}. `wildnav build` makes one.")

    def description(self) -> Description | None:
        """Reads dataset.json, and checks the format's version."""
        if not self.store.is_file(DESCRIPTION):
            return None
        where = f"{self.store}/{DESCRIPTION}"
        try:
            found = json.loads(self._read_unless_pointer(DESCRIPTION))
            if not isinstance(found, dict) or found.get("format") != FORMAT:
                raise UsageError(f"{where} belongs to another program, not to a wildnav dataset. Give another folder.")
            if found.get("format_version") not in range(1, FORMAT_VERSION + 1):
                raise UsageError(
                    f"{where} has format version {found.get('format_version')}, and this wildnav knows only "
                    f"those up to {FORMAT_VERSION}. Upgrade wildnav."
                )
            return msgspec.convert(found, Description)
        except (OSError, ValueError, msgspec.ValidationError) as error:
            raise UsageError(f"{where} cannot be read ({error}). Restore it, or build into a new folder.") from None

    def refuse_lfs_pointers(self, sizes: dict[str, int]) -> None:
        """Refuses a clone in which any of these files, given by path, is a Git LFS pointer."""
        for path, size in sizes.items():
            if size <= MAX_POINTER_BYTES:
                with suppress(FileNotFoundError):  # another run has just moved it
                    self._read_unless_pointer(path)

    def custom_tables(self) -> list[str]:
        """The tables that users' stages have added, as `tables/NAME`. One may have no file left."""
        return self._subfolders(CUSTOM_TABLES)

    def episode_folders(self) -> list[str]:
        return self._subfolders("episodes")

    def files(self, custom_tables: Collection[str] | None = None) -> dict[str, int]:
        """The tables' files, with their sizes in bytes. Of the custom tables, all or only those given."""
        entries = self._entries(self._table_folders(custom_tables))
        return {path: size for path, size in entries.items() if _TABLE_FILE.fullmatch(path)}

    def files_of(self, video_id: str, custom_tables: Collection[str] | None = None) -> dict[str, int]:
        """The same for one video, without listing the others."""
        sizes = {}
        for path in (table_path(folder, video_id) for folder in self._table_folders(custom_tables)):
            with suppress(FileNotFoundError, NotADirectoryError):
                sizes[path] = self.store.version(path).size
        return sizes

    def files_by_video(self, custom_tables: Collection[str] | None = None) -> dict[str, dict[str, int]]:
        """The same by video. A video that the card lists is there even if it has no file."""
        sizes: dict[str, dict[str, int]] = {video_id: {} for video_id in self.listed_ids()}
        for path, size in self.files(custom_tables).items():
            sizes.setdefault(video_id_of(path), {})[path] = size
        return sizes

    def episode_files(self, video_id: str) -> list[str]:
        return [path for folder in self.episode_folders() if self.store.is_file(path := table_path(folder, video_id))]

    def lost_files(self, files: Iterable[TableFile], sizes: dict[str, int]) -> list[TableFile]:
        """Those of a record's files that are missing from a listing, or have another size there."""
        return [file for file in files if sizes.get(file.path) != file.bytes and not self.is_migrated(file)]

    def is_migrated(self, file: TableFile) -> bool:
        """Whether a migration has replaced the file, and has not replaced its record or had not when that was read."""
        with suppress(FileNotFoundError, pa.ArrowException):
            return file.table == "episodes" and migrated_from(io.BytesIO(self.store.read(file.path))) == file.sha256
        return False

    def strays(self) -> list[str]:
        """Whatever else lies in the tables' folders."""
        folders = self._table_folders(None)
        entries = self._entries([*folders, "episodes", CUSTOM_TABLES])
        return sorted(path for path in entries.keys() - folders if not _TABLE_FILE.fullmatch(path))

    def record(self, video_id: str) -> VideoRecord | None:
        try:
            return self.read_record(table_path("videos", video_id))
        except FileNotFoundError:
            return None

    def read_record(self, path: str) -> VideoRecord:
        return self._parse_record(path, self.store.read(path))

    def records(self, save_index: SaveIndex | None = None) -> dict[str, VideoRecord]:
        """The published videos, by id."""
        return self._read_indexed("videos", self._record_files(), VideoRecord, self._parse_record, save_index)

    def published_ids(self) -> set[str]:
        return set(map(video_id_of, self._record_files()))

    def listed_ids(self) -> set[str]:
        """The videos that the card lists. Nothing else can tell of one that has lost all its files."""
        try:
            return set(_CARD_ROW.findall(self.store.read(CARD).decode(errors="replace")))
        except FileNotFoundError:
            return set()

    def removed_ids(self) -> set[str]:
        return {video_id_of(name) for name in self.store.sizes(REMOVED) if name.endswith(".txt")}

    def removed_sources(self) -> dict[str, str]:
        ids = sorted(self.removed_ids())
        sources = thread_map(lambda key: self.store.read(tombstone_path(key)).decode(errors="replace"), ids)
        return dict(zip(ids, sources, strict=True))

    def staged_writes(self, video_id: str, record_name: str = "videos") -> list[str]:
        """A video's staged writes that have a record of that name, as the prefixes of their files' paths."""
        folder = f"{STAGING}/{video_id}"
        names = (re.fullmatch(rf"(\w{{8}}-|){record_name}", name) for name in self.store.listing(folder))
        return [f"{folder}/{name[1]}" for name in names if name]

    def is_changing(self, video_id: str) -> bool:
        """Whether a run is publishing, withdrawing or removing it, or was when it died. It may then lack its record."""
        # The staged record is written before the old one is deleted, and moved into place last.
        marks = tombstone_path(video_id), withdrawal_path(video_id)
        return bool(self.staged_writes(video_id)) or any(map(self.store.is_file, marks))

    def _refuse_lost_description(self) -> None:
        if self.files():
            raise UsageError(
                f"{self.store} is incomplete, as if copied in part: {DESCRIPTION} is missing. Copy it again."
            )

    def _read_unless_pointer(self, path: str) -> bytes:
        if (data := self.store.read(path)).startswith(LFS_POINTER):
            raise UsageError(
                f"{self.store} was cloned without its data: {path} is only a Git LFS pointer. "
                "Install Git LFS, and run `git lfs pull` in the clone."
            )
        return data

    def _subfolders(self, folder: str) -> list[str]:
        return [f"{folder}/{name}" for name, version in self.store.listing(folder).items() if version is None]

    def _table_folders(self, custom_tables: Collection[str] | None) -> list[str]:
        custom = self.custom_tables() if custom_tables is None else custom_tables
        return [*self.episode_folders(), *_FLAT_TABLES, *custom]

    def _entries(self, folders: list[str]) -> dict[str, int]:
        return {
            f"{folder}/{name}": size
            for folder in folders
            for name, size in self.store.sizes(folder).items()
            if name not in LITTER
        }

    def _record_files(self) -> dict[str, FileVersion]:
        versions = {f"videos/{name}": version for name, version in self.store.listing("videos").items()}
        return {path: version for path, version in versions.items() if version and _TABLE_FILE.fullmatch(path)}

    def _parse_record(self, path: str, data: bytes) -> VideoRecord:
        try:
            (row,) = read_rows(io.BytesIO(data))
            return msgspec.convert(upgraded_row(row), VideoRecord)
        except (pa.ArrowException, OSError, ValueError, LookupError, TypeError, msgspec.ValidationError) as error:
            raise UsageError(
                f"{self.store}/{path} is not one video's row ({error}). "
                "Copy it again, or delete it and build that video again."
            ) from None

    def _read_indexed(
        self,
        name: str,
        versions: dict[str, FileVersion],
        kind: type[T],
        parse: Callable[[str, bytes], T | None],
        save_index: SaveIndex | None,
    ) -> dict[str, T]:
        """Reads one-row files, by video id. An index in `.staging/` saves fetching or parsing each unchanged one.

        The index answers only for the version of a file that it noted, so it may be stale, damaged or absent.
        """
        if not (versions or save_index):
            return {}
        store, index = self.store, f"{STAGING}/{name}.{digest(kind.__struct_fields__)}.index"
        known: dict[str, msgspec.Raw] = {}
        with suppress(OSError, StoreError, zlib.error, msgspec.DecodeError):
            known = msgspec.msgpack.decode(zlib.decompress(store.read(index)), type=dict[str, msgspec.Raw])

        def read(path: str) -> tuple[str, T | None]:
            try:
                # A disk's times can be coarse, and change with a copy. Hashing a row costs little beside parsing it.
                data, listed = None if store.is_remote else store.read(path), versions[path]
                key = f"{path} {listed.version} {listed.mtime_ns}" if data is None else hashlib.sha256(data).hexdigest()
                with suppress(KeyError, msgspec.DecodeError):
                    return key, msgspec.msgpack.decode(known[key], type=kind)
                return key, parse(path, data or store.read(path))
            except FileNotFoundError:  # another run is replacing it
                return path, None

        found = thread_map(read, versions, REQUESTS_AT_ONCE if store.is_remote else 1)
        by_key = {key: row for key, row in found if row}
        if save_index and known.keys() != by_key.keys():
            save_index(index, zlib.compress(msgspec.msgpack.encode(by_key), 1))
        return {video_id_of(path): row for path, (_, row) in zip(versions, found, strict=True) if row}
