"""Exports for visualnav-transformer (GNM, ViNT, NoMaD), whose axes are ours."""

import pickle
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wildnav_data.exchange.exporting.trajectories import Totals, Trajectory

NAME = "wildnav"


@dataclass(frozen=True, slots=True)
class _AnyNumpyArray:
    """An array that unpickles under ViNT's NumPy 1, which NumPy 2's own pickles do not."""

    values: np.ndarray

    def __reduce__(self) -> tuple:
        return np.array, (self.values.tolist(),)


def write(trajectory: Trajectory, folder: Path, home: Path) -> dict[str, str]:
    own = folder / "trajectories" / trajectory.name
    own.mkdir(parents=True)
    for index, jpeg in enumerate(trajectory.jpegs):
        (own / f"{index}.jpg").write_bytes(jpeg)
    poses = {"position": _AnyNumpyArray(trajectory.positions), "yaw": _AnyNumpyArray(trajectory.yaw)}
    (own / "traj_data.pkl").write_bytes(pickle.dumps(poses, protocol=2))
    return {f"splits/{trajectory.split}/traj_names.txt": f"{trajectory.name}\n"}


def settings(totals: dict[str, Totals], home: Path) -> dict[str, dict]:
    scaled_by = [totals["train"]] if "train" in totals else list(totals.values())
    spacing_m = sum(part.length_m for part in scaled_by) / sum(part.steps for part in scaled_by)
    # ViNT looks at its "test" after every epoch, which is what our val is for.
    roles = {
        role: str(home / "splits" / split) for role, split in [("train", "train"), ("test", "val")] if split in totals
    }
    return {
        "data_config.yaml": {NAME: {"metric_waypoint_spacing": round(spacing_m, 4)}},
        "datasets.yaml": {"datasets": {NAME: {"data_folder": str(home / "trajectories"), **roles}}},
    }
