"""Name a video by its content."""

import hashlib
import os

from wildnav_data.io.paths import Location
from wildnav_data.video.files import explained, open_file
from wildnav_data.video.sequences import image_bytes, list_images
from wildnav_data.video.sources import is_folder
from wildnav_format.folder import thread_map

SLOW_TO_READ_MB = 500
"""A larger file is first held against the limits, so that one beyond them is not read whole to be refused."""


def content_id(path: Location) -> str:
    """16 hex digits that depend on every byte: two edits of one recording can agree in size, head and tail."""
    if is_folder(path):
        return _images_id(path)
    with open_file(path) as file:
        if file.seek(0, os.SEEK_END) > SLOW_TO_READ_MB * 1e6:
            from wildnav_data.video.probe import refuse_by_header

            refuse_by_header(path)
        file.seek(0)
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def _images_id(folder: Location) -> str:
    """Of the images and their places in time, whatever they are called."""
    with explained():
        images = list_images(folder)
        digests = thread_map(lambda image: hashlib.sha256(image_bytes(image.path)).hexdigest(), images)
    lines = (f"{image.steps:.3f} {digest}\n" for image, digest in zip(images, digests, strict=True))
    return hashlib.sha256("".join(lines).encode()).hexdigest()[:16]
