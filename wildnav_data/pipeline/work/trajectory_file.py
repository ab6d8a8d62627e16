"""A trajectory as a CSV file."""

from pathlib import Path

from wildnav_data.reconstruct.trajectory import Segment
from wildnav_data.storage import Store


def write_poses(segments: list[Segment], out: Path) -> float:
    """Returns the seconds that the segments cover."""
    store, part = Store.at(str(out.parent)), f".{out.name}.part"
    with store.create(part) as file:
        file.write(b"t,x,y,yaw,segment\n")
        for index, segment in enumerate(segments):
            for pose in zip(segment.t, segment.x, segment.y, segment.yaw, strict=True):
                file.write(b"%.6f,%.6f,%.6f,%.6f,%d\n" % (*pose, index))
    store.move(part, out.name)
    return float(sum(segment.t[-1] - segment.t[0] for segment in segments))
