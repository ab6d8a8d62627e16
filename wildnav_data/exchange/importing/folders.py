"""Reads ViNT's and CityWalker's formats: a file of poses and a folder of numbered images, without times or a camera."""

import contextlib
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wildnav_data.exchange.importing.array_pickles import read_tables
from wildnav_data.exchange.importing.options import Rig
from wildnav_data.exchange.importing.recording import Identity, Keys, Recording, Survey, find, keys_by_second
from wildnav_data.io.entry import fingerprint
from wildnav_data.pipeline.cache import Cache
from wildnav_data.video.files import open_file
from wildnav_data.video.identity import content_id
from wildnav_data.video.images import UNREADABLE, Decode, open_image
from wildnav_data.video.info import MAX_DURATION_S, check_size, too_long
from wildnav_format.camera import Lens
from wildnav_format.errors import SourceError
from wildnav_format.vocabulary import Scenario

MAX_POSE_FILE_MB = 64
POSE_FILE = "traj_data.pkl"
LIDAR_FROM_BODY = np.diag([-1.0, -1.0, 1.0, 1.0])
"""CityWalker's poses are those of a LiDAR that is mounted facing backwards."""
FLAGS: tuple[Scenario, ...] = ("crowd", "close_person", "turn", "detour", "crossing")
"""CityWalker's crowd, person_close_by, turn, action_target_mismatch and crossing. A sixth flag is for none of them."""


class Steps(NamedTuple):
    world_from_body: np.ndarray
    image_numbers: np.ndarray
    scenarios: list[list[Scenario]] | None = None


@dataclass(frozen=True)
class FolderRecording(ABC):
    name: str
    pose_file: Path
    image_folder: Path
    rate_hz: float
    rig: Rig
    """Its field of view and height are always given."""

    @abstractmethod
    def read_steps(self, data: bytes) -> Steps: ...

    @abstractmethod
    def image_name(self, number: int) -> str: ...

    @property
    def files(self) -> tuple[Path, ...]:
        return (self.pose_file,)

    def identify(self, cache: Cache) -> Identity:
        """Identifies it by the poses and one image, so that it is the same recording after a lost image is put back."""
        sizes = self._image_sizes()
        video_id = fingerprint(content_id(self.pose_file), content_id(self.image_folder / min(sizes)))
        return Identity(video_id, fingerprint(sizes, self.rate_hz), fingerprint(self.rig))

    def survey(self) -> Survey:
        from wildnav_data.exchange.importing.transforms import body_from_camera, camera_path

        assert self.rig.fov_deg and self.rig.camera_height_m
        with open_file(self.pose_file) as file:
            if self.pose_file.stat().st_size > MAX_POSE_FILE_MB * 1e6:
                raise SourceError(f"{self.pose_file.name} is larger than {MAX_POSE_FILE_MB} MB; split it")
            world_from_body, numbers, scenarios = self.read_steps(file.readall())
        t, duration_s = np.arange(len(numbers)) / self.rate_hz, len(numbers) / self.rate_hz
        if duration_s > MAX_DURATION_S:
            raise too_long()
        path = camera_path(t, world_from_body @ body_from_camera(self.rig))
        names = self._image_sizes()
        present = np.array([self.image_name(number) in names for number in numbers.tolist()])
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

    def images(self, keys: Keys, decode: Decode) -> Iterator[tuple[int, np.ndarray]]:
        for second, (number,) in keys.items():
            try:
                with open_image(self.image_folder / self.image_name(number)) as image:
                    pixels = decode(image)
            except UNREADABLE:
                continue
            yield second, pixels

    def _image_sizes(self) -> dict[str, int]:
        sizes = {}
        with contextlib.suppress(FileNotFoundError), os.scandir(self.image_folder) as entries:
            images = (entry for entry in entries if entry.name.endswith(".jpg") and entry.name.isascii())
            sizes = {one.name: one.stat().st_size for one in images if one.name[0] != "." and one.is_file()}
        if not sizes:
            raise SourceError(f"there are no images in {self.image_folder}; copy or download them")
        return sizes

    def _size_px(self, numbers: list[int]) -> tuple[int, int]:
        for number in numbers:
            with contextlib.suppress(*UNREADABLE), open_image(self.image_folder / self.image_name(number)) as one:
                return one.size
        raise SourceError(f"no image that its poses name, such as {self.image_name(0)}, can be read; copy them again")


