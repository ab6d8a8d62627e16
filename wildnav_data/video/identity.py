"""Name a video by its content."""

import hashlib

from wildnav_data.locations import Location
from wildnav_data.video.files import open_file


def content_id(path: Location) -> str:
    """16 hex digits that depend on every byte: two edits of one recording can agree in size, head and tail."""
    with open_file(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
