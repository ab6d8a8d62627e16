"""A dataset's folder, on disk or in any fsspec store."""

import contextlib
import hashlib
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import fsspec
import pyarrow.parquet as pq
from fsspec.spec import AbstractBufferedFile

from wildnav_format.errors import UsageError

HASH_BLOCK_BYTES = 8 << 20
"""On a store, each is a request."""
FOOTER_CHECKSUM = b"footer-crc32="
"""In a footer, before eight hex digits: the CRC-32 of the rest of it. It also says that the pages have checksums."""


@dataclass(frozen=True, slots=True)
class Opened:
    file: BinaryIO
    size: int
    version: str
    """Changes whenever the file is written."""

    def checks_itself(self, footer_bytes: int) -> bool:
        """Whether its footer is sound, and reading any damaged page of it would raise."""
        self.file.seek(self.size - footer_bytes - 8)  # the footer's length and PAR1 follow it
        before, mark, after = self.file.read().rpartition(FOOTER_CHECKSUM)
        return bool(mark) and after[:8] == b"%08x" % zlib.crc32(before + mark + after[8:])

    def sha256(self) -> str:
        digest = hashlib.sha256()
        self.file.seek(0)
        while block := self.file.read(HASH_BLOCK_BYTES):
            digest.update(block)
        return digest.hexdigest()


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

    def sizes(self, folder: str) -> dict[str, int]:
        """Of its entries, by name and in order. A missing folder is empty."""
        files, path = self._locate(folder)
        try:
            entries = files.ls(path, detail=True)
        except (FileNotFoundError, NotADirectoryError):
            return {}
        return dict(sorted((entry["name"].rpartition("/")[2], entry["size"]) for entry in entries))

    def size(self, name: str) -> int | None:
        """None if it is missing."""
        files, path = self._locate(name)
        try:
            return files.size(path)
        except (FileNotFoundError, NotADirectoryError):
            return None

    @contextlib.contextmanager
    def parquet(self, name: str) -> Iterator[tuple[pq.ParquetFile, Opened]]:
        """Reading ahead would fetch megabytes for each row group that is wanted."""
        files, path = self._locate(name)
        with files.open(path, "rb", cache_type="none") as file:
            # A remote file has already asked the store about itself.
            version = repr(file.details if isinstance(file, AbstractBufferedFile) else files.info(path))
            parquet = pq.ParquetFile(file, pre_buffer=False, page_checksum_verification=True)
            yield parquet, Opened(file, file.size, version)

    def _locate(self, name: str) -> tuple[fsspec.AbstractFileSystem, str]:
        path = f"{self.root}/{name}"
        if self.protocol == "file":  # url_to_fs would read a folder named "a::b" as a chain of file systems
            return fsspec.filesystem("file"), path
        return fsspec.url_to_fs(f"{self.protocol}://{path}", use_listings_cache=False)
