"""CityWalker's teleoperation set: pose_label/pose_traj_NN.txt, and obs/traj_NN/forward_NNNN.jpg."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wildnav_data.errors import SourceError
from wildnav_data.exchange.importing.finding import find
from wildnav_data.exchange.importing.numbered import NumberedRecording
from wildnav_data.exchange.importing.recording import Recording
from wildnav_data.exchange.importing.rig import Rig

LIDAR_FROM_BODY = np.diag([-1.0, -1.0, 1.0, 1.0])
"""The LiDAR, whose poses these are, is mounted facing backwards."""


def find_runs(source: str, rate_hz: float, rig: Rig) -> list[Recording]:
    def is_pose_file(path: Path) -> bool:
        # The download may also hold the same poses without their labels, in another folder.
        return path.parent.name == "pose_label" and bool(re.fullmatch(r"pose_traj_\d+\.txt", path.name))

    files = find(source, is_pose_file, "the folder that holds pose_label and obs")
    return [
        TeleopRun(name, file, file.parent.parent / "obs" / file.stem.removeprefix("pose_"), rate_hz, rig)
        for file, name in files.items()
    ]


@dataclass(frozen=True)
class TeleopRun(NumberedRecording):
    format = "citywalker"

    def read_steps(self, data: bytes) -> tuple[np.ndarray, np.ndarray]:
        """A step is three lines: GPS, the LiDAR's pose with a picture's number, and scenario flags."""
        from wildnav_data.exchange.importing.transforms import from_rotation_vectors

        numbered = enumerate(data.decode(errors="replace").splitlines(), 1)
        lines = [(number, line) for number, line in numbered if line.strip()]
        poses, pictures = [], []
        # Stopping before the last line leaves out a step whose pose may have been cut short.
        for number, line in lines[1:-1:3]:
            try:
                _, x, y, z, rx, ry, rz, picture, *_ = line.split(",")
                poses.append([float(value) for value in (x, y, z, rx, ry, rz)])
                pictures.append(np.int64(picture))
            except (ValueError, OverflowError):
                raise SourceError(f"line {number} is not '_,tx,ty,tz,rx,ry,rz,picture'; download it again") from None
        positions, vectors = np.hsplit(np.reshape(poses, (-1, 6)), 2)
        return from_rotation_vectors(positions, vectors) @ LIDAR_FROM_BODY, np.array(pictures)

    def picture_name(self, number: int) -> str:
        return f"forward_{number:04d}.jpg"
