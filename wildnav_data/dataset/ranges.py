"""Frames on an object store. Their poses lie between their pictures, so large blocks would fetch every one."""

import io
from typing import Any, BinaryIO

from wildnav_data.io.remote.connecting import connect
from wildnav_data.io.remote.reading import RemoteFile

READ_AHEAD_BYTES = 32 << 10
"""From one group's poses to the next group's times, so that a group costs one request."""


class _Ranges(RemoteFile):
    def readinto(self, buffer: Any) -> int:
        start, end = self._position, min(self._position + len(buffer), self._stamp.size)
        data = connect(self._url).read_version(self._url, self._stamp, start, end) if end > start else b""
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def open_in_ranges(url: str) -> BinaryIO:
    return io.BufferedReader(_Ranges(url), READ_AHEAD_BYTES)
