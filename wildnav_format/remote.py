"""Files on S3 and other fsspec stores, by URL. No operation expands a pattern.

Each process has one connection to each store. Credentials come from its environment, so none travels in a task.
fsspec is imported only once a URL is used, to keep the commands' start-up short.
"""

import functools
import io
import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, BinaryIO, cast

from wildnav_format.errors import FileChanged, StoreError, UsageError
from wildnav_format.urls import scrubbed

BLOCK_BYTES = 4 << 20
CACHED_BLOCKS = 24
"""Enough for a video's index and a minute of 1080p."""
MIN_RANGE_BYTES = 32 << 10
"""In a frames file, from one row group's poses to the next group's times, so that a group costs one request."""

_TIMES = ("LastModified", "mtime", "last_modified", "updated", "modify", "created")
_VERSIONS = ("ETag", "etag", "generation", "blob_id")
# Other runs write too, so no listing may be cached, whether by us or by an instance that someone else made.
_UNCACHED = {"use_listings_cache": False, "skip_instance_cache": True}
# With more concurrency, s3fs asks for a file's size before each read.
_S3_OPTIONS = {"max_concurrency": 1}
# botocore's own retries take half a minute to report a dead endpoint.
_S3_CLIENT_OPTIONS = {"retries": {"mode": "standard", "total_max_attempts": 3}, "max_pool_connections": 32}
_CONDITION_FAILED = (409, 412)

_connecting: dict[int, threading.Lock] = {}


@dataclass(frozen=True, slots=True)
class FileVersion:
    """Changes whenever a file does."""

    size: int
    mtime_ns: int = field(compare=False)
    version: str
    """The ETag; or else the times, with ctime, which copying tools cannot restore."""

    @classmethod
    def of(cls, status: os.stat_result) -> "FileVersion":
        return cls(status.st_size, status.st_mtime_ns, f"{status.st_mtime_ns}-{status.st_ctime_ns}")


Listing = dict[str, FileVersion | None]
"""By name within the folder. None is a subfolder."""


class Files:
    """Any fsspec store. A missing file raises FileNotFoundError, and every other failure StoreError."""

    remedy = "check its address, and its credentials in fsspec's configuration"

    def __init__(self, system: Any) -> None:
        self.system = system

    def version(self, url: str) -> FileVersion:
        with self._store_errors(url):
            info = self.system.info(self._path(url))
        if info["type"] == "directory":
            raise FileNotFoundError(url)
        return _version_of(info["size"], info)

    def is_file(self, url: str) -> bool:
        try:
            self.version(url)
        except FileNotFoundError:
            return False
        return True

    def is_folder(self, url: str) -> bool:
        return bool(self.listing(url))

    def listing(self, url: str, deep: bool = False) -> Listing:
        """A missing folder is empty. A `deep` listing holds the files at every depth, and no folders."""
        path = self._path(url)
        try:
            with self._store_errors(url):
                infos = self.system.find(path, detail=True).values() if deep else self.system.ls(path, detail=True)
        except FileNotFoundError:
            return {}
        return {
            name: None if info["type"] == "directory" else _version_of(info["size"], info)
            for info in infos
            if (name := info["name"].strip("/").removeprefix(path.strip("/")).strip("/"))
        }

    def open(self, url: str, in_ranges: bool = False) -> BinaryIO:
        return cast(BinaryIO, RangeFile(url) if in_ranges else RemoteFile(url))

    def read(self, url: str) -> bytes:
        with self._store_errors(url):
            return self.system.cat_file(self._path(url))

    def read_version(self, url: str, version: FileVersion, start: int, end: int) -> bytes:
        """A range of the file as it was in that version."""
        with suppress(FileNotFoundError), self._store_errors(url):
            data, now = self._read_range(url, start, end)
            if now == version and len(data) == end - start:
                return data
        raise FileChanged(f"{url} changed while it was being read; run again once it is complete")

    def write(self, url: str, data: bytes) -> None:
        with self._store_errors(url):
            self.system.pipe_file(self._prepared(url), data)

    def write_new(self, url: str, data: bytes) -> bool:
        """Writes it only if no such file exists, and says whether it did."""
        with suppress(FileExistsError), self._store_errors(url):
            self.system.pipe_file(self._prepared(url), data, mode="create")
            return True
        return False

    def upload(self, file: Path, url: str) -> None:
        with self._store_errors(url):
            self.system.put_file(str(file), self._prepared(url))

    def copy(self, old: str, new: str) -> None:
        with (
            self._store_errors(new),
            self.system.open(self._path(old), "rb") as source,
            self.system.open(self._prepared(new), "wb") as target,
        ):
            shutil.copyfileobj(source, target)

    def delete(self, url: str) -> None:
        if self.is_file(url):
            with suppress(FileNotFoundError), self._store_errors(url):
                self.system.rm_file(self._path(url))

    @contextmanager
    def _store_errors(self, url: str) -> Iterator[None]:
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
        return self.system.cat_file(self._path(url), start=start, end=end), self.version(url)

    def _path(self, url: str) -> str:
        return self.system._strip_protocol(url)

    def _prepared(self, url: str) -> str:
        self.system.makedirs(self._path(url).rpartition("/")[0], exist_ok=True)
        return self._path(url)


