"""For CityWalker's loader of web video: a clip and a TUM pose file for each trajectory, both at 1 Hz."""

from pathlib import Path

import numpy as np

from wildnav_data.exchange.exporting.layout import Totals
from wildnav_data.exchange.exporting.trajectories import Trajectory
from wildnav_data.video.encode import write_video
from wildnav_data.video.pictures import decode_jpeg


def write(trajectory: Trajectory, folder: Path, home: Path) -> dict[str, str]:
    videos, poses = (folder / _group(trajectory.split) / kind for kind in ("videos", "poses"))
    videos.mkdir(parents=True, exist_ok=True)
    poses.mkdir(exist_ok=True)
    name = f"{trajectory.split}_{trajectory.name}"
    write_video(videos / f"{name}.mp4", map(decode_jpeg, trajectory.jpegs), fps=1)
    # A level camera with x right, y down and z forward, so that the (x, z) that the loader keeps lie on the ground.
    (forward, left), half_turn = trajectory.positions.T, -trajectory.yaw / 2
    zero = np.zeros(len(forward))
    columns = np.arange(len(zero)), -left, zero, forward, zero, np.sin(half_turn), zero, np.cos(half_turn)
    np.savetxt(poses / f"{name}.txt", np.column_stack(columns), ["%d", *["%.8f"] * 7])
    return {}


def settings(totals: dict[str, Totals], home: Path) -> dict[str, dict]:
    sections = {}
    for group in sorted(set(map(_group, totals))):
        counts = {split: part.trajectories for split, part in totals.items() if _group(split) == group}
        sections[f"{group}/data.yaml"] = {
            "data": {
                "video_dir": str(home / group / "videos"),
                "pose_dir": str(home / group / "poses"),
                **dict.fromkeys(("video_fps", "pose_fps", "target_fps"), 1),
                "num_train": counts.pop("train", 0),
                "num_val": counts.pop("val", 0),
                "num_test": sum(counts.values()),
            }
        }
    return sections


def _group(split: str) -> str:
    """The loader trains on the first files of one folder and validates on the last, and "train" sorts before "val"."""
    return "train_val" if split in ("train", "val") else split
