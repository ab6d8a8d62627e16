"""A Store on S3 or another fsspec store, where a file appears whole once its upload ends."""

import contextlib
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, cast

from wildnav_data.io.paths import FileVersion, Location, RemotePath
from wildnav_data.io.remote.connecting import connect
from wildnav_data.io.remote.files import Files
from wildnav_data.io.remote.leases import RemoteLease
from wildnav_data.io.remote.reading import RemoteFile
from wildnav_data.io.store import Lease, Store, thread_map


@dataclass(frozen=True, slots=True)
class RemoteStore(Store):
    is_remote = True

    def location(self, name: str) -> Location:
        return RemotePath(self._path(name))

    def exists(self, name: str) -> bool:
        return self.is_file(name) or self.is_folder(name)

    def is_file(self, name: str) -> bool:
        return self._files.is_file(self._path(name))

    def is_folder(self, name: str) -> bool:
        return self._files.is_folder(self._path(name))

    def listing(self, folder: str = "") -> dict[str, FileVersion | None]:
        return dict(sorted(self._files.listing(self._path(folder)).items()))

    def files(self, folder: str = "") -> dict[str, FileVersion]:
        found = self._files.listing(self._path(folder), deep=True)
        return {name: stamp for name in sorted(found) if (stamp := found[name])}

    def open(self, name: str) -> BinaryIO:
        return cast(BinaryIO, RemoteFile(self._path(name)))

    def read(self, name: str) -> bytes:
        return self._files.read(self._path(name))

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
