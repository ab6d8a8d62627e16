"""A folder of files that appear whole or not at all. Datasets and the stage cache are both kept in one."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock
from fsspec.implementations.local import LocalFileSystem

from wildnav_data.errors import UsageError

_FILES = LocalFileSystem(auto_mkdir=True)


@dataclass(frozen=True, slots=True)
class Store:
    """Names are relative to the root, with forward slashes. They are never patterns."""

    root: str

    @classmethod
    def at(cls, location: str) -> "Store":
        # Not fsspec.url_to_fs, which would read a folder named "a::b" as a chain of file systems.
        path = location.removeprefix("file://")
        if not path or "://" in path:
            raise UsageError(f"'{location}' is not a local folder. Give a folder on this machine.")
        folder = Path(path).expanduser().resolve()
        if folder.exists() and not folder.is_dir():
            raise UsageError(f"{location} is a file. Give a folder.")
        return cls(folder.as_posix())

    def exists(self, name: str) -> bool:
        return _FILES.exists(self._path(name))

    def sizes(self, folder: str = "") -> dict[str, int]:
        """The entries of a folder, in order, with their sizes in bytes. A missing folder is empty."""
        try:
            entries = _FILES.ls(self._path(folder), detail=True)
        except FileNotFoundError:
            return {}
        return dict(sorted((entry["name"].rpartition("/")[2], entry["size"]) for entry in entries))

    def is_folder(self, name: str) -> bool:
        return _FILES.isdir(self._path(name))

    def open(self, name: str) -> BinaryIO:
        return _FILES.open(self._path(name), "rb")

    def read(self, name: str) -> bytes:
        return _FILES.cat_file(self._path(name))

    @contextlib.contextmanager
    def create(self, name: str) -> Iterator[BinaryIO]:
        """For a file that nobody reads until it is moved."""
        with _FILES.open(self._path(name), "wb") as file:
            yield file
            # Otherwise a power cut can leave the new name on an empty file.
            file.flush()
            os.fsync(file.fileno())

    def put(self, name: str, data: bytes, via: str) -> None:
        with self.create(via) as file:
            file.write(data)
        self.move(via, name)

    def move(self, old: str, new: str) -> None:
        _FILES.makedirs(self._path(new).rpartition("/")[0], exist_ok=True)
        # On Windows fsspec's mv copies onto a file that exists, which is not atomic.
        Path(self._path(old)).replace(self._path(new))

    def delete(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            _FILES.rm(self._path(name), recursive=True)

    def lease(self, name: str) -> contextlib.AbstractContextManager[object]:
        """Waits for sole use of `name`. The system takes it back from a process that dies."""
        return FileLock(self._path(name))

    def _path(self, name: str) -> str:
        return f"{self.root}/{name}"
