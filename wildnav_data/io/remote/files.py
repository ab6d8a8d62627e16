"""The few operations that are asked of a store, by URL. None of them expands a pattern."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from fsspec import AbstractFileSystem

from wildnav_data.io.paths import FileVersion
from wildnav_format.errors import StoreError
from wildnav_format.urls import scrubbed

Listing = dict[str, FileVersion | None]
"""By name within the folder. None is a subfolder."""

_TIMES = ("LastModified", "mtime", "last_modified", "updated", "modify", "created")
_VERSIONS = ("ETag", "etag", "generation", "blob_id")


class Files:
    """Any fsspec store. A missing file raises FileNotFoundError, and every other failure StoreError."""

    remedy = "check its address, and its credentials in fsspec's configuration"

    def __init__(self, system: AbstractFileSystem) -> None:
        self.system = system

    def stamp(self, url: str) -> FileVersion:
        with self.asking(url):
            info = self.system.info(self._path(url))
        if info["type"] == "directory":
            raise FileNotFoundError(url)
        return stamp_of(info["size"], info)

    def is_file(self, url: str) -> bool:
        try:
            self.stamp(url)
        except FileNotFoundError:
            return False
        return True

    def is_folder(self, url: str) -> bool:
        return bool(self.listing(url))

    def listing(self, url: str, deep: bool = False) -> Listing:
        """A missing folder is empty. A `deep` listing holds the files at every depth, and no folders."""
        path = self._path(url)
        try:
            with self.asking(url):
                infos = self.system.find(path, detail=True).values() if deep else self.system.ls(path, detail=True)
        except FileNotFoundError:
            return {}
        return {
            name: None if info["type"] == "directory" else stamp_of(info["size"], info)
            for info in infos
            if (name := info["name"].strip("/").removeprefix(path.strip("/")).strip("/"))
        }

    def read(self, url: str) -> bytes:
        with self.asking(url):
            return self.system.cat_file(self._path(url))

    def read_version(self, url: str, stamp: FileVersion, start: int, end: int) -> bytes:
        """A range of the file as it was when it was stamped."""
        with suppress(FileNotFoundError), self.asking(url):
            data, now = self._read_range(url, start, end)
            if now == stamp and len(data) == end - start:
                return data
        raise StoreError(f"{url} changed while it was being read; run again once it is complete")

    def write(self, url: str, data: bytes) -> None:
        with self.asking(url):
            self.system.pipe_file(self._prepared(url), data)

    def write_new(self, url: str, data: bytes) -> bool:
        """Says whether it was written, which it is only if no such file exists."""
        with suppress(FileExistsError), self.asking(url):
            self.system.pipe_file(self._prepared(url), data, mode="create")
            return True
        return False

    def upload(self, file: Path, url: str) -> None:
        with self.asking(url):
            self.system.put_file(str(file), self._prepared(url))

    def copy(self, old: str, new: str) -> None:
        with (
            self.asking(new),
            self.system.open(self._path(old), "rb") as source,
            self.system.open(self._prepared(new), "wb") as target,
        ):
            shutil.copyfileobj(source, target)

    def delete(self, url: str) -> None:
        if self.is_file(url):
            with suppress(FileNotFoundError), self.asking(url):
                self.system.rm_file(self._path(url))

    @contextmanager
    def asking(self, url: str) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, FileExistsError, StoreError):
            raise
        except PermissionError:  # its text may quote the key
            raise StoreError(f"access to {url} was refused; {self.remedy}") from None
        except Exception as error:  # each store's library has errors of its own
            cause = scrubbed(str(error)) or type(error).__name__
            raise StoreError(f"{url} cannot be reached ({cause}); {self.remedy}") from None

    def _read_range(self, url: str, start: int, end: int) -> tuple[bytes, FileVersion]:
        return self.system.cat_file(self._path(url), start=start, end=end), self.stamp(url)

    def _path(self, url: str) -> str:
        return self.system._strip_protocol(url)

    def _prepared(self, url: str) -> str:
        self.system.makedirs(self._path(url).rpartition("/")[0], exist_ok=True)
        return self._path(url)


def stamp_of(size: int, info: dict[str, Any]) -> FileVersion:
    """Stores agree on no names for these."""
    time = next((info[key] for key in _TIMES if info.get(key)), 0)
    seconds = time.timestamp() if isinstance(time, datetime) else time if isinstance(time, int | float) else 0
    version = next((info[key] for key in _VERSIONS if info.get(key)), time)
    return FileVersion(size, int(seconds * 1e9), str(version).strip('"'))
