"""Where a file lies: a Path on this machine, or a RemotePath on S3 or another fsspec store."""

import os
import posixpath
import re
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, NamedTuple

from wildnav_format.errors import UsageError
from wildnav_format.urls import has_secrets, is_url, is_web, without_secrets

if TYPE_CHECKING:
    from wildnav_data.io.remote.files import Files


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
    def files(self) -> "Files":
        from wildnav_data.io.remote.connecting import connect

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
        return Status(self.files.stamp(self.url).size)

    def read_text(self, encoding: str) -> str:
        return re.sub(r"\r\n?", "\n", self.files.read(self.url).decode(encoding))


Location = Path | RemotePath


def locate(text: str, beside: Location | None = None) -> Location:
    """What a user typed. A relative name is looked for in the folder `beside`."""
    if not is_url(text):
        # Not Path.expanduser, which raises on a file named "~walk.mp4".
        path = Path(os.path.expanduser(text.removeprefix("file://")))  # noqa: PTH111
        return path if beside is None or path.is_absolute() else beside / path.as_posix()
    if is_web(text):
        raise UsageError(f"{without_secrets(text)} is on the web, which serves only videos. Give a path or s3://...")
    if has_secrets(text):
        raise UsageError(
            f"The address {without_secrets(text)} was given with a password or signature. Give it without, and put "
            "the credentials in the environment (for S3: AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY)."
        )
    protocol, _, rest = text.partition("://")
    if not rest.strip("/"):
        raise UsageError(f"{text} names no bucket or folder. Give one, as in s3://bucket/folder.")
    return RemotePath(f"{protocol.lower()}://{rest.rstrip('/')}")


def canonical(location: Location) -> str:
    """The same for every name of one file."""
    return location.url if isinstance(location, RemotePath) else os.path.realpath(location)