def _version_of(size: int, info: dict[str, Any]) -> FileVersion:
    """Reads a file's time and version, which each store names differently."""
    time = next((info[key] for key in _TIMES if info.get(key)), 0)
    seconds = time.timestamp() if isinstance(time, datetime) else time if isinstance(time, int | float) else 0
    version = next((info[key] for key in _VERSIONS if info.get(key)), time)
    return FileVersion(size, int(seconds * 1e9), str(version).strip('"'))


class S3Files(Files):
    """S3, at one request an operation. s3fs imitates folders, which costs up to three and a listing of the parent."""

    remedy = "check AWS_ENDPOINT_URL, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or your AWS profile"

    def version(self, url: str) -> FileVersion:
        bucket, key = _split(url)
        if not key:
            raise FileNotFoundError(url)
        with self._store_errors(url):
            head = self.system.call_s3("head_object", Bucket=bucket, Key=key)
        return _version_of(head["ContentLength"], head)

    def is_folder(self, url: str) -> bool:
        return any(page.get("Contents") for page in self._pages(url, MaxKeys=1))

    def listing(self, url: str, deep: bool = False) -> Listing:
        found: Listing = {}
        start, options = len(_prefix(url)), {} if deep else {"Delimiter": "/"}
        for page in self._pages(url, **options):
            found |= {folder["Prefix"][start:-1]: None for folder in page.get("CommonPrefixes", [])}
            files = (file for file in page.get("Contents", []) if not file["Key"].endswith("/"))
            found |= {file["Key"][start:]: _version_of(file["Size"], file) for file in files}
        return found

    def write_new(self, url: str, data: bytes) -> bool:
        with self._store_errors(url):
            try:
                self.system.pipe_file(self._path(url), data, mode="create")
            except OSError as error:
                if _status(error) in _CONDITION_FAILED:
                    return False
                raise
        return True

    def copy(self, old: str, new: str) -> None:
        with self._store_errors(new):
            self.system.cp_file(self._path(old), self._path(new))

    def delete(self, url: str) -> None:
        with suppress(FileNotFoundError), self._store_errors(url):
            self.system.rm_file(self._path(url))

    def _read_range(self, url: str, start: int, end: int) -> tuple[bytes, FileVersion]:
        from fsspec.asyn import sync
        from s3fs.core import S3_RETRYABLE_ERRORS

        bucket, key = _split(url)

        def attempt() -> tuple[bytes, FileVersion]:
            answer = self.system.call_s3("get_object", Bucket=bucket, Key=key, Range=f"bytes={start}-{end - 1}")
            size = int(answer["ContentRange"].rpartition("/")[2])
            return sync(self.system.loop, answer["Body"].read), _version_of(size, answer)

        with suppress(*S3_RETRYABLE_ERRORS):  # botocore does not repeat a request whose body broke off
            return attempt()
        return attempt()

    def _prepared(self, url: str) -> str:
        return self._path(url)

    def _pages(self, url: str, **options: Any) -> Iterator[dict[str, Any]]:
        """On AWS, a page that met only the delete markers of a versioned bucket is empty, and yet not the last."""
        yield (page := self._page(url, **options))
        while page.get("IsTruncated"):
            yield (page := self._page(url, **options, ContinuationToken=page["NextContinuationToken"]))

    def _page(self, url: str, **options: Any) -> dict[str, Any]:
        bucket = _split(url)[0]
        try:
            with self._store_errors(url):
                return self.system.call_s3("list_objects_v2", Bucket=bucket, Prefix=_prefix(url), **options)
        except FileNotFoundError:
            raise StoreError(f"the bucket {bucket} does not exist; check its name, or create it") from None


