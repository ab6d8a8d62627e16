"""A remote file that seeks, read in blocks that the process remembers.

A clip is opened several times, and each time FFmpeg reads the file's index. So blocks outlive the open file.
"""

import functools
import io
import os
from typing import Any

from wildnav_data.io.paths import FileVersion
from wildnav_data.io.remote.connecting import connect
from wildnav_format.errors import StoreError

BLOCK_BYTES = 4 << 20
KEPT_BLOCKS = 24
"""Enough for the index and a minute of 1080p."""


class RemoteFile(io.RawIOBase):
    def __init__(self, url: str) -> None:
        self.name = self._url = url
        self._stamp = connect(url).stamp(url)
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
        self._position = max(0, offset + (0, self._position, self._stamp.size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        target, start = memoryview(buffer).cast("B"), self._position
        end = min(start + len(target), self._stamp.size)
        while self._position < end:
            index, within = divmod(self._position, BLOCK_BYTES)
            try:
                piece = memoryview(_block(self._url, self._stamp, index))[within : within + end - self._position]
            except StoreError as error:
                self._failure = error
                raise
            target[self._position - start :][: len(piece)] = piece
            self._position += len(piece)
        return self._position - start


@functools.lru_cache(maxsize=KEPT_BLOCKS)
def _block(url: str, stamp: FileVersion, index: int) -> bytes:
    start, end = index * BLOCK_BYTES, min((index + 1) * BLOCK_BYTES, stamp.size)
    return connect(url).read_version(url, stamp, start, end)
