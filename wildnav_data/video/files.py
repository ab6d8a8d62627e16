"""Open a source's file, and refuse one that is unreadable, truncated or not real footage."""

import os
import struct
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO, RawIOBase
from typing import cast

from wildnav_data.io.paths import Location, RemotePath
from wildnav_data.video.sequences import folder_version, image_versions
from wildnav_format.errors import SourceError, StoreError
from wildnav_format.images import PAINTED_MARK
from wildnav_format.remote import FileVersion, RemoteFile

MP4_FIRST_BOXES = (b"ftyp", b"styp", b"moov", b"mdat", b"wide", b"free")
MP4_MEDIA_BOXES = (b"ftyp", b"moov", b"moof", b"mdat")
MATROSKA_MAGIC = b"\x1a\x45\xdf\xa3"
MATROSKA_ELEMENTS = (0x1A45DFA3, 0x18538067, 0x1F43B675, 0xA0, 0xA3)  # header, segment, cluster, two kinds of block
MATROSKA_SEGMENT = 0x18538067
TS_SYNC = b"\x47"
MAX_METADATA_BYTES = 65_536


@contextmanager
def open_file(path: Location) -> Iterator[FileIO]:
    with explained(), _open(path) as file:
        yield file


def file_version(path: Location) -> FileVersion:
    """The present version of a file, or of a folder's images. It also shows that this machine can read the file."""
    try:
        if isinstance(path, RemotePath):
            with explained():
                return path.files.version(path.url)
        with open_file(path):
            return FileVersion.of(path.stat())
    except SourceError:
        with explained(), suppress(StoreError):  # a key may be allowed to read and not to list
            if versions := image_versions(path):
                return folder_version(versions)
        raise


def _open(path: Location) -> FileIO:
    if isinstance(path, RemotePath):
        return cast(FileIO, RemoteFile(path.url))
    if path.exists() and not path.is_file():
        raise SourceError("it is not a regular file; save the video to a file first")
    return FileIO(path)


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise SourceError("the file does not exist; check its path") from None
    except OSError as error:
        raise SourceError(f"the file cannot be read ({error.strerror}); check its permissions and its drive") from None


def is_painted(file: FileIO) -> bool:
    """Whether `wildnav predict` wrote it. Its frames show the answer, so it must never be taken for footage."""
    file.seek(max(0, file.seek(0, os.SEEK_END) - len(PAINTED_MARK)))
    return file.read(len(PAINTED_MARK)) == PAINTED_MARK


def truncated() -> SourceError:
    return SourceError("the file is truncated: it ends in the middle of its data; copy or download it again")


def check_whole(file: FileIO) -> None:
    """Refuse a truncated file. FFmpeg reads most such files without complaint, as a shorter video."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    head = file.read(1024)
    if not head:
        raise SourceError("the file is empty; copy or download it again")
    if is_mp4(file):
        cut = _mp4_is_cut(file, size)
    elif head.startswith(MATROSKA_MAGIC):
        cut = _matroska_is_cut(file, size)
    elif head[:4] == b"RIFF" and head[8:12] == b"AVI ":
        cut = _avi_is_cut(file, size)
    elif head.startswith(b"FLV"):
        cut = _flv_is_cut(file, size)
    else:
        cut = _transport_stream_is_cut(head, size)
    if cut:
        raise truncated()
    file.seek(0)


def is_mp4(file: FileIO) -> bool:
    """Or MOV, or another format of that family."""
    return _read_at(file, 4, 4) in MP4_FIRST_BOXES


def mp4_metadata(path: Location) -> bytes:
    """The outermost `meta` box, in which Sony's cameras describe a recording in XML. FFmpeg does not read it."""
    with open_file(path) as file:
        for kind, position, length in _mp4_boxes(file, file.seek(0, os.SEEK_END)) if is_mp4(file) else ():
            if kind == b"moof":  # there may be thousands
                break
            if kind == b"meta":
                return _read_at(file, position, min(length, MAX_METADATA_BYTES))
    return b""


