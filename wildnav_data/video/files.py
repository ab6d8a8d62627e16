"""Open a source's file, or say why that cannot be done."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from typing import cast

from wildnav_data.io.paths import FileVersion, Location, RemotePath
from wildnav_format.errors import SourceError


@contextmanager
def open_file(path: Location) -> Iterator[FileIO]:
    with _explained(), _open(path) as file:
        yield file


def stamp(path: Location) -> FileVersion:
    """Of the file as it is now. It also shows that this machine can read the file."""
    if isinstance(path, RemotePath):
        with _explained():
            return path.files.stamp(path.url)
    with open_file(path):
        return FileVersion.of(path.stat())


def _open(path: Location) -> FileIO:
    if isinstance(path, RemotePath):
        from wildnav_data.io.remote.reading import RemoteFile

        return cast(FileIO, RemoteFile(path.url))
    if path.exists() and not path.is_file():
        raise SourceError("it is not a regular file; save the video to a file first")
    return FileIO(path)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise SourceError("the file does not exist; check its path") from None
    except OSError as error:
        raise SourceError(f"the file cannot be read ({error.strerror}); check its permissions and its drive") from None
