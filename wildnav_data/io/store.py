"""A writable folder whose files appear whole or not at all. Datasets and the stage cache are both kept in one."""

import contextlib
import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock

from wildnav_data.io.leases import Lease, LocalLease, RemoteLease
from wildnav_data.io.paths import Location, RemotePath
from wildnav_format.folder import Folder, thread_map
from wildnav_format.remote import Files, connect


@dataclass(frozen=True, slots=True)
class Store(Folder):
    """A local folder; RemoteStore is the same on S3 or another fsspec store."""

    @staticmethod
    def at(given: str) -> "Store":
        folder = Folder.at(given)
        return RemoteStore(folder.root) if folder.is_remote else Store(folder.root)

    def location(self, name: str) -> Location:
        return Path(self._path(name))

    @contextlib.contextmanager
    def create(self, name: str) -> Iterator[BinaryIO]:
        """Opens a file for writing. It does not appear whole, so nobody may read it until it is moved."""
        with self._prepared(name).open("wb") as file:
            yield file
            # Otherwise a power cut can leave the new name on an empty file.
            file.flush()
            os.fsync(file.fileno())

    def put(self, name: str, data: bytes, via: str) -> None:
        """Writes a file atomically, by way of the temporary name `via`."""
        try:
            with self.create(via) as file:
                file.write(data)
            self.move(via, name)
        except OSError:
            self.delete_file(via)  # or it would take up what room a full disk has left
            raise

    @contextlib.contextmanager
    def scratch(self, name: str) -> Iterator[Path]:
        """An empty local folder, for a file that another program writes and the store then takes."""
        self.delete(name)
        folder = self._prepared(name)
        folder.mkdir()
        try:
            yield folder
        finally:
            self.delete(name)

    def take(self, file: Path, name: str) -> None:
        with file.open("rb+") as opened:
            os.fsync(opened.fileno())
        file.replace(self._prepared(name))

    def move(self, old: str, new: str) -> None:
        Path(self._path(old)).replace(self._prepared(new))

    def delete_file(self, name: str) -> None:
        Path(self._path(name)).unlink(missing_ok=True)

    def delete(self, name: str) -> None:
        """Deletes a file, or a folder with all that it holds."""
        while self.is_folder(name):
            try:
                shutil.rmtree(self._path(name))
            except OSError as error:
                if error.errno not in (errno.ENOENT, errno.ENOTEMPTY):  # another run is deleting or writing there
                    raise
        self.delete_file(name)

    def lease(self, name: str, wait: bool = True) -> Lease:
        """A lock on `name`. Without `wait`, entering it raises Busy if it is held."""
        return LocalLease(FileLock(self._prepared(name), blocking=wait))

    def _prepared(self, name: str) -> Path:
        path = Path(self._path(name))
        path.parent.mkdir(parents=True, exist_ok=True)
        return path


@dataclass(frozen=True, slots=True)
class RemoteStore(Store):
    """A Store on S3 or another fsspec store, where a file appears whole once its upload ends."""

    def location(self, name: str) -> Location:
        return RemotePath(self._path(name))

    @contextlib.contextmanager
    def create(self, name: str) -> Iterator[BinaryIO]:
        # Through a local file, so that a failure uploads nothing, and memory does not grow.
        with self.scratch(name) as folder:
            with (folder / "upload").open("wb") as file:
                yield file
            self.take(folder / "upload", name)

    def put(self, name: str, data: bytes, via: str) -> None:
        self._files.write(self._path(name), data)

    @contextlib.contextmanager
    def scratch(self, name: str) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="wildnav-") as folder:
            yield Path(folder)

    def take(self, file: Path, name: str) -> None:
        self._files.upload(file, self._path(name))

    def move(self, old: str, new: str) -> None:
        self._files.copy(self._path(old), self._path(new))
        self.delete_file(old)

    def delete_file(self, name: str) -> None:
        self._files.delete(self._path(name))

    def delete(self, name: str) -> None:
        thread_map(self.delete_file, [f"{name}/{inside}" for inside in self.files(name)] or [name])

    def lease(self, name: str, wait: bool = True) -> Lease:
        return RemoteLease(self._files, self._path(name), wait)

    @property
    def _files(self) -> Files:
        return connect(self.root)
