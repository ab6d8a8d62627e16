"""Where a file lies: a Path on this machine, or a RemotePath on S3 or another fsspec store."""

import os
import posixpath
import re
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from wildnav_format.remote import Files, FileVersion, connect
from wildnav_format.urls import is_url, parse_location


class Status(NamedTuple):
    st_size: int


@dataclass(frozen=True, slots=True)
class RemotePath:
    """The part of Path that sources need. The URL is taken letter for letter: never a pattern, a chain or escaped."""

    url: str
    listed: FileVersion | None = field(default=None, compare=False, repr=False)
    """From the listing that found it, which saves a request for each file."""

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> "RemotePath":
        protocol, _, rest = self.url.partition("://")
        return RemotePath(f"{protocol}://{posixpath.normpath(f'{rest}/{name}')}")

    @property
    def files(self) -> Files:
        return connect(self.url)

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    @property
    def parent(self) -> "RemotePath":
        return RemotePath(self.url.rpartition("/")[0])

    @property
    def parts(self) -> list[str]:
        return self.url.split("/")

    def absolute(self) -> "RemotePath":
        return self

    def is_file(self) -> bool:
        return self.files.is_file(self.url)

    def is_dir(self) -> bool:
        return self.files.is_folder(self.url)

    def exists(self) -> bool:
        return self.is_dir() or self.is_file()

    def stat(self) -> Status:
        return Status(self.files.version(self.url).size)

    def read_text(self, encoding: str) -> str:
        return re.sub(r"\r\n?", "\n", self.files.read(self.url).decode(encoding))


Location = Path | RemotePath


def locate(text: str, beside: Location | None = None) -> Location:
    """Parses a typed path or URL. A relative path is taken to lie in the folder `beside`."""
    if is_url(text):
        return RemotePath(parse_location(text))
    path = Path(parse_location(text))
    return path if beside is None or path.is_absolute() else beside / path.as_posix()


def canonical(location: Location) -> str:
    """A name that is the same for every path to one file."""
    return location.url if isinstance(location, RemotePath) else os.path.realpath(location)
