"""What every format is turned into, a camera's path and timed images, and how a folder's recordings are found."""

import os
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from wildnav_data.exchange.importing.options import Rig
from wildnav_data.pipeline.cache import Cache
from wildnav_data.video.images import MAX_IMAGE_OFFSET_S, Decode
from wildnav_data.video.sources import is_visible
from wildnav_format.camera import Lens
from wildnav_format.errors import UsageError
from wildnav_format.objects import Detections
from wildnav_format.vocabulary import Scenario

Keys = dict[int, list[int]]
"""For each whole second that has an image, the numbers by which the format finds it."""


@dataclass(frozen=True, slots=True)
class CameraPath:
    """In order of time, in any frame whose z is up. Times at which the pose is unknown are left out."""

    t: np.ndarray
    x: np.ndarray
    y: np.ndarray
    z: np.ndarray
    yaw: np.ndarray
    """Unwrapped, so that it can be interpolated."""
    pitch_rad: np.ndarray
    roll_rad: np.ndarray


@dataclass(frozen=True, slots=True)
class Survey:
    """All that is known of a recording before its images are looked at. Times count from its first image."""

    path: CameraPath
    lens: Lens
    camera_height_m: float
    size_px: tuple[int, int]
    fps: float
    duration_s: float
    keys: Keys
    image_t: list[float] = field(default_factory=list)
    image_keys: list[list[int]] = field(default_factory=list)
    """Of every image, since a copy may have had any of them for its whole seconds."""
    scenarios: dict[int, list[Scenario]] | None = None
    """For each whole second, if the recording has its own."""
    pose_error: float = 0.02
    """As a share of the distance. Nothing checks a log's poses, so this is assumed: it is usual for wheel odometry."""


class Identity(NamedTuple):
    video_id: str
    images: str
    """A fingerprint of whatever else decides which image each second gets."""
    poses: str
    """And of whatever else decides the camera's path and lens."""


class Recording(Protocol):
    """It is sent to workers, so it holds names and options, never data. Its faults are SourceErrors."""

    @property
    def format(self) -> str: ...

    @property
    def name(self) -> str:
        """Is published, so it never shows where the recording lies."""

    @property
    def files(self) -> tuple[Path, ...]:
        """Those from which its id is made."""

    @property
    def rig(self) -> Rig: ...

    def identify(self, cache: Cache) -> Identity: ...

    def survey(self) -> Survey: ...

    def images(self, keys: Keys, decode: Decode) -> Iterator[tuple[int, np.ndarray]]:
        """In order, each with its number in `keys`. Those that do not decode are left out."""


@runtime_checkable
class KnowsObjects(Protocol):
    """A recording that needs no detector."""

    def true_boxes(self, seconds: list[int]) -> Detections: ...


def keys_by_second(image_t: np.ndarray, keys: np.ndarray, duration_s: float) -> Keys:
    """`image_t` is in order, and `keys` has a row for each."""
    seconds = np.arange(np.ceil(duration_s))
    nearest = np.searchsorted((image_t[:-1] + image_t[1:]) / 2, seconds)
    near = np.abs(image_t[nearest] - seconds) <= MAX_IMAGE_OFFSET_S + 1e-6
    return dict(zip(seconds[near].astype(int).tolist(), keys[nearest[near]].tolist(), strict=True))


def find(source: str, is_recording: Callable[[Path], bool], wanted: str) -> dict[Path, str]:
    """The source itself, or the files and folders in it that are recordings, each with the name to publish."""
    root = Path(os.path.abspath(os.path.expanduser(source)))  # noqa: PTH100, PTH111 (links keep their own names)
    if not source or not root.exists():
        raise UsageError(f"'{source}' does not exist on this machine. Give {wanted}.")
    paths = list(_search(root, is_recording, set()))
    if not paths:
        raise UsageError(f"{source} holds no recording of this format. Give {wanted}.")
    names = (root.name if path == root else path.relative_to(root).as_posix() for path in paths)
    printable = (unicodedata.normalize("NFC", os.fsencode(name).decode(errors="replace")) for name in names)
    return dict(zip(paths, printable, strict=True))


def _search(path: Path, is_recording: Callable[[Path], bool], visited: set[Path]) -> Iterator[Path]:
    if is_recording(path):
        yield path
    elif path.is_dir() and path.resolve() not in visited:  # links can form a loop
        visited.add(path.resolve())
        for entry in sorted(path.iterdir()):
            if is_visible(entry.name):
                yield from _search(entry, is_recording, visited)