def _split(url: str) -> tuple[str, str]:
    bucket, _, key = url.partition("://")[2].partition("/")
    return bucket, key


def _prefix(url: str) -> str:
    key = _split(url)[1]
    return key and f"{key}/"


def _status(error: OSError) -> int | None:
    return getattr(error.__cause__, "response", {}).get("ResponseMetadata", {}).get("HTTPStatusCode")


def connect(url: str) -> Files:
    protocol, _, rest = url.partition("://")
    # By process id: a forked loader worker can use neither its parent's connection nor a lock that was held then.
    with _connecting.setdefault(pid := os.getpid(), threading.Lock()):
        return connection(protocol, rest.partition("/")[0], pid)


@functools.cache
def connection(protocol: str, host: str, _pid: int) -> Files:
    import fsspec
    from fsspec.config import conf

    is_s3 = protocol in ("s3", "s3a")
    try:
        kind = fsspec.get_filesystem_class(protocol)
    except ImportError as error:
        remedy = "install again with the extra [s3]" if is_s3 else error
        raise UsageError(f"{protocol}:// needs a package that is not installed: {remedy}") from None
    except ValueError:
        raise UsageError(f"{protocol}:// is no store that fsspec knows. Give a path, or s3://bucket/folder.") from None
    try:
        if is_s3:
            client_options = _S3_CLIENT_OPTIONS | conf.get("s3", {}).get("config_kwargs", {})
            return S3Files(kind(config_kwargs=client_options, **_S3_OPTIONS, **_UNCACHED))
        return Files(kind(**kind._get_kwargs_from_urls(f"{protocol}://{host}/"), **_UNCACHED))
    except Exception as error:  # each store's library has errors of its own
        raise StoreError(f"{protocol}://{host} cannot be reached ({scrubbed(str(error))}); {Files.remedy}") from None


class RemoteFile(io.RawIOBase):
    """A seekable remote file, read in blocks that the process caches.

    A clip is opened several times, and each time FFmpeg reads the file's index. So blocks outlive the open file.
    """

    def __init__(self, url: str) -> None:
        self.name = self._url = url  # the decoder replaces `name`
        self.version = connect(url).version(url)
        self._position = 0
        self._failure: StoreError | None = None

    def __exit__(self, *raised: Any) -> None:
        self.close()
        # FFmpeg may take a failed read for the end of the file, or for damage.
        if self._failure and not isinstance(raised[1], KeyboardInterrupt | GeneratorExit):
            raise self._failure

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self.version.size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        target, start = memoryview(buffer).cast("B"), self._position
        end = min(start + len(target), self.version.size)
        while self._position < end:
            try:
                piece = self._bytes_at(self._position, end)
            except StoreError as error:
                self._failure = error
                raise
            target[self._position - start :][: len(piece)] = piece
            self._position += len(piece)
        return self._position - start

    def _bytes_at(self, start: int, end: int) -> memoryview:
        """The first bytes of that range, or all of them."""
        index, within = divmod(start, BLOCK_BYTES)
        return memoryview(_block(self._url, self.version, index))[within : within + end - start]


@functools.lru_cache(maxsize=CACHED_BLOCKS)
def _block(url: str, version: FileVersion, index: int) -> bytes:
    start, end = index * BLOCK_BYTES, min((index + 1) * BLOCK_BYTES, version.size)
    return connect(url).read_version(url, version, start, end)


class RangeFile(RemoteFile):
    """A remote file of which only parts are wanted. It fetches what is read, and keeps the last range."""

    _start, _data = 0, b""

    def _bytes_at(self, start: int, end: int) -> memoryview:
        if not 0 <= start - self._start < len(self._data):
            stop = min(max(end, start + MIN_RANGE_BYTES), self.version.size)
            self._start, self._data = start, connect(self._url).read_version(self._url, self.version, start, stop)
        return memoryview(self._data)[start - self._start : end - self._start]
