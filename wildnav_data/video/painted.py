"""Know a video that `wildnav predict` wrote. Its pictures show the answer, so it must never be taken for footage."""

import os
from io import FileIO

MARK = b"\0\0\0\x17freewildnav predict"
"""Its last bytes: an MP4 box that players skip. Unlike metadata, it does not pass into someone's edit of the file."""


def is_painted(file: FileIO) -> bool:
    file.seek(max(0, file.seek(0, os.SEEK_END) - len(MARK)))
    return file.read(len(MARK)) == MARK