class Mp4Index(RawIOBase):
    """An MP4 file whose media data reads as zeros, without being fetched.

    The index holds every packet's time, but FFmpeg gives those times only together with the packets.
    """

    def __init__(self, file: FileIO) -> None:
        self._file, self._position, self._size = file, 0, file.seek(0, os.SEEK_END)
        # Alternately where media data starts and ends. A box's header takes up to 16 bytes.
        self._edges = [
            edge
            for kind, position, length in _mp4_boxes(file, self._size)
            if kind == b"mdat" and length > 16
            for edge in (position + 16, min(position + length, self._size))
        ]

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def read(self, count: int = -1, /) -> bytes:
        passed = bisect_right(self._edges, self._position)
        left = max(0, (self._edges[passed] if passed < len(self._edges) else self._size) - self._position)
        count = left if count < 0 else min(count, left)
        self._file.seek(self._position)
        data = bytes(count) if passed % 2 else self._file.read(count)
        self._position += len(data)
        return data


def _read_at(file: FileIO, position: int, count: int) -> bytes:
    file.seek(position)
    return file.read(count).ljust(count, b"\0")


def _mp4_boxes(file: FileIO, size: int) -> Iterator[tuple[bytes, int, int]]:
    """The kind, position and length of each outermost box. The last may have an impossible length."""
    position, length = 0, 8
    while length >= 8 and position + 8 <= size:
        length, kind, long_length = struct.unpack(">I4sQ", _read_at(file, position, 16))
        length = {0: size - position, 1: long_length}.get(length, length)
        yield kind, position, length
        position += length


def _mp4_is_cut(file: FileIO, size: int) -> bool:
    kinds = []
    for kind, position, length in _mp4_boxes(file, size):
        if length < 8 or position + length > size:
            if kind in MP4_MEDIA_BOXES:
                return True
            break  # phones append data of their own after the last box
        kinds.append(kind)
    has_index = b"moov" in kinds or b"meta" in kinds  # HEIF photos keep theirs in `meta`
    return not has_index or b"mdat" not in kinds or kinds[-1] == b"moof"


def _matroska_is_cut(file: FileIO, size: int) -> bool:
    """A live recorder leaves the lengths of segments and clusters open, so those are entered rather than skipped."""
    position = 0
    while position < size:
        head = _read_at(file, position, 18)
        id_bytes = 9 - head[0].bit_length()
        length_bytes = 9 - head[id_bytes].bit_length()
        if id_bytes > 4 or length_bytes > 8:
            return False  # damage, which the decoder gets past
        element = int.from_bytes(head[:id_bytes])
        open_length = (1 << 7 * length_bytes) - 1
        length = int.from_bytes(head[id_bytes : id_bytes + length_bytes]) & open_length
        position += id_bytes + length_bytes
        if length != open_length:
            position += length
            if element == MATROSKA_SEGMENT or position > size:
                return position > size and element in MATROSKA_ELEMENTS
    return False


def _avi_is_cut(file: FileIO, size: int) -> bool:
    position = 0
    while position < size and (head := _read_at(file, position, 8)).startswith(b"RIFF"):
        position += 8 + int.from_bytes(head[4:], "little")
    return position > size


def _flv_is_cut(file: FileIO, size: int) -> bool:
    """Each tag states the length of its data in an 11-byte header, and its whole length after its end."""
    length = int.from_bytes(_read_at(file, max(0, size - 4), 4))
    return length > size - 4 or int.from_bytes(_read_at(file, size - 3 - length, 3)) + 11 != length


def _transport_stream_is_cut(head: bytes, size: int) -> bool:
    """Packets are 188 bytes long, or 192 in AVCHD. A cut between two of them leaves no trace."""
    return any(head[length - 188 :: length][:5] == TS_SYNC * 5 and size % length for length in (188, 192))
