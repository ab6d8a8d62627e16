"""Detect a copy that stalled after its tool had set the file's full size."""

import os
from io import FileIO
from pathlib import Path

from wildnav_format.errors import SourceError

MIN_GAP_BYTES = 65_536
"""Shorter runs of zeros are padding, such as that of a GoPro's metadata."""
FRAME_HEAD_BYTES = 16


def is_partly_unwritten(path: Path) -> bool:
    """A hole alone proves nothing: cp, rsync and ZFS store a whole file's own zeros as holes."""
    with FileIO(path) as file:
        size = os.fstat(file.fileno()).st_size
        file.seek(max(0, size - MIN_GAP_BYTES))
        if any(file.read()) and not _has_gap(file, size):
            return False
        positions = _frame_positions(path)
        return not positions or not all(_is_written(file, position) for position in positions)


def _has_gap(file: FileIO, size: int) -> bool:
    position = 0
    while hasattr(os, "SEEK_HOLE") and (hole := file.seek(position, os.SEEK_HOLE)) < size:
        try:
            position = file.seek(hole, os.SEEK_DATA)
        except OSError:  # the file ends in this hole
            return size - hole >= MIN_GAP_BYTES
        if position - hole >= MIN_GAP_BYTES:
            return True
    return False


def _frame_positions(path: Path) -> list[int]:
    """Only MP4 and MOV index every frame."""
    from wildnav_data.video.container import open_container

    try:
        with open_container(path) as container:
            streams = container.streams.video if "mov" in container.format.name else ()
            return [entry.pos for stream in streams for entry in stream.index_entries]
    except SourceError:
        return []


def _is_written(file: FileIO, position: int) -> bool:
    file.seek(position)
    return any(file.read(FRAME_HEAD_BYTES))
