"""A bag as a recording."""

import contextlib
import importlib.util
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from wildnav_data.exchange.importing.options import BagOptions, Rig
from wildnav_data.exchange.importing.recording import Identity, Keys, Recording, Survey, find
from wildnav_data.io.entry import fingerprint
from wildnav_data.pipeline.cache import Cache
from wildnav_data.video.images import UNREADABLE, Decode
from wildnav_format.errors import UsageError

if TYPE_CHECKING:
    from wildnav_data.exchange.importing.rosbag.reader import Topics

ROS2_STORAGE = (".db3", ".mcap", ".zstd")


def find_bags(source: str, options: BagOptions, rig: Rig) -> list[Recording]:
    if not importlib.util.find_spec("rosbags"):
        raise UsageError("Reading bags needs the ros extra. Install it with: pip install 'wildnav[ros]'")

    def is_bag(path: Path) -> bool:
        if path.is_dir():
            return (path / "metadata.yaml").exists() and bool(_storage_files(path))
        return path.suffix in (".bag", ".db3", ".mcap")

    paths = find(source, is_bag, "a .bag, .mcap or .db3 file, a ROS 2 bag's folder, or a folder above such")
    return [Bag(name, path, options, rig) for path, name in paths.items()]


def _storage_files(folder: Path) -> tuple[Path, ...]:
    return tuple(sorted(file for file in folder.iterdir() if file.suffix in ROS2_STORAGE and file.name[0] != "."))


@dataclass(frozen=True)
class Bag:
    name: str
    path: Path
    options: BagOptions
    rig: Rig

    format = "rosbag"

    @property
    def files(self) -> tuple[Path, ...]:
        return _storage_files(self.path) if self.path.is_dir() else (self.path,)

    def identify(self, cache: Cache) -> Identity:
        ids = [cache.identify(file)[0] for file in self.files]
        video_id = ids[0] if len(ids) == 1 else fingerprint(ids)
        return Identity(video_id, fingerprint(self.options.image_topic), fingerprint(self.options, self.rig))

    def survey(self) -> Survey:
        from wildnav_data.exchange.importing.rosbag.survey import survey_bag

        with self._opened() as topics:
            return survey_bag(topics, self.options, self.rig)

    def images(self, keys: Keys, decode: Decode) -> Iterator[tuple[int, np.ndarray]]:
        from wildnav_data.exchange.importing.rosbag.messages import image_of

        with self._opened() as topics:
            for second, message in topics.keyed(topics.image(self.options.image_topic), keys):
                try:
                    pixels = decode(image_of(message))
                except UNREADABLE:
                    continue
                yield second, pixels

    @contextlib.contextmanager
    def _opened(self) -> Iterator["Topics"]:
        from wildnav_data.exchange.importing.rosbag.reader import Topics, open_bag, reading

        with contextlib.ExitStack() as stack:
            with reading():
                reader = stack.enter_context(open_bag(self.path))
            yield Topics(reader)
