"""A folder of files that appear whole or not at all. Datasets and the stage cache are both kept in one."""

import contextlib
import errno
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, ClassVar, Protocol, TypeVar

from filelock import FileLock, Timeout

from wildnav_data.io.paths import FileVersion, Location, RemotePath, locate
from wildnav_format.errors import StoreError, UsageError

T = TypeVar("T")
Item = TypeVar("Item")

REQUESTS_AT_ONCE = 16
# File browsers drop these into any folder that they show.
LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}


class Busy(Exception):
    """A lease that was asked for without waiting has a living holder."""


class Lease(Protocol):
    def __enter__(self) -> "Lease": ...

    def __exit__(self, *raised: object) -> None: ...

    def confirm(self) -> None:
        """Raises StoreError if the lease has been lost. Call it before each change that the lease protects."""


@dataclass(frozen=True, slots=True)
class Store:
    """A local folder; RemoteStore is the same on S3 or another fsspec store.

    Names are relative to the root, with forward slashes. They are never patterns.
    """

    root: str
    is_remote: ClassVar[bool] = False

    @staticmethod
    def at(given: str) -> "Store":
        """Reaches a remote store at once, so that a wrong address or key stops the command before any work."""
        if not given:
            raise UsageError("'' is not a folder. Give a folder, or a URL such as s3://bucket/folder.")
        location = locate(given)
        with blaming_the_call():
            if not location.is_dir() and location.exists():
                raise UsageError(f"{given} is a file. Give a folder.")
        if isinstance(location, RemotePath):
            from wildnav_data.io.remote.store import RemoteStore

            return RemoteStore(location.url)
        return Store(location.resolve().as_posix())

    def location(self, name: str) -> Location:
        return Path(self._path(name))

    def exists(self, name: str) -> bool:
        return Path(self._path(name)).exists()

    def is_file(self, name: str) -> bool:
        return Path(self._path(name)).is_file()

    def is_folder(self, name: str) -> bool:
        return Path(self._path(name)).is_dir()

    def listing(self, folder: str = "") -> dict[str, FileVersion | None]:
        """The entries of a folder, in order; None stands for a subfolder. A missing folder is empty."""
        found: dict[str, FileVersion | None] = {}
        with contextlib.suppress(FileNotFoundError, NotADirectoryError), os.scandir(self._path(folder)) as entries:
            for entry in entries:
                with contextlib.suppress(FileNotFoundError):  # another run has just moved it
                    found[entry.name] = None if entry.is_dir() else FileVersion.of(entry.stat())
        return dict(sorted(found.items()))

    def sizes(self, folder: str = "") -> dict[str, int]:
        """The same, with sizes in bytes."""
        return {name: stamp.size if stamp else 0 for name, stamp in self.listing(folder).items()}

    def files(self, folder: str = "") -> dict[str, FileVersion]:
        """The files at every depth, by their names within the folder."""
        found: dict[str, FileVersion] = {}
        for name, stamp in self.listing(folder).items():
            inside = {"": stamp} if stamp else self.files(f"{folder}/{name}")
            found |= {f"{name}/{rest}".rstrip("/"): each for rest, each in inside.items()}
        return found

    def open(self, name: str) -> BinaryIO:
        return Path(self._path(name)).open("rb")

    def read(self, name: str) -> bytes:
        return Path(self._path(name)).read_bytes()

    @contextlib.contextmanager
    def create(self, name: str) -> Iterator[BinaryIO]:
        """For a file that nobody reads until it is moved."""
        with self._prepared(name).open("wb") as file:
            yield file
            # Otherwise a power cut can leave the new name on an empty file.
            file.flush()
            os.fsync(file.fileno())

    def put(self, name: str, data: bytes, via: str) -> None:
        try:
            with self.create(via) as file:
                file.write(data)
        except OSError:
            self.delete_file(via)  # or it would take up what room a full disk has left
            raise
        self.move(via, name)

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
        """A file, or a folder with all that it holds."""
        while self.is_folder(name):
            try:
                shutil.rmtree(self._path(name))
            except OSError as error:
                if error.errno not in (errno.ENOENT, errno.ENOTEMPTY):  # another run is deleting or writing there
                    raise
        self.delete_file(name)

    def lease(self, name: str, wait: bool = True) -> Lease:
        """Sole use of `name`. It is taken back from a process that dies. Raises Busy where it must not `wait`."""
        return _LocalLease(FileLock(self._prepared(name), blocking=wait))

    def _path(self, name: str) -> str:
        return f"{self.root}/{name}" if name else self.root

    def _prepared(self, name: str) -> Path:
        path = Path(self._path(name))
        path.parent.mkdir(parents=True, exist_ok=True)
        return path


@dataclass(frozen=True, slots=True)
class _LocalLease:
    lock: FileLock

    def __enter__(self) -> "_LocalLease":
        try:
            self.lock.acquire()
        except Timeout:
            raise Busy(self.lock.lock_file) from None
        return self

    def __exit__(self, *_: object) -> None:
        self.lock.release()

    def confirm(self) -> None:
        """The system takes a file lock only from the dead."""


@contextlib.contextmanager
def blaming_the_call() -> Iterator[None]:
    """Before work starts, a store that cannot be reached is a wrong call and not a failed video."""
    try:
        yield
    except StoreError as error:
        raise UsageError(str(error)) from None


def is_disk_full(error: Exception) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def thread_map(function: Callable[[Item], T], items: Iterable[Item], count: int = REQUESTS_AT_ONCE) -> list[T]:
    """In threads, for work that mostly waits."""
    items = list(items)
    if min(len(items), count) < 2:
        return [function(item) for item in items]
    threads = ThreadPoolExecutor(count)
    try:
        return list(threads.map(function, items))
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
