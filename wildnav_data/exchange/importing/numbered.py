"""Formats that are a file of poses and a folder of numbered pictures, with neither times nor a camera."""

import contextlib
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wildnav_data.exchange.importing.pictures import UNREADABLE, fitted, open_picture
from wildnav_data.exchange.importing.recording import Identity, Keys, Survey, keys_by_second
from wildnav_data.exchange.importing.rig import Rig
from wildnav_data.pipeline.cache import Cache, fingerprint
from wildnav_data.video.files import open_file
from wildnav_data.video.identity import content_id
from wildnav_data.video.limits import LONGEST_S, check_size, too_long
from wildnav_format.camera import Lens
from wildnav_format.errors import SourceError
from wildnav_format.vocabulary import Scenario

LARGEST_POSE_FILE_MB = 64


class Steps(NamedTuple):
    world_from_body: np.ndarray
    picture_numbers: np.ndarray
    scenarios: list[list[Scenario]] | None = None


@dataclass(frozen=True)
class NumberedRecording(ABC):
    name: str
    pose_file: Path
    picture_folder: Path
    rate_hz: float
    rig: Rig
    """With its field of view and height."""

    @abstractmethod
    def read_steps(self, data: bytes) -> Steps: ...

    @abstractmethod
    def picture_name(self, number: int) -> str: ...

    @property
    def files(self) -> tuple[Path, ...]:
        return (self.pose_file,)

    def identify(self, cache: Cache) -> Identity:
        """By the poses and one picture, so that it is the same recording after a lost picture is put back."""
        sizes = self._picture_sizes()
        video_id = fingerprint(content_id(self.pose_file), content_id(self.picture_folder / min(sizes)))
        return Identity(video_id, fingerprint(sizes, self.rate_hz), fingerprint(self.rig))

    def survey(self) -> Survey:
        from wildnav_data.exchange.importing.transforms import body_from_camera, camera_path

        assert self.rig.fov_deg and self.rig.camera_height_m
        with open_file(self.pose_file) as file:
            if self.pose_file.stat().st_size > LARGEST_POSE_FILE_MB * 1e6:
                raise SourceError(f"{self.pose_file.name} is larger than {LARGEST_POSE_FILE_MB} MB; split it")
            world_from_body, numbers, scenarios = self.read_steps(file.readall())
        t, duration_s = np.arange(len(numbers)) / self.rate_hz, len(numbers) / self.rate_hz
        if duration_s > LONGEST_S:
            raise too_long()
        path = camera_path(t, world_from_body @ body_from_camera(self.rig))
        names = self._picture_sizes()
        present = np.array([self.picture_name(number) in names for number in numbers.tolist()])
        width, height = self._size_px(numbers[present].tolist())
        check_size(width, height)
        lens = Lens.from_fov(width / height, self.rig.fov_deg)
        image_t, image_keys = t[present], numbers[present, None]
        nearest = np.rint(np.arange(np.ceil(duration_s)) * self.rate_hz).astype(int).clip(max=len(t) - 1)
        return Survey(
            path=path,
            lens=lens,
            camera_height_m=self.rig.camera_height_m,
            size_px=(width, height),
            fps=self.rate_hz,
            duration_s=duration_s,
            keys=keys_by_second(image_t, image_keys, duration_s),
            image_t=image_t.tolist(),
            image_keys=image_keys.tolist(),
            scenarios={second: scenarios[step] for second, step in enumerate(nearest)} if scenarios else None,
        )

    def pictures(self, keys: Keys, long_side_px: int) -> Iterator[tuple[int, np.ndarray]]:
        for second, (number,) in keys.items():
            try:
                with open_picture(self.picture_folder / self.picture_name(number)) as picture:
                    rgb = fitted(picture, long_side_px)
            except UNREADABLE:
                continue
            yield second, rgb

    def _picture_sizes(self) -> dict[str, int]:
        sizes = {}
        with contextlib.suppress(FileNotFoundError), os.scandir(self.picture_folder) as entries:
            pictures = (entry for entry in entries if entry.name.endswith(".jpg") and entry.name.isascii())
            sizes = {one.name: one.stat().st_size for one in pictures if one.name[0] != "." and one.is_file()}
        if not sizes:
            raise SourceError(f"there are no pictures in {self.picture_folder}; copy or download them")
        return sizes

    def _size_px(self, numbers: list[int]) -> tuple[int, int]:
        for number in numbers:
            with contextlib.suppress(*UNREADABLE), open_picture(self.picture_folder / self.picture_name(number)) as one:
                return one.size
        raise SourceError(
            f"no picture that its poses name, such as {self.picture_name(0)}, can be read; copy them again"
        )
