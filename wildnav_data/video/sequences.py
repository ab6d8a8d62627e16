"""Read a folder of numbered images as a video."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from io import BytesIO
from itertools import pairwise
from pathlib import Path, PurePosixPath
from statistics import median_low
from typing import TYPE_CHECKING, NamedTuple

from wildnav_data.io.paths import Location, RemotePath
from wildnav_format.errors import SourceError
from wildnav_format.remote import FileVersion

if TYPE_CHECKING:
    import av

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff", ".bmp"}
MIN_IMAGES = 10
NUMBER = re.compile(r"[0-9]{9,}\.[0-9]+|[0-9]+")
MIN_TIMESTAMP = 1e8
"""A larger number is a clock's reading, as in the names that robots and the SLAM benchmarks give."""
UNIX_TIMES_S, TICKS_PER_S = (1e9, 2e9), (1, 10**3, 10**6, 10**9)
NO_RATE = (
    "it is a folder of images, whose rate sets every speed; give the images a second with --image-rate, "
    "or in a manifest's image_rate_hz column"
)


class NumberedImage(NamedTuple):
    steps: float
    """Since the first image. They follow its number, so that a gap in the numbers is a gap in time."""
    path: Location
    unix_s: float | None
    """If its number is such a time."""


def numbered_names(names: Iterable[str]) -> list[list[str]]:
    """The sets of images whose names differ only in their numbers. A few strays make no set."""
    by_pattern = defaultdict(list)
    for name in sorted(names):
        if PurePosixPath(name).suffix.lower() in IMAGE_SUFFIXES and not name.startswith("."):
            by_pattern[NUMBER.sub("/", name.lower().replace(".jpeg", ".jpg"))].append(name)
    return [alike for alike in by_pattern.values() if len(alike) >= MIN_IMAGES]


def image_versions(folder: Location) -> dict[str, FileVersion]:
    """Of the folder's numbered images. Empty for anything else, such as a file."""
    if isinstance(folder, RemotePath):
        listed = {name: version for name, version in folder.files.listing(folder.url).items() if version}
        return {name: listed[name] for alike in numbered_names(listed) for name in alike}
    names = [path.name for path in folder.iterdir()] if folder.is_dir() else []
    files = (folder / name for alike in numbered_names(names) for name in alike)
    return {file.name: FileVersion.of(file.stat()) for file in files if file.is_file()}


def folder_version(versions: dict[str, FileVersion]) -> FileVersion:
    digest = hashlib.sha256(ascii([(name, each.size, each.version) for name, each in versions.items()]).encode())
    size, mtime_ns = sum(each.size for each in versions.values()), max(each.mtime_ns for each in versions.values())
    return FileVersion(size, mtime_ns, digest.hexdigest())


def list_images(folder: Location) -> list[NumberedImage]:
    """In order. Raises SourceError where the names leave the order or the times in doubt."""
    sets = numbered_names(image_versions(folder))
    if not sets:
        raise SourceError("its images have gone; put them back")
    fields = zip(*(map(Decimal, NUMBER.findall(name)) for name in sets[0]), strict=True)
    changing = [numbers for numbers in fields if len(set(numbers)) > 1]
    if len(sets) > 1 or len(changing) != 1 or len(set(changing[0])) < len(sets[0]):
        raise SourceError(
            f"its images, from {sets[0][0]} to {sets[-1][-1]}, are not one sequence with one number each; "
            "give each sequence a folder, and number its images 1, 2, 3 and so on"
        )
    ordered = sorted(zip(changing[0], sets[0], strict=True))
    first, steps = ordered[0][0], [after - before for (before, _), (after, _) in pairwise(ordered)]
    step = Decimal(1) if first < MIN_TIMESTAMP else _usual_step(steps)
    if first < MIN_TIMESTAMP and min(steps) > 1:
        raise SourceError(
            f"its images' numbers go up by {min(steps)} or more, so a rate could count images or numbers; "
            "number them 1, 2, 3 and so on, and give the images a second"
        )
    ticks = next((each for each in TICKS_PER_S if UNIX_TIMES_S[0] < first / each < UNIX_TIMES_S[1]), None)
    return [
        NumberedImage(float((number - first) / step), folder / name, ticks and float(number / ticks))
        for number, name in ordered
    ]


def check_rate(images: list[NumberedImage], rate_hz: float) -> None:
    """One rate is given to every folder of a call, and a wrong one would change every speed."""
    first, last = images[0], images[-1]
    if first.unix_s and last.unix_s:
        named_hz = last.steps / (last.unix_s - first.unix_s)
        if abs(rate_hz / named_hz - 1) > 0.05:
            raise SourceError(
                f"the times in its images' names come {named_hz:.3g} a second, and not {rate_hz:g}; give that rate"
            )


def _usual_step(steps: list[Decimal]) -> Decimal:
    """A mean, because timestamps jitter; of the steps near the median, because of gaps."""
    median = median_low(steps)
    usual = [step for step in steps if abs(step - median) <= median / 2]
    return sum(usual, Decimal()) / len(usual)


def image_bytes(path: Location) -> bytes:
    return path.read_bytes() if isinstance(path, Path) else path.files.read(path.url)


def read_image(path: Location) -> "av.VideoFrame | None":
    """Upright, or None if it is damaged."""
    import av
    import numpy as np
    from PIL import ImageOps

    from wildnav_data.video.images import UNREADABLE, in_eight_bits, open_image

    content = image_bytes(path)
    try:
        with open_image(BytesIO(content)) as image:
            ImageOps.exif_transpose(image, in_place=True)
            return av.VideoFrame.from_ndarray(np.asarray(in_eight_bits(image).convert("RGB")), format="rgb24")
    except UNREADABLE:
        return None
