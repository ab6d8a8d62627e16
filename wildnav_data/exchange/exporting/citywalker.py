"""Exports for CityWalker's web-video loader: a clip and a TUM pose file for each trajectory, both at 1 Hz."""

from collections.abc import Iterable
from fractions import Fraction
from io import BytesIO
from pathlib import Path

import av
import numpy as np
from PIL import Image

from wildnav_data.exchange.exporting.trajectories import Totals, Trajectory
from wildnav_format.images import encode_jpeg

RESIZED_QUALITY = 95


def write(trajectory: Trajectory, folder: Path, home: Path) -> dict[str, str]:
    videos, poses = (folder / _group(trajectory.split) / kind for kind in ("videos", "poses"))
    videos.mkdir(parents=True, exist_ok=True)
    poses.mkdir(exist_ok=True)
    name = f"{trajectory.split}_{trajectory.name}"
    _write_clip(videos / f"{name}.mp4", trajectory.jpegs)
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


def _write_clip(path: Path, jpegs: Iterable[bytes]) -> None:
    """Writes Motion JPEG, so images are not encoded again and the loader can seek to each without decoding others."""
    with path.open("wb") as file, av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("mjpeg", 1)
        stream.codec_context.pix_fmt = "yuvj420p"
        for second, jpeg in enumerate(jpegs):
            image = Image.open(BytesIO(jpeg), formats=["JPEG"])
            if not second:
                stream.codec_context.width, stream.codec_context.height = image.size
            size = stream.codec_context.width, stream.codec_context.height
            # A recording's images may differ a little in shape, and a video's may not.
            data = jpeg if image.size == size else encode_jpeg(np.array(image.resize(size)), RESIZED_QUALITY)
            packet = av.Packet(data)
            packet.stream, packet.time_base, packet.is_keyframe = stream, Fraction(1), True
            packet.pts, packet.dts, packet.duration = second, second, 1
            container.mux(packet)


def _group(split: str) -> str:
    """A split's folder. The loader trains on a folder's first files and validates on its last, so both share one."""
    return "train_val" if split in ("train", "val") else split
