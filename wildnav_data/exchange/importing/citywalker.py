"""CityWalker's teleoperation set: pose_label/pose_traj_NN.txt, and obs/traj_NN/forward_NNNN.jpg."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wildnav_data.exchange.importing.finding import find
from wildnav_data.exchange.importing.numbered import NumberedRecording, Steps
from wildnav_data.exchange.importing.recording import Identity, Recording
from wildnav_data.exchange.importing.rig import Rig
from wildnav_data.pipeline.cache import Cache, fingerprint
from wildnav_format.errors import SourceError
from wildnav_format.vocabulary import Scenario

LIDAR_FROM_BODY = np.diag([-1.0, -1.0, 1.0, 1.0])
"""The LiDAR, whose poses these are, is mounted facing backwards."""
FLAGS: tuple[Scenario, ...] = ("crowd", "close_person", "turn", "detour", "crossing")
"""Its crowd, person_close_by, turn, action_target_mismatch and crossing. The sixth flag is for none of them."""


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

    def identify(self, cache: Cache) -> Identity:
        """A run that was imported without its flags counts as changed."""
        identity = super().identify(cache)
        return identity._replace(poses=fingerprint(identity.poses, FLAGS))

    def read_steps(self, data: bytes) -> Steps:
        """A step is three lines: GPS, the LiDAR's pose with a picture's number, and scenario flags."""
        from wildnav_data.exchange.importing.transforms import from_rotation_vectors

        numbered = enumerate(data.decode(errors="replace").splitlines(), 1)
        lines = [(number, line) for number, line in numbered if line.strip()]
        if len(lines) % 3 == 0 and lines and not data.endswith(b"\n") and len(_flags(lines[-1][1])) <= len(FLAGS):
            lines.pop()
        poses, pictures, scenarios = [], [], []
        # A last step that was cut short lacks its flags, and is left out.
        for (number, line), (flags_number, flags_line) in zip(lines[1::3], lines[2::3], strict=False):
            try:
                _, x, y, z, rx, ry, rz, picture, *_ = line.split(",")
                poses.append([float(value) for value in (x, y, z, rx, ry, rz)])
                pictures.append(np.int64(picture))
            except (ValueError, OverflowError):
                raise SourceError(f"line {number} is not '_,tx,ty,tz,rx,ry,rz,picture'; download it again") from None
            if len(flags := _flags(flags_line)) != len(FLAGS) + 1 or set(flags) - {"0", "1"}:
                raise SourceError(f"line {flags_number} is not six scenario flags of 0 or 1; download it again")
            scenarios.append([name for name, flag in zip(FLAGS, flags, strict=False) if flag == "1"])
        positions, vectors = np.hsplit(np.reshape(poses, (-1, 6)), 2)
        return Steps(from_rotation_vectors(positions, vectors) @ LIDAR_FROM_BODY, np.array(pictures), scenarios)

    def picture_name(self, number: int) -> str:
        return f"forward_{number:04d}.jpg"


def _flags(line: str) -> list[str]:
    return line.replace(",", " ").split()