@dataclass(frozen=True)
class VintTrajectory(FolderRecording):
    """A folder of visualnav-transformer (GNM, ViNT, NoMaD): 0.jpg, 1.jpg and so on, and traj_data.pkl."""

    format = "vint"

    def read_steps(self, data: bytes) -> Steps:
        from wildnav_data.exchange.importing.transforms import from_rotation_vectors

        try:
            positions, yaw = read_tables(data, ["position", "yaw"])
            if positions.shape[1:] not in ((2,), (3,)) or yaw.shape != (len(positions), 1):
                raise ValueError(f"position is {positions.shape} and yaw {yaw.shape}, not N by 2 and N")
        except ValueError as error:
            raise SourceError(f"its {POSE_FILE} cannot be used ({error}); write it again") from None
        positions = np.pad(positions, [(0, 0), (0, 3 - positions.shape[1])])
        return Steps(from_rotation_vectors(positions, np.pad(yaw, [(0, 0), (2, 0)])), np.arange(len(yaw)))

    def image_name(self, number: int) -> str:
        return f"{number}.jpg"


def find_trajectories(source: str, rate_hz: float, rig: Rig) -> list[Recording]:
    folders = find(source, lambda path: (path / POSE_FILE).exists(), f"a folder with {POSE_FILE}, or one above such")
    return [VintTrajectory(name, folder / POSE_FILE, folder, rate_hz, rig) for folder, name in folders.items()]


@dataclass(frozen=True)
class TeleopRun(FolderRecording):
    """A run of CityWalker's teleoperation set: pose_label/pose_traj_NN.txt, and obs/traj_NN/forward_NNNN.jpg."""

    format = "citywalker"

    def identify(self, cache: Cache) -> Identity:
        """A run that was imported without its flags counts as changed."""
        identity = super().identify(cache)
        return identity._replace(poses=fingerprint(identity.poses, FLAGS))

    def read_steps(self, data: bytes) -> Steps:
        """A step is three lines: GPS, the LiDAR's pose with an image's number, and scenario flags."""
        from wildnav_data.exchange.importing.transforms import from_rotation_vectors

        numbered = enumerate(data.decode(errors="replace").splitlines(), 1)
        lines = [(number, line) for number, line in numbered if line.strip()]
        if len(lines) % 3 == 0 and lines and not data.endswith(b"\n") and len(_flags(lines[-1][1])) <= len(FLAGS):
            lines.pop()
        poses, images, scenarios = [], [], []
        # A last step that was cut short lacks its flags, and is left out.
        for (number, line), (flags_number, flags_line) in zip(lines[1::3], lines[2::3], strict=False):
            try:
                _, x, y, z, rx, ry, rz, image, *_ = line.split(",")
                poses.append([float(value) for value in (x, y, z, rx, ry, rz)])
                images.append(np.int64(image))
            except (ValueError, OverflowError):
                raise SourceError(f"line {number} is not '_,tx,ty,tz,rx,ry,rz,image'; download it again") from None
            if len(flags := _flags(flags_line)) != len(FLAGS) + 1 or set(flags) - {"0", "1"}:
                raise SourceError(f"line {flags_number} is not six scenario flags of 0 or 1; download it again")
            scenarios.append([name for name, flag in zip(FLAGS, flags, strict=False) if flag == "1"])
        positions, vectors = np.hsplit(np.reshape(poses, (-1, 6)), 2)
        return Steps(from_rotation_vectors(positions, vectors) @ LIDAR_FROM_BODY, np.array(images), scenarios)

    def image_name(self, number: int) -> str:
        return f"forward_{number:04d}.jpg"


def _flags(line: str) -> list[str]:
    return line.replace(",", " ").split()


def find_runs(source: str, rate_hz: float, rig: Rig) -> list[Recording]:
    def is_pose_file(path: Path) -> bool:
        # The download may also hold the same poses without their labels, in another folder.
        return path.parent.name == "pose_label" and bool(re.fullmatch(r"pose_traj_\d+\.txt", path.name))

    files = find(source, is_pose_file, "the folder that holds pose_label and obs")
    return [
        TeleopRun(name, file, file.parent.parent / "obs" / file.stem.removeprefix("pose_"), rate_hz, rig)
        for file, name in files.items()
    ]
