"""A dataset's folder, on disk or in any fsspec store."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import fsspec
import pyarrow.parquet as pq

from wildnav_model.errors import UsageError


@dataclass(frozen=True, slots=True)
class Folder:
    """It holds no connection, so that it can be handed to loader workers."""

    protocol: str
    root: str

    @classmethod
    def at(cls, location: str) -> "Folder":
        protocol, separator, root = location.partition("://")
        if not separator or protocol == "file":
            return cls("file", Path(root or location).expanduser().resolve().as_posix())
        try:
            fsspec.get_filesystem_class(protocol)
        except (ImportError, ValueError) as error:
            raise UsageError(f"{protocol}:// cannot be read ({error}). For S3, install wildnav[s3].") from None
        return cls(protocol, root.rstrip("/"))

    @classmethod
    def of_file(cls, location: str) -> tuple["Folder", str]:
        """With the file's name as it was given: that of a link's target may lack the suffix."""
        name = Path(location).name
        return cls.at(location.removesuffix(name)), name

    def __str__(self) -> str:
        """Without a user name or password."""
        if self.protocol == "file":
            return self.root
        host, slash, path = self.root.partition("/")
        return f"{self.protocol}://{host.rpartition('@')[2]}{slash}{path}"

    def read(self, name: str) -> bytes:
        files, path = self._locate(name)
        return files.cat_file(path)

    def names(self, folder: str) -> list[str]:
        files, path = self._locate(folder)
        try:
            return sorted(entry.rpartition("/")[2] for entry in files.ls(path, detail=False))
        except FileNotFoundError:
            return []

    @contextlib.contextmanager
    def parquet(self, name: str) -> Iterator[tuple[pq.ParquetFile, int]]:
        """With the file's size. Reading ahead would fetch megabytes for each row group that is wanted."""
        files, path = self._locate(name)
        with files.open(path, "rb", cache_type="none") as file:
            yield pq.ParquetFile(file, pre_buffer=False), file.size

    def _locate(self, name: str) -> tuple[fsspec.AbstractFileSystem, str]:
        path = f"{self.root}/{name}"
        if self.protocol == "file":  # url_to_fs would read a folder named "a::b" as a chain of file systems
            return fsspec.filesystem("file"), path
        return fsspec.url_to_fs(f"{self.protocol}://{path}", use_listings_cache=False)
