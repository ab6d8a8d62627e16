"""The folders of visualnav-transformer (GNM, ViNT, NoMaD): 0.jpg, 1.jpg and so on, and traj_data.pkl."""

from dataclasses import dataclass

import numpy as np

from wildnav_data.exchange.importing.array_pickles import read_tables
from wildnav_data.exchange.importing.finding import find
from wildnav_data.exchange.importing.numbered import NumberedRecording, Steps
from wildnav_data.exchange.importing.recording import Recording
from wildnav_data.exchange.importing.rig import Rig
from wildnav_format.errors import SourceError

POSE_FILE = "traj_data.pkl"


def find_trajectories(source: str, rate_hz: float, rig: Rig) -> list[Recording]:
    folders = find(source, lambda path: (path / POSE_FILE).exists(), f"a folder with {POSE_FILE}, or one above such")
    return [VintTrajectory(name, folder / POSE_FILE, folder, rate_hz, rig) for folder, name in folders.items()]


@dataclass(frozen=True)
class VintTrajectory(NumberedRecording):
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

    def picture_name(self, number: int) -> str:
        return f"{number}.jpg"
