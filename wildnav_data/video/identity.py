"""Name a video by its content."""

import hashlib
import os

from wildnav_data.io.paths import Location
from wildnav_data.video.files import open_file

SLOW_TO_READ_MB = 500
"""A larger file is first held against the limits, so that one beyond them is not read whole to be refused."""


def content_id(path: Location) -> str:
    """16 hex digits that depend on every byte: two edits of one recording can agree in size, head and tail."""
    with open_file(path) as file:
        if file.seek(0, os.SEEK_END) > SLOW_TO_READ_MB * 1e6:
            from wildnav_data.video.probe import refuse_by_header

            refuse_by_header(path)
        file.seek(0)
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
