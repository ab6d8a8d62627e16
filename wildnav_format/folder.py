"""Read a folder that is local or on an fsspec store."""

import hashlib
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, TypeVar

from wildnav_format.errors import UsageError, store_errors_as_usage
from wildnav_format.remote import Files, FileVersion, Listing, connect
from wildnav_format.urls import is_url, parse_location

T = TypeVar("T")
Item = TypeVar("Item")

REQUESTS_AT_ONCE = 16
LOCAL_THREADS = 4
HASH_BLOCK_BYTES = 4 << 20
LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}
"""File browsers drop these into any folder that they show."""


@dataclass(frozen=True, slots=True)
class Folder:
    """A read-only folder. It holds no connection, so it can be sent to other processes.

    Names are relative to the root, with forward slashes. They are never patterns.
    """

    root: str

    @staticmethod
    def at(given: str) -> "Folder":
        """Reaches a remote store at once, so that a wrong address or key stops the command before any work."""
        if not given:
            raise UsageError("'' is not a folder. Give a folder, or a URL such as s3://bucket/folder.")
        location = parse_location(given)
        folder = Folder(location if is_url(location) else Path(location).resolve().as_posix())
        with store_errors_as_usage():
            if not folder.is_folder("") and folder.is_file(""):
                raise UsageError(f"{given} is a file. Give a folder.")
        return folder

    @staticmethod
    def of_file(given: str) -> tuple["Folder", str]:
        """A file's folder, and its name as it was given: that of a link's target may lack the suffix."""
        location = parse_location(given)
        if is_url(location):
            root, _, name = location.rpartition("/")
            return Folder(root), name
        return Folder(Path(location).parent.resolve().as_posix()), Path(location).name

    def __str__(self) -> str:
        return self.root

    @property
    def is_remote(self) -> bool:
        return is_url(self.root)

    def exists(self, name: str) -> bool:
        return self.is_file(name) or self.is_folder(name)

    def is_file(self, name: str) -> bool:
        return self._files.is_file(self._path(name))

    def is_folder(self, name: str) -> bool:
        return self._files.is_folder(self._path(name))

    def version(self, name: str) -> FileVersion:
        return self._files.version(self._path(name))

    def listing(self, folder: str = "") -> Listing:
        """The entries of a folder, in order; None stands for a subfolder. A missing folder is empty."""
        return dict(sorted(self._files.listing(self._path(folder)).items()))

    def sizes(self, folder: str = "") -> dict[str, int]:
        """The same, with sizes in bytes."""
        return {name: version.size if version else 0 for name, version in self.listing(folder).items()}

    def files(self, folder: str = "") -> dict[str, FileVersion]:
        """The files at every depth, by their names within the folder."""
        found = self._files.listing(self._path(folder), deep=True)
        return {name: version for name in sorted(found) if (version := found[name])}

    def open(self, name: str, in_ranges: bool = False) -> BinaryIO:
        """A remote file is fetched in large blocks that the process caches, or `in_ranges` as they are read."""
        return self._files.open(self._path(name), in_ranges)

    def read(self, name: str) -> bytes:
        return self._files.read(self._path(name))

    def map(self, work: Callable[[Item], T], items: Iterable[Item]) -> list[T]:
        """Maps in as many threads as suit the store. After a failure it waits for begun work, which may be writing."""
        threads = ThreadPoolExecutor(REQUESTS_AT_ONCE if self.is_remote else LOCAL_THREADS)
        try:
            return list(threads.map(work, items))
        finally:
            threads.shutdown(cancel_futures=True)

    @property
    def _files(self) -> "Files | _LocalFiles":
        return connect(self.root) if self.is_remote else _LocalFiles()

    def _path(self, name: str) -> str:
        return f"{self.root}/{name}" if name else self.root


class _LocalFiles:
    """The reading methods of `Files`, for paths on this machine."""

    def is_file(self, path: str) -> bool:
        return Path(path).is_file()

    def is_folder(self, path: str) -> bool:
        return Path(path).is_dir()

    def version(self, path: str) -> FileVersion:
        return FileVersion.of(Path(path).stat())

    def listing(self, path: str, deep: bool = False) -> Listing:
        found: Listing = {}
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(path) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):  # another run has just moved it
                    if deep and entry.is_dir():
                        found |= {f"{entry.name}/{rest}": each for rest, each in self.listing(entry.path, deep).items()}
                    else:
                        found[entry.name] = None if entry.is_dir() else FileVersion.of(entry.stat())
        return found

    def open(self, path: str, in_ranges: bool) -> BinaryIO:
        return Path(path).open("rb")

    def read(self, path: str) -> bytes:
        return Path(path).read_bytes()


def sha256(file: BinaryIO) -> str:
    digest = hashlib.sha256()
    file.seek(0)
    while block := file.read(HASH_BLOCK_BYTES):
        digest.update(block)
    return digest.hexdigest()


def size_and_sha256(folder: Folder, name: str) -> tuple[int, str]:
    with folder.open(name) as file:
        digest = sha256(file)
        return file.tell(), digest


def thread_map(function: Callable[[Item], T], items: Iterable[Item], count: int = REQUESTS_AT_ONCE) -> list[T]:
    """Maps in threads, for work that mostly waits. After a failure it waits for none of the rest."""
    items = list(items)
    if min(len(items), count) < 2:
        return [function(item) for item in items]
    threads = ThreadPoolExecutor(count)
    try:
        return list(threads.map(function, items))
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
